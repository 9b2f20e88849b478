"""A dry run of an LLM serving deployment."""

from importlib import import_module
from typing import TYPE_CHECKING

from dryserve.cluster.policies.view import Endpoint, Query
from dryserve.errors import InputError
from dryserve.results.schema import Result
from dryserve.scenario.schema import Scenario
from dryserve.simulation import simulate

__all__ = [
    "Endpoint",
    "InputError",
    "Query",
    "Result",
    "Scenario",
    "capacity",
    "plan",
    "simulate",
    "sweep",
    "tune",
]

if TYPE_CHECKING:
    from dryserve.planning.capacity import capacity
    from dryserve.planning.plan import plan
    from dryserve.planning.sweep import sweep
    from dryserve.planning.tune import tune
else:

    def __getattr__(name: str) -> object:
        """The searches are kept out of start-up."""
        if name in __all__:
            return getattr(import_module(f"dryserve.planning.{name}"), name)
        raise AttributeError(f"module 'dryserve' has no attribute {name!r}")
