"""The keys of `deployment.pim`."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from dryserve.scenario.values import Section

Mapping = Literal["block_pipeline", "device_group"]
Devices = Annotated[int, Meta(ge=1, le=4096)]


class PimSystem(Section, frozen=True, kw_only=True):
    """The devices behind one switch, which make one replica."""

    devices: Devices | None = None
    mapping: Mapping | None = None
    quirks: bool = False  # Counts energy and capacity as the authors' simulator does.
    # Changes to the catalogue's design. catalog/pim_design.py lists and checks them.
    memory: dict[str, Any] = {}
    timing: dict[str, Any] = {}
    near_memory: dict[str, Any] = {}
    cxl: dict[str, Any] = {}
    host: dict[str, Any] = {}
    power: dict[str, Any] = {}
    cost: dict[str, Any] = {}
