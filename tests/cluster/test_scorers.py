"""Scores, filters and pickers against hand arithmetic from llm-d's rules."""

from collections import Counter

import pytest

from cluster.parts import assembly, endpoints, query


def scores(scorers, candidates, request=None):
    request = request or query()
    request.holders = [endpoint for endpoint in candidates if endpoint.matched_tokens]
    assembly(scorers=scorers).router().route(request, candidates, 0)
    return [endpoint.score for endpoint in candidates]


@pytest.mark.parametrize(
    ("name", "settings", "columns", "expected"),
    [
        ("queue-scorer", {}, {"waiting": [2, 10, 4]}, [1, 0, 6 / 8]),
        ("queue-scorer", {}, {"waiting": [0, 1]}, [1, 0]),
        ("queue-scorer", {}, {"waiting": [7, 7]}, [1, 1]),
        ("running-requests-size-scorer", {}, {"running": [30, 10, 15]}, [0, 1, 15 / 20]),
        ("kv-cache-utilization-scorer", {}, {"kv_usage": [0.0, 0.35, 1.0]}, [1, 0.65, 0]),
        ("load-aware-scorer", {}, {"waiting": [0, 32, 500]}, [0.5, 0.375, 0]),
        ("load-aware-scorer", {"threshold": 10}, {"waiting": [5]}, [0.25]),
        ("active-request-scorer", {}, {"in_flight": [0, 2, 8]}, [1, 6 / 8, 0]),
        ("active-request-scorer", {}, {"in_flight": [3, 3]}, [0, 0]),
        (
            "active-request-scorer",
            {"idle_threshold": 2, "max_busy_score": 0.5},
            {"in_flight": [2, 4, 8]},
            [1, 0.25, 0],
        ),
        (
            "token-load-scorer",
            {},
            {"pending_tokens": [2**21 - 1000, 2**20, 2**23], "matched_tokens": [0, 1024, 0]},
            [0.5, 0.75, 0],
        ),
        ("prefix-cache-scorer", {}, {"matched_tokens": [0, 256, 1024]}, [0, 0.25, 1]),
        (
            "prefix-cache-scorer",
            {"match_length_weight": 0.2, "match_length_scale_tokens": 512},
            {"matched_tokens": [256, 1024]},
            [0.2 * 0.5**2 + 0.8 * 0.25, 1],
        ),
    ],
)
def test_a_scorer_matches_hand_arithmetic(name, settings, columns, expected):
    request = query(1000, indexed_tokens=1024)
    found = scores({name: {"weight": 2, **settings}}, endpoints(**columns), request)
    assert found == pytest.approx([2 * score for score in expected])


def test_the_default_weights_are_3_2_2_and_sums_are_not_normalised():
    candidates = endpoints(matched_tokens=[768, 0], waiting=[1, 0], kv_usage=[0.5, 0.1])
    found = scores(None, candidates, query(indexed_tokens=1024))
    assert found == pytest.approx([3 * 0.75 + 0 + 2 * 0.5, 0 + 2 + 2 * 0.9])


def route(parts, router, request, candidates):
    chosen = router.route(request, candidates, 0)
    for watcher in parts.watchers:
        watcher.on_routed(request, chosen)
    return chosen.index


def test_no_hit_lru_deals_cold_prompts_out_and_is_neutral_on_a_hit():
    parts, candidates = assembly(scorers={"no-hit-lru-scorer": 1}), endpoints(3)
    router = parts.router()
    assert [route(parts, router, query(), candidates) for _ in range(5)] == [0, 1, 2, 0, 1]
    assert [endpoint.score for endpoint in candidates] == [0, 1, 0.5]
    candidates[0].matched_tokens = 64
    route(parts, router, query(), candidates)
    assert [endpoint.score for endpoint in candidates] == [0.5] * 3
    candidates[0].matched_tokens = 0
    assert route(parts, router, query(), candidates) == 2


@pytest.mark.parametrize(
    "keys",
    [
        {"scorers": {"session-affinity-scorer": 1}},
        {"scorers": {}, "filters": ["session-affinity-filter"]},
    ],
)
def test_a_session_returns_to_its_replica_and_others_do_not(keys):
    parts, candidates = assembly(**keys), endpoints(8)
    router = parts.router()
    assert len({route(parts, router, query(session="a"), candidates) for _ in range(30)}) == 1
    assert len({route(parts, router, query(), candidates) for _ in range(200)}) == 8


def picks(candidates, request=None, draws=6000, **keys):
    router = assembly(**keys).router()
    counts = Counter(router.route(request or query(), candidates, 0).index for _ in range(draws))
    return [counts[index] / draws for index in range(len(candidates))]


@pytest.mark.parametrize(
    ("keys", "shares"),
    [
        ({}, [0.5, 0, 0.5, 0]),
        ({"picker": "weighted-random-picker"}, [0.4, 0.2, 0.4, 0]),
        ({"picker": "random-picker"}, [0.25] * 4),
        ({"routing": "random"}, [0.25] * 4),
        ({"routing": "round-robin"}, [0.25] * 4),
        ({"routing": "least-loaded"}, [0, 0.5, 0, 0.5]),
    ],
)
def test_who_is_picked(keys, shares):
    candidates = endpoints(kv_usage=[0.2, 0.6, 0.2, 1.0], in_flight=[5, 1, 9, 1])
    found = picks(candidates, scorers={"kv-cache-utilization-scorer": 1}, **keys)
    assert found == pytest.approx(shares, abs=0.02)  # Three standard deviations.


@pytest.mark.parametrize(
    ("narrowing", "columns", "kept"),
    [
        ("prefix-cache-affinity-filter", {"matched_tokens": [800, 799, 1000]}, [0, 2]),
        ("prefix-cache-affinity-filter", {"matched_tokens": [0, 799]}, [0, 1]),
        # 18 s at 15,928 tokens a second is 286,704.
        (
            "prefix-cache-affinity-filter",
            {"matched_tokens": [900, 0], "pending_tokens": [286_714, 10]},
            [0],
        ),
        (
            "prefix-cache-affinity-filter",
            {"matched_tokens": [900, 0], "pending_tokens": [286_715, 10]},
            [0, 1],
        ),
        ("utilization-detector", {"waiting": [4, 5, 0], "kv_usage": [0.79, 0.0, 0.8]}, [0]),
        ("utilization-detector", {"waiting": [5, 6]}, [0, 1]),
        ({"name": "utilization-detector", "headroom": 0.2}, {"waiting": [5, 6]}, [0]),
        ("concurrency-detector", {"in_flight": [100, 99]}, [1]),
    ],
)
def test_what_a_filter_keeps(narrowing, columns, kept):
    request = query(indexed_tokens=1000)
    shares = picks(endpoints(**columns), request, 100, scorers={}, filters=[narrowing])
    assert [index for index, share in enumerate(shares) if share] == kept


@pytest.mark.parametrize(
    ("detector", "columns", "level"),
    [
        (None, {"waiting": [20, 0, 1], "kv_usage": [0.1, 0.4, 0.0]}, (4 + 0.5 + 0.2) / 3),
        (None, {"scraped_us": [799_999, 800_000]}, 0.5),
        ("concurrency-detector", {"in_flight": [150, 10]}, 0.8),
        (
            {"name": "concurrency-detector", "concurrency_mode": "tokens"},
            {"in_flight": [500], "pending_tokens": [250_000]},
            0.25,
        ),
        (
            {"name": "concurrency-detector", "concurrency_mode": "hybrid"},
            {"in_flight": [50, 0], "pending_tokens": [100_000, 900_000]},
            0.7,
        ),
    ],
)
def test_saturation(detector, columns, level):
    candidates = endpoints(**columns)
    now_us = 1_000_000 if "scraped_us" in columns else 0
    found = assembly(saturation=detector).detector
    assert found.level(candidates, now_us) == pytest.approx(level)
    assert found.level([], now_us) == 1
