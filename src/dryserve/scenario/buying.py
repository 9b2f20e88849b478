"""The keys that say how a pool is paid for, and where its excess goes."""

from typing import Annotated, Literal

from msgspec import Meta

from dryserve.scenario.values import Count, NotNegative, Section, Text

Buy = Literal["on-demand", "spot", "owned"]


class Spot(Section, frozen=True, kw_only=True):
    interruptions_per_hour: Annotated[float, Meta(ge=0, le=36_000)] | None = None
    """Of one ready replica. Real rates vary widely by region and week, so give your own. Default:
    0.05, assumed."""
    notice_s: NotNegative | None = None
    """From the notice until the replica is gone. Default: 30, as on GCP."""
    outages: Literal["random", "steady"] | None = None
    """Interruptions are drawn at random, or some replicas are down throughout. Default: `random`,
    but `steady` in `plan` and `capacity`."""


class Owned(Section, frozen=True, kw_only=True):
    """What one [owned](buying.md#owned) replica costs."""

    purchase_usd: NotNegative | None = None
    """With its host. Default: known only for CENT."""
    lifetime_years: Annotated[float, Meta(ge=0.01, le=100)] | None = None
    """Of 8,760 hours. There is no interest, and no resale. Default: 3."""
    usd_per_kwh: Annotated[float, Meta(ge=0, le=100)] | None = None
    """The price of electricity. Default: 0.139."""
    other_watts: NotNegative = 0.0
    """What its host draws while it is on."""
    pue: Annotated[float, Meta(ge=1, le=10)] = 1.0
    """Multiplies all power, for cooling and distribution."""
    co2_grams_per_kwh: Annotated[float, Meta(ge=0, le=10_000)] | None = None
    """Of the electricity. Manufacture is not counted. Default: 475."""


class Overflow(Section, frozen=True, kw_only=True):
    """The limits are those of one replica."""

    pool: Text
    """Where the excess goes. That may overflow in turn, but not in a circle."""
    in_flight: Count | None = None
    """A replica with this many requests has no room. Lower it to hold a TPOT target. Default:
    `max_num_seqs`, or 80% of the KV cache if that can fill first."""
    wait_ms: NotNegative | None = None
    """Nor has one whose unanswered prompts would take longer than this, at its full prefill rate.
    Default: half of the lowest TTFT or E2E limit, or 1,000; none with `in_flight`, or on CENT,
    whose prompts do not wait for each other."""
