"""The keys of `deployment.pim`."""

from typing import Annotated, Literal

from msgspec import Meta

from dryserve.scenario.values import Section


class PimSystem(Section, frozen=True, kw_only=True):
    """The devices behind one switch, which make one replica."""

    devices: Annotated[int, Meta(ge=1, le=4096)] | None = None
    mapping: Literal["block_pipeline", "device_group"] | None = None
