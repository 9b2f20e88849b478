"""What an engine on CPUs spends outside the forward pass."""

from dryserve.catalog.model import Model
from dryserve.engine.cpu.vllm import LATER_RELEASES
from dryserve.engine.host import HostCosts
from dryserve.hardware.cpu.constants import Host

# Assumed of llama.cpp's server, which is C++. The measured runs had no server and no sampling.
_REQUEST_US = 200.0
_TOKENISE_US_PER_TOKEN = 1.0
_STREAM_US_PER_TOKEN = 20.0
_STEP_US = 20.0
_LOGIT_NS = 2.0


def host_costs(
    model: Model, version: str, threads: int, fitted: Host | None, slowdown: float
) -> HostCosts:
    """`fitted` is None for llama.cpp."""
    logits = 0 if model.pooling else model.vocab
    if fitted:
        scale = slowdown * (fitted.later_share if version in LATER_RELEASES else 1.0)
        sampling_us = logits * (fitted.logit_ns + fitted.shared_logit_ns / threads) / 1000
        return HostCosts(round(fitted.hand_over_us), scale * fitted.step_us, scale * sampling_us)
    costs = HostCosts(0, slowdown * _STEP_US, slowdown * logits * _LOGIT_NS / 1000)
    costs.request_us = _REQUEST_US
    costs.tokenise_us_per_token = _TOKENISE_US_PER_TOKEN
    costs.stream_us_per_token = _STREAM_US_PER_TOKEN
    return costs
