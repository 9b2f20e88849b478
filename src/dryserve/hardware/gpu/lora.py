"""The weights of a LoRA adapter, and the time that adapters add to a step."""

from mypy_extensions import i64

from dryserve.catalog.model import Model
from dryserve.hardware.gpu.layers import Cost, Extra
from dryserve.hardware.gpu.rates import Rates
from dryserve.hardware.gpu.roof import roof
from dryserve.hardware.step import BatchShape


def _linears(model: Model, tp: int) -> list[tuple[int, int, int, int]]:
    """Those that an adapter changes, on one GPU: their count, inputs, outputs and fused parts."""
    queries = model.heads * model.head_dim // tp
    keys = model.kv_heads_per_gpu(tp) * model.head_dim
    width, up = model.mlp_width // tp, model.mlp_matrices - 1
    return [
        (model.attention_layers, model.hidden, (1 + model.gated_attention) * queries + 2 * keys, 3),
        (model.attention_layers, queries, model.hidden, 1),
        (model.mlp_layers, model.hidden, up * width, up),
        (model.mlp_layers, width, model.hidden, 1),
    ]


def adapter_bytes(model: Model, rank: int, tp: int = 1) -> int:
    """On one GPU, in 16 bits. Of each pair of matrices, vLLM splits one and copies the other."""
    per_rank = sum([n * (parts * ins + outs) for n, ins, outs, parts in _linears(model, tp)])
    return 2 * rank * per_rank


class Adapting(Extra):
    """Each linear layer gets two more kernels, which shrink to the rank and expand from it.

    They run at the slots' rank, whatever an adapter's own.
    """

    def __init__(self, model: Model, rank: int, tp: int, rates: Rates) -> None:
        super().__init__(0.0)
        linears, wide = _linears(model, tp), rates.head
        size_bytes = adapter_bytes(model, rank, tp)
        self.fixed_s = 2 * sum([linear[0] for linear in linears]) * rates.small_kernel_s
        self.read_s_per_adapter = size_bytes / wide.bytes_per_s
        self.compute_s_per_token = size_bytes / wide.flops_per_s
        # The input is read again, and the output is read and written.
        moved_bytes = 2 * sum([n * (ins + 2 * outs) for n, ins, outs, _ in linears])
        self.move_s_per_token = moved_bytes / wide.bytes_per_s

    def price(self, shape: BatchShape, tokens: i64) -> Cost:
        if not shape.adapters:
            return Cost(0.0, 0.0, 0.0, 0.0, 0.0)
        compute_s = float(shape.adapted_tokens) * self.compute_s_per_token
        read_s = float(shape.adapters) * self.read_s_per_adapter
        move_s = float(shape.adapted_tokens) * self.move_s_per_token
        seconds = self.fixed_s + roof(compute_s, read_s) + move_s
        return Cost(seconds, compute_s, read_s + move_s, 0.0, self.fixed_s)
