"""What each release's own configuration refuses or overrules, and what it lets through."""

import pytest

from dryserve import InputError, plan
from dryserve.engine.any_server import start_any_server
from dryserve.scenario.load import load

from support import scenario, simulate

RANKS = {"model": "Qwen/Qwen3-30B-A3B", "dp": 2, "ep": 2}
ASYNC = {"async_scheduling": True}


def drafts(method):
    model = {"model": "llama-3.2-1b-instruct"} if method == "draft_model" else {}
    return {"speculative": {"tokens": 3, "acceptance": 0.7, "method": method, **model}}


def start(keys):
    server, warnings = start_any_server(load(scenario(**keys)))
    return server.settings, " ".join(warnings)


SMALL_BUDGET = drafts("draft_model") | {"max_num_batched_tokens": 1024}


def test_eagle_with_async_scheduling_is_refused_by_one_release():
    with pytest.raises(InputError, match="eagle with"):
        start({"version": "0.11.0"} | drafts("eagle") | ASYNC)
    start({"version": "0.11.1"} | drafts("eagle") | ASYNC)


def test_a_plan_offers_nothing_that_would_not_start():
    def best(version):
        keys = scenario(version=version, **drafts("draft_model"), max_num_seqs=512)
        lists = {"tp": [1], "pp": [1], "max_num_batched_tokens": [512], "max_num_seqs": [512]}
        return plan(keys | {"search": {"devices": ["H100-SXM"]} | lists}, processes=1).best

    assert best("0.35.0")
    with pytest.raises(InputError, match="refuses a draft model"):
        best("0.19.1")


@pytest.mark.parametrize(
    ("keys", "cure", "words"),
    [
        ({"version": "0.11.0", "pp": 2} | ASYNC, {"pp": 1}, "async_scheduling with pp"),
        ({"version": "0.11.1", "pp": 2} | ASYNC, {"version": "0.15.1"}, "async_scheduling with pp"),
        ({"version": "0.15.1"} | drafts("draft_model") | ASYNC, {"version": "0.18.0"}, "async"),
        ({"version": "0.27.1"} | SMALL_BUDGET, {"version": "0.35.0"}, "is over max_num_seqs"),
        ({"version": "0.18.0"} | SMALL_BUDGET, {"max_num_seqs": 1023}, "is over max_num_seqs"),
        ({"version": "0.11.0", "enable_chunked_prefill": False}, {"version": "0.11.1"}, "it on"),
        ({"weight_dtype": "fp8", "kv_cache_dtype": "fp8_e5m2"}, {"weight_dtype": "bf16"}, "e5m2"),
        ({"name": "sglang", "max_loras": 2} | drafts("eagle"), drafts("ngram"), "with LoRA"),
        ({"name": "sglang"} | RANKS | drafts("ngram"), drafts("eagle"), "data-parallel"),
    ],
)
def test_what_the_engine_may_not_heed_is_warned_of(keys, cure, words):
    assert [words in start(one)[1] for one in (keys, keys | cure)] == [True, False]


def test_drafts_turn_sglangs_overlap_off():
    assert not start({"name": "sglang"} | drafts("eagle"))[0].async_scheduling


def test_an_encoders_result_says_that_nothing_is_chunked():
    result = simulate(model="e5-small-v2", enable_chunked_prefill=True)
    assert any("whatever enable_chunked_prefill says" in note for note in result.assumptions)
