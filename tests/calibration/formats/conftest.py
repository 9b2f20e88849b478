import pytest
from calibration.formats.files import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
