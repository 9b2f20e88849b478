"""What the terminal and the files say of a cluster."""

import json

import pytest

from support import command, scenario

FROM_ZERO = {"min_replicas": 0, "max_replicas": 2, "queue_length": 5}
FLOOD = {"rate": 100, "duration_s": 30}
SHEDDABLE = FLOOD | {"priority": -1}


@pytest.fixture
def shown(tmp_path):
    def shown(workload, *flags, **keys):
        (tmp_path / "s.json").write_text(json.dumps(scenario(workload, **keys)))
        done = command("simulate", "s.json", *flags, cwd=tmp_path, COLUMNS="200")
        assert done.returncode == 0, done.stderr
        return done.stdout

    return shown


def test_a_cold_start_is_not_blamed_on_the_gpu(shown):
    text = shown({"rate": 1, "duration_s": 200}, replicas=0, autoscaling=FROM_ZERO)
    assert "no replica is ready" in text.splitlines()[1]
    assert "binds" not in text


def test_shedding_leads_the_verdict(shown):
    text = shown(SHEDDABLE | {"rate": 40}, gateway={"admission": "token-bucket"})
    assert text.startswith("Loses ")
    assert "Near saturation" not in text


@pytest.mark.parametrize(
    ("workload", "keys", "warning"),
    [
        (FLOOD, {"gateway": {"admission": "saturation"}}, "no request has one"),
        (FLOOD, {"gateway": {"flow_control": True, "scrape_interval_ms": 500}}, "are stale"),
        (FLOOD, {"gateway": {"routing": "random", "picker": "random-picker"}}, "does not use"),
        (
            FLOOD | {"prefix": {"tokens": 512}},
            {"replicas": 4, "gateway": {"scorers": {"prefix-cache-scorer": 1}}},
            "one replica gets 4.0 times its share",
        ),
        (
            SHEDDABLE,
            {"autoscaling": FROM_ZERO, "gateway": {"admission": "token-bucket"}},
            "sees only those that are let in",
        ),
    ],
)
def test_warnings(shown, workload, keys, warning):
    assert warning in shown(workload, **keys)


def test_many_replicas_fit_a_short_table_and_each_has_a_timeline(shown, tmp_path):
    flags = ("--replicas", 12, "--routing", "round-robin", "--timeline", "t.json")
    text = shown({"rate": 20, "requests": 24, "output_tokens": 3}, *flags)
    assert "12 replicas of 1 x H100-SXM" in text
    assert "(4 more)" in text
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    names = {event["args"]["name"] for event in events if event["name"] == "process_name"}
    assert names == {f"default-{number}" for number in range(12)}
    assert len({event["pid"] for event in events if event["ph"] == "X"}) == 12
