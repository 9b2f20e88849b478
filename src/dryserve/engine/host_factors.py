"""A calibration's part in the host's work."""

from dryserve.engine.host import HostCosts
from dryserve.scenario.factors import Factors


def scale_host(costs: HostCosts, factors: Factors) -> None:
    costs.step_us *= factors.host
    costs.step_us_per_sequence *= factors.host
    costs.stream_us_per_token *= factors.host
    costs.hand_over_us = max(0, costs.hand_over_us + round(1000 * factors.added_request_ms))


def least_added_ms(costs: HostCosts) -> float:
    return -int(costs.hand_over_us) / 1000
