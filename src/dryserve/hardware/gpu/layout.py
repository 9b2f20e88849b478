"""How a model is spread over GPUs, and those over nodes."""

from msgspec import Struct

from dryserve.scenario.mechanisms import Network

GPUS_PER_NODE = Network().gpus_per_node


class Layout(Struct, frozen=True):
    tp: int = 1
    pp: int = 1
    ep: int = 1  # Whole experts are dealt out to this many groups of `expert_gpus`.
    dp: int = 1  # Ranks of `tp` GPUs, each with requests of its own and all but the experts.
    network: Network = Network()

    @property
    def gpus(self) -> int:
        return self.tp * self.pp * self.dp

    @property
    def expert_gpus(self) -> int:
        """Those that share a layer's experts."""
        return self.tp * self.dp

    @property
    def nodes(self) -> int:
        return -(-self.gpus // self.network.gpus_per_node)

    def stage_layers(self, layers: int) -> list[int]:
        """Spare layers go to the stages before the last, which has the head (get_pp_indices)."""
        each, spare = divmod(layers, self.pp)
        return [each + (1 <= self.pp - 1 - stage <= spare) for stage in range(self.pp)]
