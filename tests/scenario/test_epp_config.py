import json
import textwrap

import pytest

from dryserve import InputError
from dryserve.scenario import policies
from dryserve.scenario.gateway_setup import set_up_gateway
from dryserve.scenario.mechanisms import Disaggregation
from dryserve.scenario.schema import Gateway

from support import ROOT, simulate

HEAD = "apiVersion: llm-d.ai/v1alpha1\nkind: EndpointPickerConfig\n"
DEFAULT = """
plugins:
- type: queue-scorer
- type: kv-cache-utilization-scorer
- {type: prefix-cache-scorer, name: prefixes}
- type: decode-filter
- type: metrics-data-source
schedulingProfiles:
- name: default
  plugins:
  - pluginRef: decode-filter
  - {pluginRef: prefixes, weight: 3}
  - {pluginRef: queue-scorer, weight: 2.0}
  - {pluginRef: kv-cache-utilization-scorer, weight: 2}
"""


@pytest.fixture
def read(tmp_path):
    def read(body, head=HEAD, **keys):
        (tmp_path / "epp.yaml").write_text(head + textwrap.dedent(body))
        return set_up_gateway(Gateway(epp_config=str(tmp_path / "epp.yaml"), **keys))

    return read


def test_llm_ds_default_config_runs_as_our_default(read, tmp_path):
    setup = read(DEFAULT)
    assert (setup.weights, setup.warnings) == (policies.DEFAULT_WEIGHTS, [])
    workload = {"rate": 40, "requests": 300, "prefix": {"tokens": 500, "groups": 9}}
    gateway = {"epp_config": tmp_path / "epp.yaml"}
    assert simulate(workload, replicas=3, gateway=gateway).replicas == (
        simulate(workload, replicas=3).replicas
    )


def test_llm_d_sheds_unless_it_queues_or_the_scenario_says_otherwise(read):
    assert read(DEFAULT).admission.name == "saturation"
    assert read(DEFAULT + "featureGates: [flowControl]").admission.name == "always"
    assert read(DEFAULT + "featureGates: [flowControl=false]").flow_control is None
    assert read(DEFAULT, admission="token-bucket").admission.name == "token-bucket"


@pytest.mark.parametrize(
    "wrap",
    [
        lambda text: "kind: ConfigMap\ndata:\n  c.yaml: |\n" + textwrap.indent(text, "    "),
        lambda text: "---\nkind: Service\n---\n" + text + "---\n",
        lambda text: json.dumps({"router": {"epp": {"pluginsCustomConfig": {"c.yaml": text}}}}),
    ],
)
def test_it_may_be_inside_another_file(read, wrap):
    assert read(wrap(HEAD + DEFAULT), head="").weights == policies.DEFAULT_WEIGHTS


def test_with_no_profile_every_plug_in_counts_once(read):
    setup = read("plugins: [{type: load-aware-scorer}, {type: random-picker}]")
    assert (setup.weights, setup.picker.name) == ({"load-aware-scorer": 1}, "random-picker")


def test_parameters_durations_and_quantities(read):
    setup = read("""
        featureGates: [flowControl]
        plugins:
        - type: approx-prefix-cache-producer
          parameters: {autoTune: false, blockSize: 128, lruCapacityPerServer: 99}
        - type: prefix-cache-affinity-filter
          parameters: {maxTTFTPenaltyMs: 5000}
        - type: utilization-detector
          parameters: {queueDepthThreshold: 999999999, metricsStalenessThreshold: 150ms}
        - type: slo-deadline-ordering-policy
        - {type: priority-holdback-policy, parameters: {minCeiling: 0.5, domain: value}}
        schedulingProfiles: [{name: p, plugins: [pluginRef: prefix-cache-affinity-filter]}]
        flowControl:
          maxBytes: 1Gi
          maxRequests: 1.5k
          defaultRequestTTL: 1m30s
          usageLimitPolicyPluginRef: priority-holdback-policy
          priorityBands: [{priority: -3, orderingPolicyRef: slo-deadline-ordering-policy}]
        """)
    assert setup.warnings == []
    assert setup.prefix_index.settings == policies.Approximate(
        auto_tune=False, block_size_tokens=128, lru_capacity_per_server=99
    )
    assert setup.filters[0].settings.max_ttft_penalty_ms == 5000
    assert setup.saturation.settings == policies.Utilization(
        queue_depth_threshold=999_999_999, metrics_staleness_threshold_s=0.15
    )
    flow = setup.flow_control
    assert (flow.max_bytes, flow.max_requests, flow.ttl_s) == (2**30, 1500, 90)
    assert (flow.lowest_ceiling, flow.holdback_by) == (0.5, "value")
    assert (flow.bands[0].priority, flow.bands[0].ordering.name) == (-3, "slo-deadline")


def test_the_precise_index_in_its_new_form_and_its_old(read):
    new = set_up_gateway(Gateway(epp_config=str(ROOT / "examples/llm-d/epp-config.yaml")))
    old = read("plugins: [{type: precise-prefix-cache-scorer, parameters: {speculativeTTL: 1s}}]")
    assert (new.prefix_index.settings, new.warnings) == (
        policies.Precise(speculative_indexing=True),
        [],
    )
    assert old.prefix_index.settings == policies.Precise(speculative_ttl_s=1)
    assert old.weights == {"prefix-cache-scorer": 1}


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("plugins: [{type: latency-scorer}]", "plug-in latency-scorer is not modelled"),
        ("plugins: [{type: ours, name: mine}]", "ours (mine) is not modelled"),
        ("plugins: [{type: queue-scorer, parameters: {depth: 3}}]", "left out: depth"),
        ("featureGates: [flowControl]\nflowControl: {enableEviction: true}", "enableEviction"),
        ("flowControl: {maxRequests: 5}", "without its feature gate"),
        ("featureGates: [newThing]", "newThing"),
        ("scheduler: {a: 1}", "scheduler is not modelled"),
        ("schedulingProfiles: [{name: prefill}, {name: decode}]", "not prefill"),
    ],
)
def test_what_is_not_modelled_is_named(read, body, named):
    (warning,) = read(body).warnings
    assert warning.startswith("epp.yaml: ")
    assert named in warning


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (DEFAULT.replace("Ref: prefixes", "Ref: prefix"), "plugins.1.pluginRef: no plug-in is"),
        (DEFAULT.replace("weight: 3", "weight: lots"), "plugins.1.weight is 'lots'"),
        ("plugins: [{type: load-aware-scorer, parameters: {threshold: -1}}]", "threshold is '-1'"),
        ("plugins: [{name: a}]", "plugins.0.type is missing"),
        ("plugins: [{type: a}, {type: a}]", "two plug-ins are called a"),
        ("plugins: 5", "plugins is '5'; it must be a list"),
        ("featureGates: [flowControl]\nflowControl: {defaultRequestTTL: 60}", "like 60s"),
        ("featureGates: [flowControl]\nflowControl: {maxBytes: 1GB}", "like 500 or 1Gi"),
        ("plugins: [", "line 3: not valid YAML"),
        ("---\n" + HEAD, "must hold one"),
    ],
)
def test_refusals_name_the_file_and_the_place(read, body, message):
    with pytest.raises(InputError, match=r"epp\.yaml") as caught:
        read(body)
    assert message in str(caught.value)


def test_the_scenario_may_not_set_what_the_file_does(read):
    with pytest.raises(InputError, match=r"gateway\.scorers conflict"):
        read(DEFAULT, scorers={})


SPLIT = """
plugins:
- type: queue-scorer
- type: lora-affinity-scorer
- type: prefill-filter
- type: decode-filter
- {type: prefix-based-pd-decider, parameters: {nonCachedTokens: 300, promptTokens: 400}}
- {type: always-disagg-pd-decider, name: always}
- HANDLER
schedulingProfiles:
- {name: prefill, plugins: [{pluginRef: prefill-filter}, {pluginRef: queue-scorer, weight: 4}]}
- {name: decode, plugins: [{pluginRef: decode-filter}, {pluginRef: lora-affinity-scorer}]}
"""
DECIDING = "{type: disagg-profile-handler, parameters: {deciders: {prefill: %s}}}"


@pytest.mark.parametrize(
    ("handler", "limits"),
    [
        (DECIDING % "prefix-based-pd-decider", (300, 400)),
        (DECIDING % "always", (1, 0)),
        ("{type: pd-profile-handler, parameters: {primaryPort: 8000}}", (300, 400)),
        ("{type: disagg-profile-handler}", (0, 0)),
        (DECIDING % "queue-scorer", (0, 0)),
    ],
)
def test_a_profile_handler_sets_up_disaggregation(read, handler, limits):
    setup = read(SPLIT.replace("HANDLER", handler))
    assert (setup.disaggregation.non_cached_tokens, setup.disaggregation.prompt_tokens) == limits
    assert [(one.name, one.weight) for one in setup.prefill_scorers] == [("queue-scorer", 4)]
    assert setup.weights == {"lora-affinity-scorer": 1}
    assert len(setup.warnings) == (limits == (0, 0))


def test_a_handler_conflicts_with_the_scenarios_own_keys(read):
    with pytest.raises(InputError, match=r"gateway.epp_config and gateway.disaggregation conflict"):
        read(SPLIT.replace("HANDLER", DECIDING % "always"), disaggregation=Disaggregation())
