"""What the tests of CPU servers share."""

from dryserve.engine.any_server import start_any_server
from dryserve.hardware.step import BatchShape
from dryserve.scenario.load import load

from support import scenario

GIB = 2**30
LLAMA_CPP = {"name": "llama.cpp", "weight_dtype": "q4_k_m"}


def started(device="Xeon-8488C", **keys):
    """The server and its warnings."""
    return start_any_server(load(scenario(device=device, **keys)))


def server(device="Xeon-8488C", **keys):
    return started(device, **keys)[0]


def shape_of(*sequences):
    """Each is its new tokens and its length with them."""
    shape = BatchShape()
    for tokens, context in sequences:
        shape.add(tokens, context)
    return shape


def step_s(replica, *sequences):
    timer, shape = replica.timer(), shape_of(*sequences)
    for tokens, context in sequences if timer.reach else ():
        shape.add_local(tokens, context, timer.reach, timer.chunked)
    return timer.price(shape, 0)[0]
