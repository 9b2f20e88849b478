"""Every row that CENT's authors simulated."""

import pytest

from pim.parts import at_once, served, simulated, system

ROWS = simulated()
each_system = pytest.mark.parametrize(("size", "mapping", "devices", "tp"), ROWS)


@each_system
def test_each_part_of_a_token(size, mapping, devices, tp):
    ours = system(size, tp=tp, pim={"devices": devices, "mapping": mapping, "quirks": True})
    for context, row in ROWS[size, mapping, devices, tp].items():
        assert ours.placement.stages == row["stages"]
        assert 1e3 * ours.cxl_s == pytest.approx(row["cxl_ms"], rel=1e-5)
        assert 1e3 * ours.near_memory_s.at(context) == pytest.approx(row["near_memory_ms"], 1e-5)
        assert 1e3 * ours.dram_s.at(context) == pytest.approx(row["dram_ms"], rel=0.02)
        assert 1e3 * ours.embeddings_s == pytest.approx(row["embeddings_ms"], rel=0.02)
        assert 1e3 * ours.joules_per_token(context) == pytest.approx(row["millijoules"], rel=0.01)
        assert ours.watts(context) == pytest.approx(row["watts"], rel=0.02)


@each_system
def test_a_lone_request_has_the_token_latency_with_default_quirks(size, mapping, devices, tp):
    keys = {"tp": tp, "pim": {"devices": devices, "mapping": mapping}, "max_model_len": 32768}
    for context, row in ROWS[size, mapping, devices, tp].items():
        result = served(size, at_once(1, context - 1, 2), **keys)
        assert result.tpot_ms.mean == pytest.approx(row["token_ms"], rel=0.011)


@each_system
def test_one_more_token_costs_a_run_the_energy_of_a_token(size, mapping, devices, tp):
    keys = {"tp": tp, "pim": {"devices": devices, "mapping": mapping, "quirks": True}}
    for context in (128, 2048):
        one, two = (
            n * served(size, at_once(1, context - 1, n), **keys).energy.joules_per_output_token
            for n in (1, 2)
        )
        expected = ROWS[size, mapping, devices, tp][context]["millijoules"]
        assert 1e3 * (two - one) == pytest.approx(expected, rel=0.01)
