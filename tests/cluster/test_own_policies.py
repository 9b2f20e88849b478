import json
import sys

import pytest

import dryserve
from dryserve.scenario.load import load

from cluster.parts import at
from support import ROOT, command, detailed, refusal, scenario, simulate

WORKLOAD = {"rate": 20, "requests": 12, "input_tokens": {"min": 100, "max": 2000}}
MODULE = """
from dataclasses import dataclass

@dataclass
class Nth:
    n: int

    def __call__(self, query, endpoints):
        return endpoints[self.n]

def broken(query, endpoints):
    return 1 / 0

routed = []

def route(query, endpoints):
    print(query)
    routed.append(query)
    return endpoints[0]

def admit(query, endpoints):
    return len(routed) < 4
"""


def replicas(**gateway):
    return [request.replica for request in detailed(WORKLOAD, replicas=3, gateway=gateway).requests]


def test_a_class_is_made_anew_for_each_run_with_its_settings():
    class Stride:
        def __init__(self, stride):
            self.stride, self.count = stride, -stride

        def __call__(self, query, endpoints):
            self.count += self.stride
            return endpoints[self.count % 3]

    for _ in range(2):
        assert replicas(routing={"name": Stride, "stride": 2}) == [0, 2, 1] * 4


def test_a_scorer_is_weighed_with_llm_ds():
    def last(query, endpoints):
        return [0, 0, 1]

    assert set(replicas(scorers={last: 3, "active-request-scorer": 1})) == {2}
    assert len(set(replicas(scorers={last: 0.01, "active-request-scorer": 1}))) == 3


def test_an_admission_rule_gives_its_name_as_the_reason():
    def short(query, endpoints, most):
        return query.input_tokens <= most

    run = detailed(WORKLOAD, gateway={"admission": {"name": short, "most": 1000}})
    long = [request.input_tokens > 1000 for request in run.requests]
    assert [request.rejected for request in run.requests] == long
    assert run.result.rejections == {"short": sum(long)}


def test_a_policy_hears_what_becomes_of_a_request():
    heard = []

    class Listens:
        def __call__(self, query, endpoints):
            return True

        def on_first_token(self, query, endpoint, ttft_ms):
            heard.append((ttft_ms, endpoint.in_flight, endpoint.pending_tokens))

        def on_end(self, query, endpoint, output_tokens):
            heard.append((output_tokens, endpoint.in_flight))

    result = simulate(gateway={"admission": Listens})
    assert heard == [(result.ttft_ms.mean, 1, 0), (128, 0)]


def test_nothing_that_a_router_sees_depends_on_output_lengths():
    def views(output_tokens):
        seen = []

        def spy(query, endpoints):
            for thing in (query, *endpoints):
                values = [getattr(thing, key) for key in dir(thing) if not key.startswith("_")]
                seen.append([value for value in values if not callable(value)])
            return endpoints[0]

        # All arrive before any answer ends. A session's segments span its answer.
        stream = at(0, count=80, output_tokens=output_tokens, session={"turns": 2})
        simulate(stream, replicas=2, gateway={"routing": spy})
        return seen

    short = views(50)
    assert len(short) == 80 * 3
    assert short == views(900)


def test_a_module_is_found_beside_the_scenario_and_in_the_current_folder(tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)
    (tmp_path / "s.yaml").write_text(
        "model: Qwen3-8B\nworkload: {rate: 5, requests: 9}\n"
        "deployment: {device: L40S, replicas: 3}\ngateway: {routing: {name: 'mine:Nth', n: 2}}\n"
    )
    result = dryserve.simulate(tmp_path / "s.yaml")
    assert result.replicas["default-2"].requests.completed == 9
    assert result.gateway.routing == "mine:Nth"
    done = command("simulate", "s.yaml", "--routing", "mine:broken", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr == (
        "Error: gateway.routing: mine:broken raised ZeroDivisionError at mine.py, line 12: "
        "division by zero.\n"
    )


def test_policies_of_one_module_share_its_globals_and_may_print(tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)
    (tmp_path / "s.json").write_text(json.dumps(scenario(WORKLOAD)))
    flags = ("--routing", "mine:route", "--admission", "mine:admit", "--json")
    done = command("simulate", tmp_path / "s.json", *flags)
    assert json.loads(done.stdout)["requests"]["completed"] == 4
    assert done.stderr.count("Query(default") == 4


def test_the_worked_example_beats_the_default_where_it_says():
    path = ROOT / "examples" / "own_policy.yaml"
    own, default = (
        dryserve.simulate(load(path, overrides))
        for overrides in ([], [("gateway.routing", "llm-d")])
    )
    assert own.ttft_ms.p99 < default.ttft_ms.p99


def test_the_exception_is_the_cause():
    with pytest.raises(dryserve.InputError) as caught:
        dryserve.simulate(scenario(gateway={"routing": lambda query, endpoints: {}["key"]}))
    assert isinstance(caught.value.__cause__, KeyError)


@pytest.mark.parametrize(
    ("gateway", "message"),
    [
        ({"routing": lambda query, endpoints: 0}, "returned 0; it must return one of the"),
        ({"admission": lambda query, endpoints: None}, "returned None; it must return True or"),
        ({"scorers": {lambda query, endpoints: [2]: 1}}, "from 0 to 1 for each endpoint"),
        ({"scorers": {lambda query, endpoints: 0.5: 1}}, "from 0 to 1 for each endpoint"),
        ({"flow_control": {"ordering": lambda query: "a"}}, "it must return a number"),
        ({"flow_control": {"ordering": lambda query: 10**400}}, "raised OverflowError"),
        ({"scorers": {lambda query, ends: (1 / 0 for _ in ends): 1}}, "raised ZeroDivisionError"),
        ({"routing": lambda query, endpoints: sys.exit(0)}, "raised SystemExit"),
        ({"filters": ["json:loads"]}, "gateway.filters.0 is 'json:loads'; it must be one of"),
        ({"routing": dict}, "needs a __call__ method"),
        ({"routing": "no_such_module:Policy"}, "there is no module no_such_module"),
        ({"routing": "json:load_"}, "json has no class or function load_. Did you mean load"),
        ({"routing": "round_robin"}, "Did you mean round-robin?"),
        ({"routing": "epp.yaml"}, "gateway.epp_config"),
        ({"scorers": {"queue": 1}}, "Did you mean queue-scorer?"),
        ({"scorers": {"queue-scorer": "heavy"}}, "gateway.scorers.queue-scorer is 'heavy'"),
        ({"admission": {"name": "token-bucket", "tokens": 5}}, "Did you mean tokens_per_s?"),
        ({"admission": {"name": "token-bucket", "tokens_per_s": 0}}, "tokens_per_s is 0; it must"),
        ({"admission": {"tokens_per_s": 5}}, "gateway.admission.name is missing"),
    ],
)
def test_refusals(gateway, message):
    assert message in refusal(gateway=gateway)
