"""A scenario that names a calibration."""

import json
from pathlib import Path

import pytest
import yaml
from on_cpus import shape_of

import dryserve
from dryserve.engine.any_server import start_any_server
from dryserve.engine.calibrated import with_factors
from dryserve.hardware.gpu.constants import constants
from dryserve.planning.brief import brief_of
from dryserve.report.findings import plan_findings
from dryserve.scenario.factors import LEAST_FACTOR, RATES, Factors
from dryserve.scenario.load import load

from support import LLAMA_8B, LLAMA_70B, refusal, scenario, simulate

# As version 1 wrote it, with round factors. Every later release must open it.
STORED = Path(__file__).with_name("calibration_v1.json")
INSIDE = {"concurrency": 8, "requests": 40, "input_tokens": 512, "output_tokens": 64}
SCALED = (*RATES, "overhead", "host")


@pytest.fixture
def edited(tmp_path):
    def edit(**sections):
        data = json.loads(STORED.read_text())
        for key, value in sections.items():
            data[key] = data[key] | value if isinstance(value, dict) else value
        path = tmp_path / "edited.json"
        path.write_text(json.dumps(data))
        return str(path)

    return edit


def test_equal_factors_are_a_slowdown_and_the_result_says_calibrated():
    result, slowed = simulate(INSIDE, calibration=STORED), simulate(INSIDE, slowdown=1.5)
    assert result.e2e_ms.mean == pytest.approx(slowed.e2e_ms.mean, rel=0.002)
    assert (result.trust.level, result.warnings) == ("calibrated", [])
    assert result.trust.errors["e2e"].median_pct == 2.0
    assert not any("not from your own server" in note for note in result.assumptions)


def test_added_time_delays_the_first_token_alone(edited):
    alone = INSIDE | {"concurrency": 1}
    near = simulate(alone, calibration=STORED)
    far = simulate(alone, calibration=edited(factors={"added_request_ms": 40}))
    assert far.ttft_ms.mean - near.ttft_ms.mean == pytest.approx(40, abs=0.01)
    assert far.tpot_ms.mean == pytest.approx(near.tpot_ms.mean)


@pytest.mark.parametrize(
    ("workload", "keys", "gap"),
    [
        ({"input_tokens": 9000}, {}, "256 to 2,048 tokens in a prompt, not 9,000"),
        ({"input_tokens": 20}, {}, "256 to 2,048 tokens in a prompt, not 20"),
        ({"output_tokens": 6000}, {}, "tokens of context, not 6,512"),
        ({"concurrency": 200, "requests": 1000}, {}, "1 to 29 requests in flight"),
        ({}, {"tp": 2}, "tp 1, not 2"),
        ({}, {"weight_dtype": "fp8"}, "weight_dtype bf16, not fp8"),
        ({}, {"version": "0.11.0"}, "version 0.35.0, not 0.11"),
        ({}, {"model": LLAMA_70B, "tp": 4}, f"model {LLAMA_8B}, not {LLAMA_70B}"),
        ({}, {"host": {"neighbours": 8}}, "neighbours 0, not 8"),
        ({}, {"host": {"speed": 0.5}}, "host_speed 1.0, not 0.5"),
        ({}, {"host": {"cores": 1}}, "short_of_cores False, not True"),
        ({}, {"host": {"logits_processor_us": 50}}, "logits_processor_us 0.0, not 50"),
        ({}, {"tokenizer_mode": "slow"}, "tokenizer_mode auto, not slow"),
    ],
)
def test_straying_from_what_was_measured_is_a_warning(workload, keys, gap):
    result = simulate(INSIDE | workload, calibration=STORED, **keys)
    assert result.trust.level == "extrapolated"
    assert gap in result.trust.reason
    assert any(gap in warning for warning in result.warnings)


def test_runs_of_one_phase_do_not_cover_the_other(edited):
    prompts_alone = edited(loads={"output_tokens": [1, 1]})
    assert "no decoding" in simulate(INSIDE, calibration=prompts_alone).trust.reason
    decoding_alone = edited(fitted_errors={"ttft": None, "e2e": None})
    assert "no timed prompt" in simulate(INSIDE, calibration=decoding_alone).trust.reason


def test_a_rough_calibration_is_less_trusted_than_a_validated_pool(edited):
    rough = edited(left_out_errors={"e2e": {"runs": 3, "median_pct": 22, "p90_pct": 30}})
    pools = [{"device": "H100-SXM", "calibration": rough}, {"device": "H100-SXM"}]
    keys = scenario(INSIDE, gateway={"routing": "round-robin"})
    result = dryserve.simulate(keys | {"deployment": pools})
    assert result.pools["pool-1"].trust.level == "validated"
    assert result.trust.errors["e2e"].median_pct == 22


def test_a_plan_over_several_devices_says_that_one_alone_is_calibrated():
    keys = scenario(INSIDE, calibration=STORED) | {"slo": {"ttft_p99_ms": 900}}
    for devices, is_said in ((["H100-SXM", "H200"], True), (["H100-SXM"], False)):
        notes = brief_of(keys | {"search": {"devices": devices}}).notes
        assert any("the ranking favours them" in note for note in notes) == is_said


def test_a_fine_tune_of_the_same_shape_is_covered(edited):
    file = edited(server={"model": "someone/tuned"})
    assert simulate(INSIDE, calibration=file).trust.level == "calibrated"


def test_defaults_that_have_moved_since_are_noticed(edited):
    result = simulate(INSIDE, calibration=edited(default_steps={"decode_ms": 3}))
    assert "a default decode step of 3 ms" in result.warnings[0]


def test_a_fit_that_failed_its_test_is_not_called_calibrated(edited):
    errors = {"e2e": {"runs": 3, "median_pct": 40, "p90_pct": 60}}
    result = simulate(INSIDE, calibration=edited(left_out_errors=errors))
    assert (result.trust.level, "off by 40%" in result.warnings[0]) == ("extrapolated", True)


@pytest.mark.parametrize("keys", [{"device": "L40S"}, {"name": "sglang"}])
def test_it_is_not_applied_to_another_device_or_engine(keys):
    result = simulate(INSIDE, calibration=STORED, **keys)
    assert result.e2e_ms == simulate(INSIDE, **keys).e2e_ms
    assert any("is not applied" in warning for warning in result.warnings)


def test_a_plan_buys_for_the_calibrated_speed():
    workload = {"rate": 120, "requests": 3000, "input_tokens": 512, "output_tokens": 64}
    keys = {"model": LLAMA_8B, "workload": workload, "slo": {"ttft_p99_ms": 300}}
    keys["search"] = {"devices": ["H100-SXM"], "tp": [1], "weight_dtype": ["bf16"]}
    keys["search"] |= {"max_num_seqs": [256], "max_num_batched_tokens": [8192]}
    usual = dryserve.plan(keys, processes=1).best
    slower = dryserve.plan(keys | {"deployment": {"calibration": STORED}}, processes=1).best
    assert slower.result.cost.usd_per_hour > usual.result.cost.usd_per_hour
    assert dryserve.simulate(slower.scenario).e2e_ms == slower.result.e2e_ms


def test_a_plan_that_leaves_the_calibrated_device_names_it():
    workload = INSIDE | {"rate": 20, "concurrency": None}
    keys = scenario(workload, calibration=STORED) | {"slo": {"ttft_p90_ms": 900}}
    keys["search"] = {"devices": ["H100-SXM", "L40S"], "tp": [1], "pp": [1], "roles": ["mixed"]}
    findings = plan_findings(dryserve.plan(keys, processes=1))
    assert "Your calibration covers 1 replica of 1 x H100-SXM" in findings["Better backed"]


def test_the_file_is_found_beside_the_scenario(tmp_path):
    (tmp_path / "mine.json").write_bytes(STORED.read_bytes())
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(scenario(INSIDE, calibration="mine.json")))
    assert dryserve.simulate(tmp_path / "s.yaml").trust.level == "calibrated"


def test_several_pools_are_as_trusted_as_the_least():
    pools = [{"device": "H100-SXM", "calibration": STORED}, {"device": "Xeon-8488C"}]
    keys = scenario(INSIDE | {"requests": 16}, gateway={"routing": "round-robin"})
    result = dryserve.simulate(keys | {"deployment": pools})
    assert result.pools["pool-0"].trust.level == "calibrated"
    assert result.trust.reason.startswith("Pool pool-1")


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"calibration_version": 2}, "calibration_version is 2, and this dryserve reads 1"),
        ({"factors": {"memroy": 1}}, "factors.memroy is not a key. Did you mean memory?"),
        ({"factors": {"memory": 0}}, "factors.memory is 0; it must be"),
        ({"loads": {"in_flight": [1]}}, "loads.in_flight is [1]; it must be"),
        ({"left_out_errors": {"e2e": {"runs": 1}}}, "left_out_errors.e2e"),
    ],
)
def test_a_damaged_file_is_refused_by_place(edited, sections, cause):
    message = refusal(INSIDE, calibration=edited(**sections))
    assert message.startswith("deployment.calibration: ")
    assert cause in message


def test_an_edited_factor_is_held_at_the_datasheet_with_a_warning(edited):
    file = edited(factors=dict.fromkeys(SCALED, 0.01))
    result = simulate(INSIDE | {"concurrency": 1}, calibration=file)
    assert result.tpot_ms.mean > 15.0 / 3350 * 1000  # GB of weights that are read, over GB/s.
    assert sum("It is held at" in warning for warning in result.warnings) == 4


@pytest.mark.parametrize(
    ("keys", "gb_per_s", "tflops"),
    [
        ({}, 3350, 989.5),
        ({"tp": 2}, 2 * 3350, 2 * 989.5),
        # Eight channels of DDR5-4800, and 48 cores of 1,024 operations a cycle at 3.8 GHz.
        ({"device": "Xeon-8488C"}, 307.2, 186.8),
    ],
)
def test_no_factor_beats_the_datasheet(keys, gb_per_s, tflops):
    """The layers have 6.98 billion weights, and the head 0.53."""
    server = start_any_server(load(scenario(**keys)))[0]
    timer = with_factors(server, Factors(**dict.fromkeys(SCALED, LEAST_FACTOR))).timer(constants())
    reading_s, multiplying_s = 15.0 / gb_per_s, 2048 * 2 * 6.97e-3 / tflops
    assert reading_s < timer.price(shape_of((1, 1)), 1)[0] < 1.1 * reading_s
    assert multiplying_s < timer.price(shape_of((2048, 2048)), 2048)[0] < 2 * multiplying_s
