"""The keys that say how a pool is paid for, and where its excess goes."""

from typing import Annotated, Literal

from msgspec import Meta

from dryserve.scenario.values import Count, NotNegative, Section, Text

Buy = Literal["on-demand", "spot", "owned"]


class Spot(Section, frozen=True, kw_only=True):
    interruptions_per_hour: Annotated[float, Meta(ge=0, le=36_000)] | None = None  # Of a replica.
    notice_s: NotNegative | None = None
    outages: Literal["random", "steady"] | None = None


class Owned(Section, frozen=True, kw_only=True):
    """Of one replica."""

    purchase_usd: NotNegative | None = None
    lifetime_years: Annotated[float, Meta(ge=0.01, le=100)] | None = None
    usd_per_kwh: Annotated[float, Meta(ge=0, le=100)] | None = None
    other_watts: NotNegative = 0.0
    pue: Annotated[float, Meta(ge=1, le=10)] = 1.0
    co2_grams_per_kwh: Annotated[float, Meta(ge=0, le=10_000)] | None = None


class Overflow(Section, frozen=True, kw_only=True):
    """The limits are those of one replica."""

    pool: Text
    in_flight: Count | None = None
    wait_ms: NotNegative | None = None
