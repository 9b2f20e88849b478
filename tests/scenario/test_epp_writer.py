import pytest
import yaml
from msgspec.structs import fields

import dryserve
from dryserve import InputError
from dryserve.scenario import policies
from dryserve.scenario.epp.writer import epp_config_text
from dryserve.scenario.gateway_setup import set_up_gateway
from dryserve.scenario.load import load

from support import ROOT, scenario, simulate, split

TRAFFIC = [
    {"rate": 60, "requests": 150, "prefix": {"tokens": 700, "groups": 6}},
    {"rate": 60, "requests": 100, "priority": -1, "session": {"turns": 2}},
    {"rate": 60, "requests": 100, "priority": -2, "input_tokens": 3000},
    {"rate": 30, "requests": 50, "priority": 5},
]
EVERY_SETTING = {
    "scorers": {
        "prefix-cache-scorer": {"match_length_weight": 0.5, "match_length_scale_tokens": 900},
        "load-aware-scorer": {"weight": 1e-7, "threshold": 7},
        "active-request-scorer": {"weight": -0.25, "idle_threshold": 2, "max_busy_score": 0},
        "token-load-scorer": {"weight": 0, "queue_threshold_tokens": 5e4},
        "again": {"name": "load-aware-scorer", "weight": 2.5, "threshold": 7},
        "session-affinity-scorer": 1,
    },
    "filters": [
        {
            "name": "prefix-cache-affinity-filter",
            "affinity_threshold": 0.5,
            "exploration_probability": 0.1,
            "max_ttft_penalty_ms": 40,
            "peak_prefill_throughput": 9000,
        },
        {
            "name": "utilization-detector",
            "queue_depth_threshold": 2,
            "kv_cache_util_threshold": 0.5,
            "metrics_staleness_threshold_s": 0.35,
            "headroom": 0.2,
        },
    ],
    "picker": "weighted-random-picker",
    "prefix_index": {
        "name": "approximate",
        "auto_tune": False,
        "block_size_tokens": 128,
        "lru_capacity_per_server": 40,
        "max_prefix_tokens_to_match": 0,
        "max_prefix_blocks_to_match": 4,
    },
    "saturation": {
        "name": "concurrency-detector",
        "concurrency_mode": "hybrid",
        "max_concurrency": 20,
        "max_token_concurrency": 3e4,
    },
    "admission": "saturation",
}
# As llm-d's Go structs spell them.
PARAMETERS = """
    matchLengthWeight matchLengthScaleTokens threshold idleThreshold maxBusyScore
    queueThresholdTokens affinityThreshold explorationProbability maxTTFTPenaltyMs
    peakPrefillThroughput queueDepthThreshold kvCacheUtilThreshold metricsStalenessThreshold
    headroom autoTune blockSizeTokens lruCapacityPerServer maxPrefixTokensToMatch
    maxPrefixBlocksToMatch concurrencyMode maxConcurrency maxTokenConcurrency
"""
PRECISE = {"name": "precise", "speculative_indexing": True, "speculative_ttl_s": 0.00005}
FULL = {"name": "concurrency-detector", "max_concurrency": 10}
BANDS = {
    "fairness": "round-robin",
    "ordering": "edf",
    "ttl_s": 2.5,
    "no_replica_ttl_s": 0,
    "max_requests": 150,
    "ceiling": 0.9,
    "lowest_ceiling": 0.4,
    "holdback_by": "value",
    "bands": [
        {"priority": "any", "max_requests": 60},
        {"priority": "sheddable", "max_bytes": 200_000, "ordering": "slo-deadline"},
        {"priority": -2, "fairness": "global-strict"},
        {"priority": 5},
    ],
}


def gateway(keys):
    return load(scenario(gateway=keys)).gateway


def written(**keys):
    text, notes = epp_config_text(gateway(keys))
    return yaml.safe_load(text), notes


def essence(setup):
    choices = [*setup.scorers, *setup.filters, setup.picker, setup.prefix_index, setup.saturation]
    return [(c.name, c.settings, c.weight) for c in (*choices, setup.admission)]


@pytest.mark.parametrize(
    "keys",
    [
        {"admission": "saturation"},
        {"admission": "saturation", "scorers": {}, "picker": "random-picker"},
        EVERY_SETTING,
        EVERY_SETTING | {"saturation": None},
        {"admission": "saturation", "prefix_index": PRECISE},
        {"flow_control": True},
        {"flow_control": {"ceiling": 1.5, "ordering": "slo-deadline"}, "saturation": FULL},
        {"flow_control": BANDS, "saturation": FULL},
        {"epp_config": ROOT / "examples" / "llm-d" / "epp-config.yaml"},
    ],
)
def test_what_is_written_reads_back_and_runs_the_same(keys, tmp_path):
    text, _ = epp_config_text(gateway(keys))
    (tmp_path / "out.yaml").write_text(text)
    back = {"epp_config": tmp_path / "out.yaml"}
    setup = set_up_gateway(gateway(back))
    assert (essence(setup), setup.warnings) == (essence(set_up_gateway(gateway(keys))), [])
    before, after = (simulate(TRAFFIC, replicas=3, gateway=g).to_dict() for g in (keys, back))
    assert before == after


def test_tuned_weights():
    assert written(
        scorers={"queue-scorer": 0.5, "prefix-cache-scorer": 4.0}, flow_control=True
    ) == (
        {
            "apiVersion": "llm-d.ai/v1alpha1",
            "kind": "EndpointPickerConfig",
            "featureGates": ["flowControl"],
            "plugins": [
                {"type": "queue-scorer"},
                {"type": "prefix-cache-scorer"},
                {"type": "max-score-picker"},
            ],
            "schedulingProfiles": [
                {
                    "name": "default",
                    "plugins": [
                        {"pluginRef": "queue-scorer", "weight": 0.5},
                        {"pluginRef": "prefix-cache-scorer", "weight": 4},
                        {"pluginRef": "max-score-picker"},
                    ],
                }
            ],
            "flowControl": {"defaultRequestTTL": "60s"},
        },
        [],
    )


def test_every_setting_has_llm_ds_spelling_and_type():
    config, _ = written(**EVERY_SETTING)
    found = {k: v for plugin in config["plugins"] for k, v in plugin.get("parameters", {}).items()}
    assert set(found) == set(PARAMETERS.split())
    kinds = [*policies.SCORERS.values(), *policies.FILTERS.values(), policies.Approximate]
    assert len(found) == len({field.name for kind in kinds for field in fields(kind)})
    assert (repr(found["queueThresholdTokens"]), found["metricsStalenessThreshold"]) == (
        "50000",
        "0.35s",
    )
    producer = written(prefix_index=PRECISE)[0]["plugins"][0]
    assert producer["parameters"] == {"speculativeIndexing": True, "speculativeTTL": "0.00005s"}


def test_the_precise_index_is_told_of_each_replica():
    config, _ = written(prefix_index="precise")
    assert {"type": "endpoint-notification-source"} in config["plugins"]
    assert config["dataLayer"]["sources"] == [
        {
            "pluginRef": "endpoint-notification-source",
            "extractors": [{"pluginRef": "precise-prefix-cache-producer"}],
        }
    ]


@pytest.mark.parametrize("index", ["approximate", "precise"])
def test_the_decider_reads_only_the_approximate_index(index):
    _, notes = epp_config_text(gateway({"prefix_index": index}), splits=True)
    assert any("which requests to split" in note for note in notes) == (index == "precise")


def test_a_band_is_written_with_what_it_inherits():
    assert written(flow_control=BANDS)[0]["flowControl"]["priorityBands"][0] == {
        "priority": -2,
        "maxRequests": 60,
        "maxBytes": 200_000,
        "orderingPolicyRef": "slo-deadline-ordering-policy",
    }


@pytest.mark.parametrize(
    ("keys", "note"),
    [
        ({"admission": "always"}, "rejects priorities below 0"),
        ({"flow_control": True}, "gateway.admission (saturation)"),
        ({"scrape_interval_ms": 100}, "--refresh-metrics-interval=0.1s"),
        ({"scrape_interval_ms": 10}, "no more often than every 50 ms"),
        ({"retries": 2}, "gateway.retries"),
        ({"filters": ["session-affinity-filter"]}, "--allow-experimental-plugins"),
        ({"prefix_index": "precise"}, "token-producer"),
        ({"prefix_index": "precise", "filters": ["prefix-cache-affinity-filter"]}, "inflight-load"),
        ({"prefix_index": {"name": "precise", "event_delay_ms": 9}}, "event_delay_ms"),
        ({"prefix_index": "precise", "scorers": {"queue-scorer": 1}}, "No scorer or filter reads"),
        ({"scorers": {"token-load-scorer": {"queue_threshold_tokens": 9.7}}}, "rounded to 10"),
        ({"flow_control": {"ceiling": 2, "lowest_ceiling": 1}}, "lowest_ceiling is left out"),
        ({"flow_control": {"ordering": lambda *_: 0}}, "ordering is Python code"),
    ],
)
def test_what_the_file_cannot_carry_is_named(keys, note):
    assert written(admission="saturation")[1] == []
    assert note in " ".join(written(**{"admission": "saturation"} | keys)[1])


def test_other_routing_and_python_scorers_are_refused():
    def mine(*_):
        return 0

    with pytest.raises(InputError, match=r"gateway\.routing is round-robin"):
        written(routing="round-robin")
    with pytest.raises(InputError, match=r"gateway\.scorers\.mine is Python code"):
        written(scorers={mine: 1})


@pytest.mark.parametrize(
    "keys", [None, {"non_cached_tokens": 600, "prefill_scorers": {"token-load-scorer": 2}}]
)
def test_a_split_reads_back_and_runs_the_same(keys, tmp_path):
    own = {"admission": "saturation", "disaggregation": keys}
    (tmp_path / "out.yaml").write_text(epp_config_text(gateway(own), splits=True)[0])
    before, after = (
        dryserve.simulate(split(TRAFFIC, {"replicas": 2}, {"replicas": 2}, gateway=one))
        for one in (own, {"epp_config": tmp_path / "out.yaml"})
    )
    assert before == after
    assert before.disaggregation.requests
