"""Ways to buy, and what the bill is spent on."""

import pytest

import dryserve
from dryserve.cluster.pool import Pool
from dryserve.hardware.gpu.constants import constants
from dryserve.scenario.load import load

from cluster.parts import at
from support import LLAMA_70B, detailed, refusal, scenario, simulate

IDLE_W = 70  # An H100's.
FAR_APART = [at(0, "a", output_tokens=2), at(3600, "b", output_tokens=2)]
DOLLAR_AN_HOUR = {"purchase_usd": 26_280}  # Three years have that many hours.


def pool(**keys):
    return Pool(load(scenario(**keys)), 0, constants())


def test_the_cent_papers_four_a100s_cost_what_it_says():
    keys = {"model": LLAMA_70B, "device": "A100-SXM-80GB", "tp": 4}
    owned = {"purchase_usd": 42_128, "other_watts": 1107 - 4 * 65}
    assert pool(owned=owned, **keys).usd_per_hour == pytest.approx(1.76, abs=0.005)
    cost = simulate(FAR_APART, owned=owned, **keys).cost
    assert cost.usd_per_hour == pytest.approx(1.76, abs=0.005)


def test_electricity_and_carbon_follow_the_simulated_energy():
    owned = {"purchase_usd": 87_600, "lifetime_years": 5, "usd_per_kwh": 0.5, "pue": 1.5}
    owned |= {"other_watts": 100, "co2_grams_per_kwh": 200}
    result = simulate({"concurrency": 16, "requests": 32}, replicas=2, owned=owned)
    assert result.energy.mean_watts > 4 * IDLE_W
    kw = (result.energy.mean_watts + 2 * 100) * 1.5 / 1000
    assert result.cost.usd_per_hour == pytest.approx(2 * 2 + kw * 0.5)
    assert result.carbon.mean_kw == pytest.approx(kw)
    grams = 200 * kw * result.duration_s / 3600
    assert result.carbon.co2_grams_per_million_output_tokens == pytest.approx(
        grams / result.tokens.output * 1e6
    )
    assert not any("owned" in note.lower() for note in result.assumptions)


def test_defaults_are_named_and_a_rented_pool_has_no_carbon():
    notes = " ".join(simulate(owned=DOLLAR_AN_HOUR).assumptions)
    assert all(text in notes for text in ("3 years", "$0.139", "475 g", "no host or cooling"))
    assert "lowest on-demand" not in notes
    assert simulate().carbon is None


def test_owned_replicas_are_paid_for_when_scaled_down_but_draw_nothing():
    scaling = {"max_replicas": 3, "queue_length": 5}
    result = simulate(FAR_APART, owned=DOLLAR_AN_HOUR | {"usd_per_kwh": 1}, autoscaling=scaling)
    assert result.pools["default"].peak_replicas == 1
    assert result.cost.usd_per_hour == pytest.approx(3 + IDLE_W / 1000, abs=1e-4)
    assert result.utilisation.busy == pytest.approx(result.replicas["default-0"].busy / 3)


def test_a_lost_owned_replica_is_still_paid_for():
    losses = [{"at_s": 1, "replaced": False}]
    owned = DOLLAR_AN_HOUR | {"usd_per_kwh": 0}
    assert simulate(FAR_APART, replicas=2, losses=losses, owned=owned).cost.usd_per_hour == 2


def test_an_hourly_price_is_the_whole_bill_of_owned_hardware():
    result = simulate(buy="owned", usd_per_hour=0.73)
    assert result.cost.usd_per_hour == 0.73
    assert result.carbon.co2_grams_per_hour == pytest.approx(0.475 * result.energy.mean_watts)


def test_spot_takes_the_lowest_spot_price_and_never_another():
    rental = pool(buy="spot", tp=2).rental
    assert (rental.usd_per_hour, rental.provider) == (2 * 1.25, "nebius")
    at_gcp = dryserve.simulate(scenario(spot={}, device="L4") | {"prices": {"provider": "gcp"}})
    assert at_gcp.cost.usd_per_hour == pytest.approx(0.3973)
    unlisted = simulate(buy="spot", device="A10G")
    assert unlisted.cost.usd_per_hour is unlisted.cost.idle_share is None
    assert any("no spot price for A10G" in warning for warning in unlisted.warnings)
    assert simulate(buy="spot", device="A10G", usd_per_hour=0.4).cost.usd_per_hour == 0.4


def test_a_cpu_with_no_spot_price_is_named_by_its_instance():
    result = simulate(buy="spot", device="Xeon-6975P-C", cpu={"instance": "c8i.8xlarge"})
    (warning,) = (text for text in result.warnings if "no spot price" in text)
    assert "no spot price for c8i.8xlarge" in warning
    assert warning.endswith("or buy on-demand.")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"buy": "owned"}, "deployment.owned.purchase_usd is missing"),
        ({"buy": "on-demand", "spot": {}}, "deployment.spot and deployment.buy: on-demand"),
        ({"buy": "spot", "owned": DOLLAR_AN_HOUR}, "deployment.owned and deployment.buy: spot"),
        ({"spot": {}, "owned": DOLLAR_AN_HOUR}, "deployment.spot and deployment.owned conflict"),
        ({"usd_per_hour": 1, "owned": DOLLAR_AN_HOUR}, "deployment.owned.purchase_usd conflict"),
        ({"owned": {"pue": 0.9}}, "deployment.owned.pue is 0.9; it must be a number, at least 1"),
        ({"buy": "reserved"}, "deployment.buy is"),
    ],
)
def test_bad_ways_to_buy_are_refused(keys, message):
    assert message in refusal(**keys)


def test_busy_is_the_time_with_a_request_and_the_rest_of_the_bill_is_idle():
    run = detailed([at(0, "a", output_tokens=300), at(8, "b", output_tokens=300)])
    served_s = sum(request.e2e_us for request in run.requests) / 1e6
    result = run.result
    assert result.utilisation.busy == pytest.approx(served_s / result.duration_s, rel=0.01)
    assert result.cost.idle_share == pytest.approx(1 - result.utilisation.busy)


def test_a_cold_start_is_paid_for_and_idle():
    scaling = {"min_replicas": 0, "max_replicas": 1, "queue_length": 5}
    cold = {"provision_s": 18, "weights_gb_per_s": 1e6}
    result = simulate(at(0, output_tokens=300), replicas=0, autoscaling=scaling, cold_start=cold)
    assert result.replicas["default-0"].busy > 0.99
    assert result.cost.idle_share == pytest.approx(18 / result.duration_s, rel=0.01)


@pytest.mark.parametrize(("clients", "least", "most"), [(1, 0.05, 0.08), (16, 0.9, 1)])
def test_capacity_is_the_share_of_the_slots_where_a_step_costs_the_same(clients, least, most):
    workload = {"concurrency": clients, "requests": 2 * clients, "input_tokens": 8}
    use = simulate(workload, max_num_seqs=16).utilisation
    assert use.busy > 0.99
    assert least < use.capacity <= most


def test_the_idle_share_weighs_pools_by_price_and_utilisation_does_not():
    keys = scenario({"concurrency": 1, "requests": 2, "pool": "used"})
    used = {"name": "used", "device": "H100-SXM", "usd_per_hour": 1}
    spare = used | {"name": "spare", "usd_per_hour": 3}
    result = dryserve.simulate(keys | {"deployment": [used, spare]})
    assert result.utilisation.busy == pytest.approx(0.5, abs=0.01)
    assert result.cost.idle_share == pytest.approx(0.75, abs=0.01)
    assert result.pools["spare"].idle_share == 1


def test_idle_electricity_is_part_of_the_idle_share():
    workload = [at(0, "a", output_tokens=300), at(8, "b", output_tokens=300)]
    result = simulate(workload, owned={"purchase_usd": 0})
    idle_watts = IDLE_W * (1 - result.utilisation.busy)
    assert result.cost.idle_share == pytest.approx(idle_watts / result.energy.mean_watts)


def test_one_query_keeps_cent_busy_and_uses_one_of_its_slots():
    result = simulate({"concurrency": 1, "requests": 1, "input_tokens": 8}, device="CENT")
    assert result.utilisation.busy == pytest.approx(1, abs=1e-5)  # A microsecond in 0.34 s.
    assert result.utilisation.capacity == pytest.approx(1 / result.engine.max_num_seqs, rel=0.05)
    assert simulate(at(0, input_tokens=8), device="CENT", usd_per_hour=2).cost.usd_per_hour == 2
