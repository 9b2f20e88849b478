"""Spot interruptions, and what a search does about them."""

import pytest
from scipy.stats import binom

from dryserve.cluster.spot import most_down

from cluster.parts import at
from support import detailed, refusal, simulate

COLD = {"provision_s": 10, "weights_gb_per_s": 1e6}
ENDS = [at(0, "a", output_tokens=2), at(20_000, "b", output_tokens=2)]


def test_interruptions_come_at_their_rate_and_each_costs_a_cold_start():
    result = simulate(ENDS, replicas=3, spot={"interruptions_per_hour": 40}, cold_start=COLD)
    pool = result.pools["default"]
    # A replica lasts 90 s and restarts for 10. Three sigmas are 11%.
    assert pool.interruptions == pytest.approx(3 * 20_000 / 100, rel=0.11)
    assert len(result.replicas) == 3 + pool.interruptions
    assert pool.mean_replicas == pytest.approx(3)
    for replica in list(result.replicas.values())[3:-3]:
        assert replica.ready_s - replica.start_s == pytest.approx(10, abs=0.001)
    assert not any("spot" in warning for warning in result.warnings)


def test_the_times_follow_the_seed_and_not_the_traffic():
    def ends_s(workload, seed):
        result = simulate(workload, seed=seed, replicas=2, spot={"interruptions_per_hour": 1})
        return [replica.end_s for replica in result.replicas.values()][:2]

    assert ends_s(ENDS, 0) == ends_s([*ENDS, at(0, "c", 5)], 0) != ends_s(ENDS, 1)


def interrupted(notice_s, retries=0):
    """One replica, with a request of about 6 s that arrives a second before its notice."""
    keys = {"spot": {"interruptions_per_hour": 1, "notice_s": notice_s}, "cold_start": COLD}
    notice_at_s = simulate(ENDS, **keys).replicas["default-0"].end_s
    long = at(notice_at_s - 1, "long", output_tokens=1000)
    workload = [ENDS[0], long, at(notice_at_s + 0.5, "late", output_tokens=2)]
    return notice_at_s, detailed(workload, gateway={"retries": retries}, **keys)


def test_within_its_notice_a_replica_drains_and_takes_nothing_new():
    _, run = interrupted(30)
    _, long, late = run.requests
    assert (long.completed, long.replica, late.replica) == (True, 0, 1)
    assert run.result.replicas["default-0"].end_s == pytest.approx(long.end_us / 1e6)
    assert late.ttft_us / 1e6 == pytest.approx(9.5, abs=0.1)


def test_a_request_that_outlasts_the_notice_is_lost_or_retried():
    notice_at_s, run = interrupted(2)
    assert run.result.failures == {"replica-lost": 1}
    assert run.requests[1].end_us / 1e6 == pytest.approx(notice_at_s + 2)
    assert len(run.result.replicas) == 2
    _, run = interrupted(2, retries=1)
    assert (run.result.requests.completed, run.result.gateway.retries) == (3, 1)
    assert run.requests[1].ttft_us / 1e6 == pytest.approx(11, abs=0.1)


def test_a_run_that_meets_none_says_what_it_missed():
    result = simulate(buy="spot", cold_start={"provision_s": 72, "weights_gb_per_s": 1e6})
    (warning,) = result.warnings
    assert "restarting for 0.0999% of the time" in warning  # 72 s after every 20 hours.
    assert any("0.05 times an hour, with 30 s" in note for note in result.assumptions)
    assert not simulate(spot={"interruptions_per_hour": 0}).warnings


@pytest.mark.parametrize("replicas", [1, 4, 5, 99, 10_000])
@pytest.mark.parametrize("share", [0, 0.00106, 0.1, 0.9])
def test_the_replicas_kept_out_are_a_binomial_quantile(replicas, share):
    assert most_down(replicas, share) == binom.ppf(0.995, replicas, share)


# A replica is down for 1/37 of the time: one of three for 7.9%, and two for 0.22%.
STEADY = {"interruptions_per_hour": 10, "outages": "steady"}


def test_steady_outages_keep_replicas_out_and_pay_for_them():
    workload = {"rate": 20, "requests": 40, "output_tokens": 20}
    result = simulate(workload, replicas=3, spot=STEADY, cold_start=COLD, usd_per_hour=1)
    assert result.e2e_ms == simulate(workload, replicas=2).e2e_ms
    assert result.cost.usd_per_hour == 3
    assert any("1 of 3 spot replicas" in note for note in result.assumptions)
    assert simulate(workload, spot=STEADY, cold_start=COLD).rejections == {"no-replica": 40}


def test_what_cannot_be_simulated_is_refused():
    scaling = {"max_replicas": 2, "queue_length": 1}
    assert "spot.outages: steady is for a fixed" in refusal(spot=STEADY, autoscaling=scaling)
    instant = {"provision_s": 0, "weights_gb_per_s": 1e6}
    message = refusal(ENDS, spot={"interruptions_per_hour": 36_000}, cold_start=instant)
    assert "deployment.spot.interruptions_per_hour takes back over 10,000" in message


@pytest.mark.parametrize(
    ("keys", "gb"),
    [
        # The sizes of the usual GGUF files of Llama 3.1 8B.
        ({"device": "Xeon-6975P-C", "name": "llama.cpp", "weight_dtype": "q4_k_m"}, 4.92),
        ({"device": "Xeon-6975P-C", "name": "llama.cpp", "weight_dtype": "q8_0"}, 8.54),
        ({"model": "bge-large-en"}, 0.335 * 4),  # It is stored in fp32.
    ],
)
def test_a_restart_reads_the_whole_checkpoint(keys, gb):
    run = detailed(buy="spot", cold_start={"provision_s": 0, "weights_gb_per_s": 1}, **keys)
    assert run.pools[0].cold_start_us / 1e6 == pytest.approx(gb, rel=0.005)


def test_keys_of_a_restart_that_have_no_effect_are_named():
    (warning,) = simulate(cold_start=COLD).warnings
    assert warning.startswith("deployment.cold_start has no effect")
    notes = simulate(replicas=3, spot=STEADY | {"notice_s": 5}, cold_start=COLD).assumptions
    assert any("spot.notice_s has no effect" in note for note in notes)


def test_one_replica_after_another_is_not_uneven_routing():
    workload = [at(0, "busy", 20, output_tokens=2), at(50, "quiet", output_tokens=2)]
    result = simulate(workload, slo={"ttft_p99_ms": 1}, losses=[{"at_s": 20}], cold_start=COLD)
    assert (result.slo.met, result.gateway.imbalance > 1.5) == (False, True)
    assert not any("uneven" in warning for warning in result.warnings)


def test_a_steady_pool_with_none_down_says_so():
    """10 s in every 20 hours is 0.014% of the time, which is under 0.5%."""
    result = simulate(ENDS, spot={"outages": "steady"}, cold_start=COLD)
    assert any(note.startswith("No spot replica is interrupted") for note in result.assumptions)
