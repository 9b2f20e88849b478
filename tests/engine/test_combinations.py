"""Each mechanism, on each kind of device and model, either runs or is refused by its key."""

import pytest

import dryserve
from dryserve.scenario.load import read

from support import scenario, split

# The keys that turn it on, and what a refusal names.
MECHANISMS = {
    "speculative": {"engine.speculative": {"tokens": 2, "acceptance": 0.5}},
    "kv_offload": {"kv_offload": {"host": {"gib": 4}}},
    "max_loras": {"engine.max_loras": 2},
    "kv_cache_dtype": {"engine.kv_cache_dtype": "int4_per_token_head"},
    "role": {},
}
EVERY = set(MECHANISMS)
# A model and a pool's keys, and the mechanisms that are not modelled there.
PLACES = {
    "gpu": (None, {}, set()),
    "experts": ("Qwen/Qwen3-30B-A3B", {"dp": 2, "ep": 2}, set()),
    "nodes": (None, {"tp": 4, "network": {"gpus_per_node": 2}}, set()),
    "stages": (None, {"pp": 2}, {"speculative"}),
    "sglang": (None, {"engine.name": "sglang"}, {"kv_cache_dtype"}),
    "no prefixes": (None, {"engine.enable_prefix_caching": False}, {"kv_offload"}),
    "windows": ("openai/gpt-oss-20b", {}, {"kv_offload"}),
    "latent": ("deepseek-ai/DeepSeek-V2-Lite", {}, {"max_loras", "kv_cache_dtype"}),
    "states": (
        "nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16",
        {},
        {"speculative", "kv_offload", "max_loras"},
    ),
    "blink": (None, {"host.control": "blink"}, EVERY - {"kv_cache_dtype"}),
    "cpu": (None, {"device": "Xeon-8488C"}, EVERY - {"role"}),
    "llama.cpp": (None, {"device": "Xeon-8488C", "engine.name": "llama.cpp"}, EVERY),
    "cent": ("meta-llama/Llama-2-7b-hf", {"device": "CENT"}, EVERY - {"role"}),
    "encoder": ("BAAI/bge-large-en", {}, EVERY - {"kv_cache_dtype"}),
}


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("place", PLACES)
def test_it_runs_or_is_refused_by_name(place, mechanism):
    model, keys, refused = PLACES[place]
    workload = {"rate": 1, "requests": 3, "input_tokens": 100}
    asked = (split if mechanism == "role" else scenario)(workload)
    pools = ["deployment.0", "deployment.1"] if mechanism == "role" else ["deployment"]
    changes = [(f"{p}.{k}", v) for p in pools for k, v in (keys | MECHANISMS[mechanism]).items()]
    asked = read(asked, [*changes, ("model", model or asked["model"])])
    if mechanism in refused:
        with pytest.raises(dryserve.InputError, match=rf"^deployment\S*\.{mechanism}: "):
            dryserve.simulate(asked)
    elif (place, mechanism) != ("encoder", "kv_cache_dtype"):  # It has no cache to compress.
        result = dryserve.simulate(asked)
        assert result.requests.completed == 3
        assert any("not validated" in warning for warning in result.warnings)
