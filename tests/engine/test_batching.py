"""An encoder's batcher, on a device whose batches take a time that is easy to count with."""

import math
from itertools import accumulate
from random import Random
from statistics import fmean

import pytest
from hypothesis import given, strategies as st

from dryserve.catalog.models import find_model
from dryserve.engine.batch import add_input
from dryserve.engine.batching_replica import BatchingReplica
from dryserve.engine.encoder import start_encoder
from dryserve.engine.host import HostCosts
from dryserve.hardware.step import COMPUTE, BatchShape, Timer
from dryserve.scenario.schema import Engine
from dryserve.workload.request import NEVER, Request

MODEL = find_model("all-MiniLM-L6-v2")[0]
BATCH_US = 1000


class FixedTimer(Timer):
    def price(self, shape, graph_tokens):
        return (BATCH_US - 0.5) / 1e6, COMPUTE  # A step is rounded up.


def served(arrivals, priorities=None, **flags):
    """`arrivals` are (microseconds, tokens). The host takes no time."""
    host = HostCosts(0, 0.0, 0.0)
    host.request_us = host.tokenise_us_per_token = host.stream_us_per_token = 0.0
    settings, _ = start_encoder(MODEL, Engine(**flags))
    replica, requests = BatchingReplica(settings, FixedTimer(0.0), "", False, host), []
    for index, (time_us, tokens) in enumerate(arrivals):
        while replica.wake_us < time_us:
            replica.step()
        request = Request(tokens, 0)
        request.arrival_us, request.priority = time_us, priorities[index] if priorities else 0
        requests.append(request)
        replica.submit(request)
    while replica.wake_us != NEVER:
        replica.step()
    return requests


def ends(*args, **flags):
    return [request.end_us for request in served(*args, **flags)]


def at(*times_us):
    return [(time_us, 10) for time_us in times_us]


def poisson(count, mean_gap_us):
    random = Random(1)
    return at(*map(round, accumulate(random.expovariate(1 / mean_gap_us) for _ in range(count))))


def test_with_no_wait_a_batch_is_what_came_during_the_last():
    assert ends(at(0, 100, 900, 1500, 9000)) == [1000, 2000, 2000, 3000, 10_000]


def test_the_oldest_input_sets_when_a_batch_goes():
    assert ends(at(0, 3000, 4999, 5001), max_batch_wait_ms=5) == [6000, 6000, 6000, 11_001]


def test_a_batch_goes_as_soon_as_it_has_its_inputs():
    assert ends(at(0, 10, 20, 30), max_batch_wait_ms=5, max_num_seqs=3) == [1020] * 3 + [6030]


def test_a_batch_goes_when_the_next_input_would_pass_its_budget():
    arrivals = [(0, 300), (10, 200), (20, 100), (30, 412)]
    assert ends(arrivals, max_batch_wait_ms=5, max_num_batched_tokens=512) == [
        *(1020, 1020),
        *(2020, 2020),  # Exactly the budget.
    ]


def test_time_behind_a_running_batch_counts_as_waiting():
    assert ends(at(0, 600, 1400), max_batch_wait_ms=0.5) == [1500, 2500, 2500]


def test_priority_orders_the_queue_only_if_asked():
    keys = {"priorities": [0, 0, 5], "max_num_seqs": 1}
    assert ends(at(0, 1, 2), **keys) == [1000, 2000, 3000]
    assert ends(at(0, 1, 2), scheduling_policy="priority", **keys) == [1000, 3000, 2000]


def test_an_input_may_fill_the_context_but_not_pass_it():
    shortest, fits, too_long = served([(0, 1), (0, 512), (0, 513)])
    assert shortest.end_us == fits.first_token_us == fits.end_us == 1000
    assert (fits.completed, fits.served_tokens, too_long.reason) == (True, 0, "too-long")


@given(
    st.lists(st.tuples(st.integers(0, 1500), st.integers(1, 512)), min_size=1, max_size=40),
    st.integers(1, 6),
    st.integers(512, 1500),
    st.sampled_from([0, 300, 4000]),
    st.sampled_from(["vllm", "sglang", "trtllm"]),
)
def test_it_agrees_with_the_rule_written_out(gaps, seqs, budget, wait_us, engine):
    arrivals = list(zip(accumulate(gap for gap, _ in gaps), (n for _, n in gaps), strict=True))
    queue, expected, free_us = list(arrivals), [], 0
    while queue:
        totals = list(accumulate(tokens for _, tokens in queue))
        fills = [t for n, (t, _) in enumerate(queue) if n + 1 >= seqs or totals[n] >= budget]
        start_us = max(free_us, min([queue[0][0] + wait_us, *fills]))
        size = sum(t <= start_us and totals[n] <= budget for n, (t, _) in enumerate(queue[:seqs]))
        free_us = start_us + BATCH_US
        expected += [free_us] * size
        del queue[:size]
    limits = {"max_num_seqs": seqs, "max_num_batched_tokens": budget}
    assert ends(arrivals, name=engine, max_batch_wait_ms=wait_us / 1000, **limits) == expected


def test_batches_of_one_are_an_m_d_1_queue():
    load = 0.6
    requests = served(poisson(40_000, BATCH_US / load), max_num_seqs=1)
    waited_us = fmean(request.e2e_us for request in requests) - BATCH_US
    assert waited_us == pytest.approx(BATCH_US * load / (2 * (1 - load)), rel=0.05)


def test_a_wait_limit_gathers_one_input_and_a_poisson_count_more():
    """The first waits the whole limit, and the others half of it on average."""
    wait_us, others = 40_000, 4
    requests = served(poisson(20_000, wait_us / others), max_batch_wait_ms=wait_us / 1000)
    assert len(requests) / len({r.end_us for r in requests}) == pytest.approx(1 + others, rel=0.03)
    held_us = fmean(request.e2e_us for request in requests) - BATCH_US
    assert held_us == pytest.approx(wait_us * (1 + others / 2) / (1 + others), rel=0.03)


def test_with_no_limits_only_an_arrival_to_an_idle_server_is_spared_half_a_batch():
    """A batch follows another unless none came during it, so a busy period has e^load of them."""
    load = 1.5
    requests = served(poisson(30_000, BATCH_US / load))
    busy = math.exp(load) / (math.exp(load) + 1 / load)
    waited_us = fmean(request.e2e_us for request in requests) - BATCH_US
    assert waited_us == pytest.approx(busy * BATCH_US / 2, rel=0.03)


@given(st.integers(1, 200), st.integers(1, 300))
def test_attention_looks_both_ways(tokens, window):
    shape = BatchShape()
    add_input(shape, tokens, window)
    near = sum(abs(q - k) <= window // 2 for q in range(tokens) for k in range(tokens))
    assert (shape.prefills, shape.prefill_pairs, shape.local_prefill_pairs) == (1, tokens**2, near)
