"""A dry run of an LLM serving deployment."""

from dryserve.cluster.policies.view import Endpoint, Query
from dryserve.errors import InputError
from dryserve.results.schema import Result
from dryserve.scenario.schema import Scenario
from dryserve.simulation import simulate

__all__ = ["Endpoint", "InputError", "Query", "Result", "Scenario", "simulate"]
