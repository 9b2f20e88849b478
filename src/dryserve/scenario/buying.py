"""The keys that say how a pool is paid for, and where its excess goes."""

from typing import Literal

from dryserve.scenario.values import Section

Buy = Literal["on-demand", "spot", "owned"]


class Spot(Section, frozen=True, kw_only=True):
    pass


class Owned(Section, frozen=True, kw_only=True):
    pass


class Overflow(Section, frozen=True, kw_only=True):
    pass
