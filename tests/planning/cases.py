"""Small planning questions, and a way to check their answers with `simulate` alone."""

import dryserve
from dryserve.scenario.load import load

from support import LLAMA_8B

TRAFFIC = {"rate": 40, "input_tokens": 1024, "output_tokens": 32}
SLO = {"ttft_p90_ms": 250, "tpot_p90_ms": 30}
ONE_GPU = {"devices": ["H100-SXM"], "tp": [1], "pp": [1]}


def question(workload=TRAFFIC, slo=SLO, search=ONE_GPU, **keys):
    return {"model": LLAMA_8B, "workload": workload, "slo": slo, "search": search, **keys}


def planned(*args, **keys):
    return dryserve.plan(question(*args, **keys), processes=1)


def rerun(scenario, **keys):
    """`keys` are dotted, with two underscores for a dot."""
    return dryserve.simulate(load(scenario, [(k.replace("__", "."), v) for k, v in keys.items()]))


def holds(scenario, **keys):
    result = rerun(scenario, **keys)
    return result.slo.met is not False and not result.overloaded
