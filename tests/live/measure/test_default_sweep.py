"""The sweep fits a server's context and the time, however fast the server is."""

import asyncio

import pytest
from live.measure.mock_server import MODEL, serving

from dryserve.live.measure import doubts, measure as measuring
from dryserve.live.measure.default_sweep import BUDGET_S, sweep_loads
from dryserve.live.measure.measure import Options, measure
from dryserve.live.measure.pace import MOST_CLIENTS, find_pace
from dryserve.live.measure.target import Limits
from dryserve.live.measure.warm_up import RefusedError, Wave


class OnPaper:
    """A warm-up of a server whose times are a formula."""

    short_tokens = 16

    def __init__(self, token_s, step_s, client_s, context, most_clients=1000):
        self.token_s, self.step_s, self.client_s = token_s, step_s, client_s
        self.context, self.most_clients = context, most_clients
        self.spent_s = 0

    def round_s(self, clients, input_tokens, output_tokens):
        prefill_s = input_tokens * self.token_s * (1 + input_tokens / 16_000)
        return clients * prefill_s + output_tokens * (self.step_s + clients * self.client_s)

    async def wave(self, clients=1, input_tokens=16, output_tokens=8):
        if input_tokens + output_tokens > self.context or clients > self.most_clients:
            raise RefusedError("no", clients == 1)
        took_s = self.round_s(clients, input_tokens, output_tokens)
        self.spent_s += took_s
        return Wave(took_s, self.round_s(clients, input_tokens, 1), self.round_s(clients, 0, 1))

    def sweep(self, limits):
        most = limits.slots or MOST_CLIENTS
        pace = asyncio.run(find_pace(self, limits, most, BUDGET_S))
        return sweep_loads(pace, BUDGET_S)


GPU = (2e-5, 0.007, 3e-5)
SERVERS = {
    "gpu": (GPU, Limits(131_072)),
    "large model": ((3e-4, 0.04, 4e-4), Limits(32_768)),
    "short context": (GPU, Limits(256)),
    "cpu": ((0.005, 0.03, 0.015), Limits(2048, 4)),
    "slow cpu": ((0.05, 0.3, 0.1), Limits(4096, 4)),
    "one slot": ((0.005, 0.03, 0.015), Limits(512, 1)),
}


@pytest.mark.parametrize("name", SERVERS)
def test_it_fits_the_budget_and_the_context(name):
    speeds, limits = SERVERS[name]
    server = OnPaper(*speeds, limits.context_tokens)
    loads = server.sweep(limits).values()
    assert 4 <= len(loads) <= 6
    took_s = server.spent_s
    for load in loads:
        clients, lengths = load["concurrency"], (load["input_tokens"], load["output_tokens"])
        assert sum(lengths) * (clients if limits.slots else 1) < limits.context_tokens
        assert load["requests"] >= max(2 * clients, 3)  # calibrate rejects a run of fewer.
        assert load["output_tokens"] >= 8
        took_s += load["requests"] / clients * server.round_s(clients, *lengths)
    assert took_s <= 1.1 * BUDGET_S
    assert len({load["concurrency"] for load in loads}) > 1
    prompts = [load["input_tokens"] for load in loads]
    assert max(prompts) >= 4 * min(prompts)


def test_a_gpu_gets_long_prompts_and_large_batches():
    loads = OnPaper(*GPU, 131_072).sweep(Limits(131_072))
    shapes = [(load["concurrency"], load["input_tokens"]) for load in loads.values()]
    assert shapes == [(1, 16), (1, 2048), (1, 8192), (8, 128), (64, 128), (8, 4096)]


def test_limits_that_are_not_told_are_found():
    loads = OnPaper(*GPU, context=3000, most_clients=20).sweep(Limits()).values()
    assert 1500 < max(load["input_tokens"] + load["output_tokens"] for load in loads) <= 3000
    assert max(load["concurrency"] for load in loads) == 16


def test_a_load_that_outruns_the_client_is_halved(monkeypatch):
    many = {"concurrency": 64, "requests": 128, "input_tokens": 9, "output_tokens": 2}
    monkeypatch.setattr(measuring, "sweep_loads", lambda pace, budget_s: {"many": many})
    monkeypatch.setattr(doubts, "lag_warnings", lambda seen, _: ["!"] * (len(seen.requests) > 64))
    with serving(context=200, models=[{"id": MODEL, "max_model_len": 200}]) as mock:
        (run,) = measure(mock.url, None, Options(budget_s=1)).to_dict()["runs"]
    assert run["measured"]["scenario"]["workload"] == many | {"concurrency": 32, "requests": 64}
    assert run["measured"]["client_fell_behind"] is False
    assert "With twice the clients, the client fell behind." in run["assumptions"]


def test_with_no_load_it_runs_within_the_servers_and_the_scenarios_limits():
    keys = {"deployment": {"engine": {"max_num_seqs": 4}}}
    with serving(context=200, models=[{"id": MODEL, "max_model_len": 200}]) as mock:
        answer = measure(mock.url, keys, Options(budget_s=3)).to_dict()
    assert list(answer) == ["schema", "runs"]
    assert answer["runs"][0]["measured"]["name"] == "short-prompt"
    for run in answer["runs"]:
        load = run["measured"]["scenario"]["workload"]
        assert load["concurrency"] <= 4
        assert run["requests"]["completed"] == load["requests"]
        assert run["tokens"]["input"] == load["requests"] * load["input_tokens"]
    assert set(mock.hits) == {0}
