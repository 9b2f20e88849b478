"""What the GPUs of one replica pay where they talk over the network between nodes."""

from dryserve.catalog.devices import Gpu
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.link import EFFICIENCY, TIMED_BYTES, Link

HOP_S = 10e-6  # Assumed: from a GPU to one in another node.


def card_gb_per_s(gpu: Gpu, layout: Layout) -> float:
    """A GPU's network card is no faster than its PCIe slot."""
    gb_per_s = layout.network.gbit_per_s / 8
    return min(gb_per_s, gpu.link_gb_per_s) if gpu.link == "pcie" else gb_per_s


def network_bytes_per_s(gpu: Gpu, layout: Layout) -> float:
    """Of one GPU in a collective."""
    return EFFICIENCY * 1e9 * card_gb_per_s(gpu, layout)


def across_nodes(in_node: Link, gpu: Gpu, layout: Layout) -> Link:
    """`in_node` joins those of a stage's GPUs that share a node.

    An all-reduce runs within each node, and between the nodes as a ring in which each GPU's own
    link carries its share. A stage's GPUs also share out what they hand to the next.
    """
    per_node, bytes_per_s = layout.network.gpus_per_node, network_bytes_per_s(gpu, layout)
    links, nodes = min(layout.tp, per_node), -(-layout.tp // per_node)
    timed_s = in_node.timed_s
    if nodes > 1:
        timed_s = [
            own_s + 2 * (nodes - 1) * (HOP_S + size / nodes / links / bytes_per_s)
            for own_s, size in zip(timed_s or [0.0] * len(TIMED_BYTES), TIMED_BYTES, strict=True)
        ]
    crossing = min(1.0, (layout.nodes - 1) / max(1, layout.pp - 1))  # Of the hand-overs.
    return Link(timed_s, 1 / (1 / in_node.send_bytes_per_s + crossing / layout.tp / bytes_per_s))
