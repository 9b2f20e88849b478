import json

import pytest

from dryserve.catalog.models import find_model

from catalog.made_up import CONFIG


@pytest.fixture
def written(tmp_path):
    def write(**changes):
        (tmp_path / "config.json").write_text(json.dumps(CONFIG | changes))
        return str(tmp_path / "config.json")

    return write


@pytest.fixture
def read(written):
    """The model of a config that raises no doubt."""

    def read_model(**changes):
        model, warnings = find_model(written(**changes))
        assert warnings == []
        return model

    return read_model
