"""The keys of `deployment.pim`."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from dryserve.scenario.values import Section

Mapping = Literal["block_pipeline", "device_group"]
Devices = Annotated[int, Meta(ge=1, le=4096)]


class PimSystem(Section, frozen=True, kw_only=True):
    """The [CENT](cent.md#a-system) devices behind one switch, which make one replica. The sections
    from `memory` on [change the catalogue's design](cent.md#changing-the-design)."""

    devices: Devices | None = None
    """Each has 32 channels and 16 GiB. The switch takes 64. Default: as many of 32 as the mapping
    can use, or more if the model needs them."""
    mapping: Mapping | None = None
    """How the model is placed on them. Default: `block_pipeline`, or `device_group` if `tp` is
    above 1."""
    quirks: bool = False
    """Counts energy and capacity [as the authors' simulator does](cent.md#quirks)."""
    # catalog/pim_design.py lists and checks the keys of these.
    memory: dict[str, Any] = {}
    """Channels, banks and rows."""
    timing: dict[str, Any] = {}
    """DRAM timings."""
    near_memory: dict[str, Any] = {}
    """The units and cores beside the memory."""
    cxl: dict[str, Any] = {}
    """The switch and its links."""
    host: dict[str, Any] = {}
    """The host's time for a token."""
    power: dict[str, Any] = {}
    """What each part draws."""
    cost: dict[str, Any] = {}
    """What the price is worked out from."""
