"""How a model is spread over the GPUs of a node."""

from msgspec import Struct


class Layout(Struct, frozen=True):
    tp: int = 1
    pp: int = 1
    ep: int = 1  # Whole experts are dealt out to this many groups of a stage's `tp` GPUs.

    @property
    def gpus(self) -> int:
        return self.tp * self.pp
