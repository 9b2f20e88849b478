import pytest
from hypothesis import given, strategies as st

from dryserve.catalog.devices import gpus
from dryserve.catalog.models import models
from dryserve.engine.batch import add_input
from dryserve.hardware.gpu.constants import constants
from dryserve.hardware.step import BatchShape

from hardware.pricing import BYTES, FLOPS, model_of, timer_of


def seconds(timer, lengths):
    shape = BatchShape()
    for tokens in lengths:
        add_input(shape, tokens, timer.reach)
    return timer.price(shape, shape.tokens)[0]


@given(
    st.sampled_from([model.name for model in models() if model.pooling]),
    st.sampled_from(gpus()),
    st.sampled_from([1, 2, 4]),
    st.lists(st.integers(1, 8192), min_size=1, max_size=64),
)
def test_no_batch_beats_the_datasheet(name, gpu, tp, lengths):
    model = model_of(name)
    weights = model.layers * (4 * model.hidden**2 + 2 * model.hidden * model.mlp_width)
    flops = sum(2 * weights * n + 4 * model.layers * model.hidden * n * n for n in lengths)
    least_s = max(flops / gpu.fp16_tflops / 1e12, 2 * weights / gpu.memory_gb_per_s / 1e9) / tp
    assert seconds(timer_of(model, gpu.name, tp, table=constants()), lengths) >= least_s


def test_one_batch_matches_hand_arithmetic():
    """bge-large-en, 64 inputs of 512 tokens: no LM head, no rotation, and all pairs."""
    tokens = 64 * 512
    gemm_s = 2 * 24 * 12 * 1024**2 * tokens / FLOPS
    attention_s = 24 * 4 * 1024 * 64 * 512**2 / FLOPS
    elementwise_s = 24 * 2 * (8 * 1024 + 2 * 4096) * tokens / BYTES
    fixed_s = 24 * (4 * 4 + 2 * 2 * 2 + 10) * 1e-6
    found_s = seconds(timer_of(model_of("bge-large-en")), [512] * 64)
    assert found_s == pytest.approx(gemm_s + attention_s + elementwise_s + fixed_s, rel=0.02)
