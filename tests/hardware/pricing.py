"""Prices single steps, under the shipped constants or under round ones for hand arithmetic."""

import msgspec
from msgspec.structs import replace

from dryserve.catalog.devices import find_gpu
from dryserve.catalog.models import find_model
from dryserve.engine.startup import with_formats
from dryserve.hardware.gpu.constants import Constants
from dryserve.hardware.gpu.rates import Software, rates
from dryserve.hardware.gpu.step_time import StepTimer
from dryserve.hardware.step import BatchShape
from dryserve.scenario.schema import Deployment

# An H100 under ROUND: half of its datasheet's rates.
FLOPS = 989.5e12 / 2
BYTES = 3350e9 / 2

_MATMUL = {"fixed_us": 4, "flops": 0.5, "bandwidth": 0.5}
_DECODE = {"fixed_us": 10, "ns_per_kv_head": 0, "bandwidth": 0.5}
_PREFILL = {"fixed_us": 10, "flops": 0.5, "wasted_keys": 0}
_FORMATS = ("16-bit", "8-bit", "4-bit", "unpacked")
_ENGINE = {"layer_launch_us": 800, "expert_launch_us": 400, "hand_over_us": 5000}
ROUND = msgspec.convert(
    {
        "kernels": {
            "median": {
                "smallest_us": 2,
                "gemm": dict.fromkeys(_FORMATS, _MATMUL),
                "experts": dict.fromkeys(_FORMATS, _MATMUL | {"fixed_us": 30}),
                "decode_attention": dict.fromkeys(_FORMATS, _DECODE),
                "prefill_attention": dict.fromkeys(_FORMATS, _PREFILL),
            }
        },
        "fitted": {
            "shared": {
                "gemm_flops": 1,
                "narrow_gemm_flops": 1,
                "latent_attention_flops": 0.5,
                "softmax_dims": 0,
                "elementwise_passes": 1,
                "kernels_per_block": 2,
                "drift_us": 0,
                "sorting_bytes_per_logit": 400,
                "host_step_us": 1000,
                "host_us_per_sequence": 20,
            },
            "engines": dict.fromkeys(("vllm", "sglang", "trtllm"), _ENGINE),
            "untimed": {"cdna": {"fixed_time": 3, "flops": 0.5, "bandwidth": 0.8}},
            "power": {
                "hopper": {
                    "waiting": 0.1,
                    "busy": 0.3,
                    "at_peak_flops": 0.6,
                    "at_peak_bandwidth": 0.4,
                }
            },
        },
    },
    Constants,
)


def model_of(name, weight_dtype=None, **changes):
    model = with_formats(find_model(name)[0], Deployment(device="", weight_dtype=weight_dtype))
    return replace(model, **changes)


def timer_of(model, device="H100-SXM", tp=1, pp=1, ep=1, table=ROUND, **software):
    found = rates(model, find_gpu(device), tp, Software(**software), table)
    return StepTimer(model, tp, found, pp, ep)


def shape_of(timer, chunks):
    """`chunks` are (new tokens, tokens already computed)."""
    shape = BatchShape()
    for tokens, computed in chunks:
        shape.add(tokens, computed + tokens)
        if timer.attention.reach:
            shape.add_local(
                tokens, computed + tokens, timer.attention.reach, timer.attention.chunked
            )
    return shape


def seconds(timer, chunks):
    shape = shape_of(timer, chunks)
    return timer.price(shape, shape.tokens)[0]
