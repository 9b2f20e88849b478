"""What an architect's changes do, against hand arithmetic."""

import pytest
from msgspec.structs import replace

from dryserve.catalog.pim_design import design_of
from dryserve.catalog.pims import pims
from dryserve.hardware.pim.cost import controller_usd, die_usd, engineering_usd
from dryserve.hardware.pim.instructions import Instructions
from dryserve.hardware.pim.system import System
from dryserve.scenario.pim import PimSystem

from pim.parts import GIB, at_once, refused, served, started, system
from support import ROOT

CENT = pims()[0]


def instructions(**sections):
    """Llama 2 7B on 8 devices: 8 channels a block, so 128 banks."""
    server, _ = started(pim={"devices": 8, **sections})
    return Instructions(server.design, server.placement)


def test_a_matrix_takes_what_its_rows_and_batches_add_up_to():
    # 32 outputs a bank in one batch, 4 slices of 64 bursts. A row is 98, a preset and read 5.
    assert instructions().gemv(4096, 4096).cycles == 512 + 4 * 55 + 32 * (4 * 103 + 512)


@pytest.mark.parametrize(
    ("sections", "cycles"),
    [
        ({"timing": {"t_rp": 42}}, 512 + 4 * 55 + 32 * (4 * 113 + 512)),
        ({"timing": {"t_mod": 16}}, 512 + 4 * 23 + 32 * (4 * 103 + 512)),
        ({"timing": {"t_ccd": 4}}, 1024 + 4 * 57 + 32 * (4 * (96 + 7) + 1024)),
        ({"memory": {"channels": 64}}, 512 + 4 * 55 + 16 * (4 * 103 + 512)),
        ({"memory": {"bank_groups": 8}}, 512 + 4 * 55 + 16 * (4 * 103 + 512)),
        ({"memory": {"row_values": 2048}}, 512 + 2 * 55 + 32 * (2 * 103 + 512)),
        ({"memory": {"burst_values": 32}}, 256 + 4 * 55 + 32 * (4 * 103 + 256)),
        ({"memory": {"accumulators": 8}}, 512 + 16 * 55 + 32 * (4 * 103 + 512)),
    ],
)
def test_derived_costs_follow_the_parameters(sections, cycles):
    assert instructions(**sections).gemv(4096, 4096).cycles == cycles


def test_a_block_is_the_sum_of_its_steps():
    matrices, norms, rope, append, gating = 371_633, 12_764, 9404, 4256, 12_640
    scores, softmax, context = 3616, 6364, 5632
    cycles = matrices + norms + rope + append + gating + scores + softmax + context
    assert system(pim={"devices": 8}).dram_s.at(128) == pytest.approx(cycles * 0.5e-9)


def test_every_parameter_moves_a_figure():
    def figures(pim):
        server, _ = started(pim={"devices": 8, **pim})
        ours = server.system()
        capacity = server.settings.capacity_tokens
        return ours.token_s.at(999), ours.joules_per_token(999), server.purchase_usd, capacity

    usual, halved = figures({}), ("flit_values", "closed_standby_mw")
    inert = [
        name
        for section, values in CENT.design.items()
        for name, value in values.items()
        if figures({section: {name: value / 2 if name in halved else value * 2}}) == usual
    ]
    assert inert == ["max_devices"]  # A limit.


def test_costs_are_the_papers():
    design = design_of(CENT)
    assert die_usd(design) == pytest.approx(2.689244, rel=1e-5)
    assert engineering_usd(design.cost) == pytest.approx(24_376_611)
    assert controller_usd(design) == pytest.approx(2.689244 + 1.098424 + 8.125537, rel=1e-5)
    assert started("70b", pim={"devices": 32})[0].purchase_usd == pytest.approx(14_873, abs=1)


@pytest.mark.parametrize(
    ("size", "keys", "tokens"),
    [
        # A block's channels less its weights, over the keys and values of one token.
        ("70b", {"pim": {"devices": 32}}, (5 * GIB - 1_711_276_032) // 4096),
        ("7b", {"pim": {"devices": 8}}, (4 * GIB - 404_750_336) // 16384),
        # 16 blocks on the first device, with a quarter of the weights and keys, and all values.
        ("7b", {"pim": {"devices": 8}, "tp": 4}, (GIB - 404_750_336 // 4) // (8192 + 2048)),
    ],
)
def test_kv_capacity(size, keys, tokens):
    assert served(size, at_once(1, 2, 2), **keys).kv.capacity_tokens == tokens


def test_other_shapes_are_lowered_by_their_own_sizes():
    server, _ = started(pim={"devices": 8})

    def block_cycles(context, **shape):
        model = replace(server.model, **shape)
        return 2e9 * System(model, server.design, server.placement, False).dram_s.at(context)

    # No gate: one matrix of 86 outputs a bank, a move, a copy and a product of 22 bursts fewer.
    gate = 512 + 4 * 3 * 55 + 86 * (4 * 103 + 512) + 4 * 32 * 22 + 4 * (187 + 88) + 94 + 44
    assert block_cycles(1) - block_cycles(1, mlp_matrices=2) == pytest.approx(gate)
    # One more round of keys and one more burst of context, with 2 KV heads of 64: one row of keys,
    # and 16 passes over 4 dimensions a bank.
    scores, values, softmax = 88 + 32 * (8 + 70 + 8), 16 * (2 + 4 * 2), 6 * 4 * 32 + 2 * 2
    narrow = {"head_dim": 64, "kv_heads": 2}
    more = block_cycles(129, **narrow) - block_cycles(128, **narrow)
    assert more == pytest.approx(scores + values + softmax)


def test_a_changed_design_is_named_among_the_assumptions():
    changed = {"timing": {"t_rp": 30, "t_wr": 33, "t_bl": None}}
    notes = served(workload=at_once(1, 2, 2), pim=changed).assumptions
    assert any("design is changed in timing.t_rp. " in note for note in notes)


@pytest.mark.parametrize(
    ("pim", "words"),
    [
        ({"timing": {"trp": 3}}, "deployment.pim.timing.trp is not a key. Did you mean t_rp?"),
        ({"timing": {"t_ras": 54}}, "timing.t_ras is not modelled: a row is taken to close"),
        ({"host": {"x": 3}}, "The keys there are sampling_us."),
        ({"timing": 3}, "deployment.pim.timing is 3"),
        ({"memory": {"channels": 0}}, "memory.channels is 0; it must be a whole number, at least"),
        ({"memory": {"channels": 1.5}}, "memory.channels is 1.5"),
        ({"power": {"read_mw": float("nan")}}, "power.read_mw is nan"),
        ({"memory": {"row_values": 1000}}, "must be a multiple of burst_values (16)"),
        ({"memory": {"row_values": 64}}, "a row must hold a whole head"),
        ({"cxl": {"flit_values": 129}}, "do not fit in flit_bytes"),
        ({"power": {"open_standby_mw": 1}}, "is below closed_standby_mw"),
        ({"cost": {"logic_mm2": 50_000}}, "too large for a wafer_mm of 300"),
        ({"devices": 8, "cxl": {"switch_lanes": 4}}, "takes 4 (deployment.pim.cxl.switch_lanes)"),
        ({"devices": 1, "memory": {"channels": 8}}, "32 blocks each need a channel"),
    ],
)
def test_bad_parameters_are_refused(pim, words):
    assert words in refused(pim=pim)


def test_every_key_is_documented():
    page = (ROOT / "docs" / "cent.md").read_text()
    keys = [*PimSystem.__struct_fields__, *(key for keys in CENT.design.values() for key in keys)]
    assert [key for key in keys if f"`{key}`" not in page] == []
