"""Starts an engine from a scenario's keys, and sends it nothing."""

import pytest

from dryserve import InputError
from dryserve.catalog.devices import find_gpu
from dryserve.catalog.models import find_model
from dryserve.engine.startup import start_engine, with_formats
from dryserve.scenario.load import load

from support import scenario


def served(**keys):
    checked = load(scenario(**keys))
    return with_formats(find_model(checked.model)[0], checked.deployment)


def started(**keys):
    """The settings and the warnings."""
    asked = load(scenario(**keys)).deployment
    gpu = find_gpu(asked.device)
    return start_engine(served(**keys), gpu, asked.tp, asked.engine, asked.pp, asked.ep)


def refused(**keys):
    with pytest.raises(InputError) as caught:
        started(**keys)
    return str(caught.value)
