"""CENT scenarios, and what its authors' simulator gave (simulated.csv: see LICENSE-CENT.txt)."""

import csv
from pathlib import Path

import pytest

import dryserve
from dryserve.engine.any_server import start_any_server
from dryserve.scenario.load import load

from support import scenario

GIB = 2**30


def cent(size="7b", workload=None, *, pim=None, model=None, **keys):
    model = model or f"meta-llama/Llama-2-{size}-hf"
    return scenario(workload, model=model, device="CENT", pim=pim, **keys)


def started(*args, **keys):
    """The server, and its warnings."""
    return start_any_server(load(cent(*args, **keys)))


def system(*args, **keys):
    return started(*args, **keys)[0].system()


def served(*args, **keys):
    return dryserve.simulate(cent(*args, **keys))


def refused(*args, **keys):
    with pytest.raises(dryserve.InputError) as caught:
        served(*args, **keys)
    return str(caught.value)


def at_once(queries, prompt, answer):
    load = {"concurrency": queries, "requests": queries}
    return load | {"input_tokens": prompt, "output_tokens": answer}


def simulated():
    """By (size, mapping, devices, tp), the rows at each context."""
    groups = {}
    with Path(__file__).with_name("simulated.csv").open() as file:
        for row in csv.DictReader(file):
            key = (row.pop("size"), row.pop("mapping"), int(row.pop("devices")), int(row.pop("tp")))
            context = int(row.pop("context"))
            groups.setdefault(key, {})[context] = {name: float(n) for name, n in row.items()}
    return groups
