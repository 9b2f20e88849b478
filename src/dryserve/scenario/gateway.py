"""The keys of the gateway."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from dryserve.scenario.mechanisms import (
    Disaggregation,
)
from dryserve.scenario.values import (
    Bytes,
    Count,
    NotNegative,
    Positive,
    Priority,
    Section,
    Text,
)

Policy = Any  # A name, a section of `name` and settings, or a callable: see policies.py.


class Band(Section, frozen=True, kw_only=True):
    """The queue of one priority. An unset key is that of the next more general band."""

    priority: Priority | Literal["sheddable", "any"]
    """The requests that it is for."""
    max_requests: Count | None = None
    """The most that may wait in it. Default: 5,000."""
    max_bytes: Bytes | None = None
    """The same in bytes. Default: 1 GB."""
    fairness: Literal["global-strict", "round-robin"] | None = None
    """Its own `fairness`."""
    ordering: Policy = None
    """Its own `ordering`."""


class FlowControl(Section, frozen=True, kw_only=True):
    """llm-d's [queue at the gateway](gateway.md#flow-control)."""

    fairness: Literal["global-strict", "round-robin"] = "global-strict"
    """`global-strict` takes the best request of any flow, and `round-robin` the flows in turn."""
    ordering: Policy = "fcfs"
    """By arrival; by the TTL's end, or the client's time-out if sooner (`edf`); or by arrival plus
    TTFT target (`slo-deadline`)."""
    max_requests: Count | None = None
    """In all bands together. A newcomer that does not fit is rejected."""
    max_bytes: Bytes | None = None
    """The same, at four bytes a token."""
    ttl_s: NotNegative = 60.0
    """The longest wait. 0 is no limit."""
    no_replica_ttl_s: NotNegative | None = None
    """The same while no replica is ready. Each change starts a new wait, within the longer of the
    two. Default: `ttl_s`."""
    ceiling: Positive = 1.0
    """The saturation at which a band is held back."""
    lowest_ceiling: NotNegative | None = None
    """Spreads the bands' ceilings down to this."""
    holdback_by: Literal["rank", "value"] = "rank"
    """Whether they are spread by the rank or the value of the priorities named or seen, and 0."""
    bands: list[Band] = []
    """Settings for single priorities."""


class Gateway(Section, frozen=True, kw_only=True):
    """[Routing, admission and flow control](gateway.md). A policy is a name, or a section with its
    `name` and its [settings](scenario.md#settings-of-policies)."""

    routing: Policy = None
    """Which replica gets a request. `least-loaded` is the one with the fewest in flight. Default:
    `llm-d`."""
    scorers: dict[Any, Any] | None = None
    """Of [`llm-d` routing](gateway.md#llm-d-routing): each name to its weight, or to a section of
    `weight` and settings. It replaces the default. Default: `prefix-cache-scorer` 3, `queue-scorer`
    2 and `kv-cache-utilization-scorer` 2."""
    filters: list[Policy] | None = None
    """They narrow the replicas before those are scored."""
    picker: Policy = None
    """How the scores choose a replica. Ties for the highest are broken at random. Default:
    `max-score-picker`."""
    prefix_index: Policy = None
    """How the gateway [knows what is cached](gateway.md#prefix-index). Default: `approximate`."""
    admission: Policy = None
    """Which requests are [rejected](gateway.md#admission). Default: `always`."""
    saturation: Policy = None
    """The detector that `saturation` admission and flow control read. Default:
    `utilization-detector`."""
    flow_control: bool | FlowControl | None = None
    """Holds requests at the gateway while the pool is saturated. Default: false."""
    epp_config: Text | None = None
    """The file of [your EndpointPickerConfig](gateway.md#your-own-endpointpickerconfig)."""
    scrape_interval_ms: Annotated[float, Meta(ge=1, le=3_600_000)] = 50.0
    """How often each replica's metrics are read."""
    retries: Annotated[int, Meta(ge=0, le=100)] = 0
    """Of a request whose [replica is lost](cluster.md#losing-a-replica)."""
    disaggregation: Disaggregation | None = None
    """When a request goes to a [prefill pool](disaggregation.md)."""
