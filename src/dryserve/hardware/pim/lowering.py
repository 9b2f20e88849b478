"""One token's way through one block, and through the embeddings, as DRAM instructions."""

from msgspec import Struct

from dryserve.catalog.model import Model
from dryserve.hardware.pim.instructions import Instructions
from dryserve.hardware.pim.placement import Placement, parts
from dryserve.hardware.pim.work import Work

_GATED = 3  # Matrices of an MLP.


class Block(Struct, frozen=True, kw_only=True):
    matrices: Work  # All devices of a group run these. The rest is the first one's.
    vectors: Work
    # Attention, for each so many tokens of context.
    per_key_round: Work  # As many as there are banks, which take the keys in turn.
    per_row: Work
    per_burst: Work


def lower_block(model: Model, run: Instructions, placement: Placement) -> Block:
    # Values lie transposed: a head in one channel, a few dimensions in each bank, tokens along
    # the row. Heads that share a cache each make their own pass over it.
    turns = parts(model.kv_heads, placement.channels)
    passes = turns * parts(model.heads, model.kv_heads)
    dimensions = parts(model.head_dim, run.memory.banks)
    weigh_row = passes * dimensions * (run.batch + run.mac_row + run.accumulator)
    weigh_burst = passes * (run.fill_buffer + dimensions * run.mac)

    # Softmax scales and normalises in DRAM. Each product takes two writes and a read.
    trips = 2 * 3 * run.side_by_side * model.heads
    products = 2 * parts(model.heads, run.bank_groups)

    write_key = run.side_by_side * model.kv_heads * run.bursts(model.head_dim) * run.transfer
    write_value = dimensions * Work(
        turns * run.write_all.cycles, model.kv_heads * run.write_all.picojoules
    )
    return Block(
        matrices=_matrices(model, run),
        vectors=2 * _norm(model, run)
        + _rope(model, run)
        + _gating(model, run)
        + write_key
        + write_value,
        per_key_round=_scores(model, run),
        per_row=weigh_row + trips * run.open_bank + products * run.multiply_row,
        per_burst=weigh_burst + trips * run.transfer + products * run.multiply,
    )


def lower_embeddings(model: Model, run: Instructions) -> tuple[Work, Work]:
    """Both tables' matrices, and the last norm. The input table is multiplied by a one-hot."""
    hidden, vocab = model.hidden, model.vocab
    norm = _normalise(hidden, run) + 2 * run.move(hidden, run.bank_groups)
    return run.gemv(vocab, hidden) + run.gemv(hidden, vocab), norm


def _matrices(model: Model, run: Instructions) -> Work:
    hidden, width = model.hidden, model.mlp_width
    queries, keys = model.heads * model.head_dim, model.kv_heads * model.head_dim
    attention = run.gemv(hidden, queries) + 2 * run.gemv(hidden, keys) + run.gemv(queries, hidden)
    mlp = run.gemv(hidden, width, activated=True) + run.gemv(width, hidden)
    return attention + mlp + (model.mlp_matrices == _GATED) * run.gemv(hidden, width)


def _scores(model: Model, run: Instructions) -> Work:
    """Of one key in every bank. A row holds whole heads, each with its own preset and read."""
    bursts = run.bursts(model.head_dim)
    rows = parts(model.kv_heads, run.bursts(run.memory.row_values) // bursts)
    head = bursts * (run.fill_buffer + run.mac) + run.change_modes + run.accumulator
    return rows * run.open_row + model.heads * head


def _normalise(hidden: int, run: Instructions) -> Work:
    """RMSNorm's arithmetic: by the root, and then by the weights."""
    bursts = run.bursts(hidden, run.bank_groups)
    squares = run.sum_of_squares(run.bursts(hidden, run.bank_pairs))
    return squares + 2 * run.product(bursts) + run.copy(bursts)


def _norm(model: Model, run: Instructions) -> Work:
    hidden = model.hidden
    moves = 2 * run.move(hidden, run.bank_pairs) + 3 * run.move(hidden, run.bank_groups)
    return _normalise(hidden, run) + moves


def _rope(model: Model, run: Instructions) -> Work:
    work = Work()
    for heads in (model.heads, model.kv_heads):
        values = heads * model.head_dim
        work += 2 * run.move(2 * values, run.bank_groups) + run.product(run.bursts(values))
    return work


def _gating(model: Model, run: Instructions) -> Work:
    """SiLU is a value times its sigmoid. A gate is one more operand, and one more product."""
    move = run.move(model.mlp_width, run.bank_groups)
    bursts = run.bursts(model.mlp_width, run.bank_groups)
    gate = move + run.copy(bursts) + run.product(bursts)
    return 3 * move + run.product(bursts) + (model.mlp_matrices == _GATED) * gate
