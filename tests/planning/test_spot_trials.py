"""A search does not leave spot interruptions to chance."""

import pytest

from dryserve.planning.trial import Draw, run_trial

from support import scenario

SCALING = {"max_replicas": 3, "queue_length": 1}


@pytest.mark.parametrize(
    ("spot", "scaling", "never_ready"),
    [({}, None, 1), ({"outages": "random"}, None, 0), ({}, SCALING, 0)],
)
def test_a_trial_keeps_out_the_replicas_that_it_cannot_count_on(spot, scaling, never_ready):
    # Each is down for 2% of the time: one of three for 6%, and two for 0.1%.
    keys = {"spot": {"interruptions_per_hour": 1, **spot}, "autoscaling": scaling}
    given = scenario({"rate": 5, "requests": 20, "output_tokens": 2}, replicas=3, **keys)
    replicas = run_trial(given, False, ({}, Draw())).result.replicas.values()
    assert sum(replica.ready_s is None for replica in replicas) == never_ready
