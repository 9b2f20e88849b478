"""How a model is spread over the GPUs of a node."""

from msgspec import Struct

GPUS_PER_NODE = 8


class Layout(Struct, frozen=True):
    tp: int = 1
    pp: int = 1
    ep: int = 1  # Whole experts are dealt out to this many groups of a stage's `tp` GPUs.

    @property
    def gpus(self) -> int:
        return self.tp * self.pp

    def stage_layers(self, layers: int) -> list[int]:
        """Spare layers go to the stages before the last, which has the head (get_pp_indices)."""
        each, spare = divmod(layers, self.pp)
        return [each + (1 <= self.pp - 1 - stage <= spare) for stage in range(self.pp)]
