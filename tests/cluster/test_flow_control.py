"""The replica takes one request at a time, and a first one holds it while the others queue."""

import pytest

from cluster.parts import at
from support import detailed, refusal

ONE_AT_A_TIME = {"name": "concurrency-detector", "max_concurrency": 1}
SHORT = {"input_tokens": 100, "output_tokens": 2}


def queued(streams, flow=True, detector=ONE_AT_A_TIME, hold_tokens=200):
    holder = at(0, "holder", output_tokens=hold_tokens, priority=100)
    gateway = {"flow_control": flow, "saturation": detector}
    return detailed([holder, *(SHORT | stream for stream in streams)], gateway=gateway)


def order(*args, **kwargs):
    served = [request for request in queued(*args, **kwargs).requests[1:] if request.completed]
    return "".join(r.stream_name for r in sorted(served, key=lambda r: r.first_token_us))


def test_bands_are_strict_and_even_the_top_one_waits():
    streams = [at(0.1, "l", 2, priority=-1), at(0.2, "m", 2), at(0.3, "h", 2, priority=5)]
    assert order(streams) == "hhmmll"
    holder, *others = queued(streams).requests
    assert min(request.first_token_us for request in others) > holder.end_us


@pytest.mark.parametrize(
    ("flow", "expected"),
    [
        (True, "aaaabbc"),
        ({"fairness": "round-robin"}, "abcabaa"),
        ({"bands": [{"priority": 0, "fairness": "round-robin"}]}, "abcabaa"),
        ({"bands": [{"priority": "sheddable", "fairness": "round-robin"}]}, "aaaabbc"),
        ({"ordering": "slo-deadline"}, "cbbaaaa"),
        ({"ordering": "edf"}, "bbaaaac"),
        ({"ordering": lambda request: -request.arrival_s}, "cbbaaaa"),
        ({"max_requests": 5}, "aaaab"),
        ({"bands": [{"priority": 0, "max_bytes": 3 * 400}]}, "aaa"),
        ({"bands": [{"priority": "any", "max_requests": 2}]}, "aa"),
    ],
)
def test_fairness_ordering_and_capacity(flow, expected):
    streams = [
        at(0.1, "a", 4),
        at(0.2, "b", 2, slo={"ttft_p99_ms": 5000}, timeout_s=30),
        at(0.3, "c", 1, slo={"ttft_p50_ms": 4000}),
    ]
    assert order(streams, flow) == expected


def test_a_full_band_rejects_the_newcomer_and_leaves_other_bands_alone():
    flow = {"bands": [{"priority": "sheddable", "max_requests": 1}]}
    result = queued([at(0.1, "l", 3, priority=-1), at(0.2, "h", 3)], flow).result
    assert result.streams["l"].rejections == result.rejections == {"queue-full": 2}


def test_a_request_expires_after_its_ttl():
    waiter = queued([at(0.1, "a")], {"ttl_s": 0.5}).requests[1]
    assert (waiter.reason, waiter.end_us) == ("queue-ttl", 100_000 + 500_000 + 1000)


def test_the_ttl_is_a_minute_unless_it_is_0():
    for flow, reason in ((True, "queue-ttl"), ({"ttl_s": 0}, "")):
        holder, waiter = queued([at(0.1, "a")], flow, hold_tokens=12_000).requests
        assert holder.end_us > 61_000_000
        assert waiter.reason == reason


def test_one_request_goes_each_millisecond_once_there_is_room():
    class Times:
        def __call__(self, request):
            return 0

        def on_routed(self, request, endpoint):
            times.append(request.routed_us)

    times = []
    cold = {"provision_s": 1, "weights_gb_per_s": 10**6}
    scaling = {"min_replicas": 0, "max_replicas": 1, "queue_length": 5}
    gateway = {"flow_control": {"ordering": Times}}
    detailed(at(0, count=4), replicas=0, autoscaling=scaling, cold_start=cold, gateway=gateway)
    assert times == [1_001_000, 1_002_000, 1_003_000, 1_004_000]


@pytest.mark.parametrize(("by", "middle_waits"), [("rank", True), ("value", False)])
def test_holdback_gives_lower_bands_lower_ceilings(by, middle_waits):
    # Saturation is 1/2. Over 100, 90 and 0, the ceiling of 90 is 0.4 by rank and 0.72 by value.
    flow = {"ceiling": 0.8, "lowest_ceiling": 0.001, "holdback_by": by, "ttl_s": 5}
    run = queued([at(0.1, "a", priority=90)], flow, ONE_AT_A_TIME | {"max_concurrency": 2})
    holder, middle = run.requests
    assert (middle.first_token_us > holder.end_us) == middle_waits


def test_a_cold_start_has_a_ttl_of_its_own():
    keys = {"replicas": 0, "cold_start": {"provision_s": 100}}
    keys["autoscaling"] = {"min_replicas": 0, "max_replicas": 1, "queue_length": 5}
    reasons = [
        detailed(gateway={"flow_control": flow}, **keys).requests[0].reason
        for flow in (True, {"no_replica_ttl_s": 200})
    ]
    assert reasons == ["queue-ttl", ""]


@pytest.mark.parametrize(
    ("flow", "message"),
    [
        ({"lowest_ceiling": 0, "ttl_s": 0}, "would wait for ever"),
        ({"lowest_ceiling": 2}, "lowest_ceiling is above ceiling"),
        ({"bands": [{"priority": 1}, {"priority": 1}]}, "bands.1.priority: two bands"),
        ({"ordering": "lifo"}, "gateway.flow_control.ordering is 'lifo'"),
    ],
)
def test_refusals(flow, message):
    assert message in refusal(gateway={"flow_control": flow})
