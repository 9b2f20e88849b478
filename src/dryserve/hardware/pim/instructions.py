"""What a block's channels can be told to do, priced from the DRAM's timings."""

from dryserve.catalog.pim_design import Design
from dryserve.hardware.pim.events import Events
from dryserve.hardware.pim.placement import Placement, parts
from dryserve.hardware.pim.work import Work

# Observed in the authors' simulator, in loops of one instruction.
_READ_STALL_CYCLES = 1  # A read holds up the dispatcher.
_ACTIVATION_CYCLES = 4


class Instructions:
    """A channel mask makes all of a device's channels run one instruction at no extra time."""

    def __init__(self, design: Design, placement: Placement) -> None:
        self.memory = memory = design.memory
        self.side_by_side = placement.side_by_side
        self.matrix_banks = memory.banks * placement.channels * placement.tp
        # On the first device, the places where two banks can be multiplied.
        self.bank_groups = memory.bank_groups * placement.channels
        self.bank_pairs = memory.banks // 2 * placement.channels

        t, event = design.timing, Events(design)
        at_work = placement.side_by_side * placement.channels

        def everywhere(cycles: float, picojoules: float) -> Work:
            return Work(max(0.0, cycles), at_work * picojoules)

        # For each burst.
        self.fill_buffer = everywhere(t.t_ccd, event.fill_buffer)
        self.mac = everywhere(t.t_ccd, event.mac)
        self.multiply = everywhere(t.t_ccd, event.multiply)
        self.copy_burst = everywhere(2 * t.t_ccd, 2 * event.copy)
        # Between the shared buffer and a bank. The whole device's pass one at a time.
        self.transfer = Work(max(1.0, t.t_ccd / at_work), event.transfer)

        # Presetting an accumulator in every bank, and later reading it.
        self.accumulator = everywhere(t.t_ccd + t.t_bl + _READ_STALL_CYCLES, 2 * event.transfer)
        self.change_modes = everywhere(2 * t.t_mod + _READ_STALL_CYCLES, 2 * event.mode)
        self.open_row = everywhere(t.t_rp + t.t_rcd_mac, event.open_all)
        closing = max(0.0, t.t_rtp - t.t_ccd)
        self.mac_row = self.open_row + Work(closing)
        # Presets, then MACs, then reads. The last row closes while the mode changes.
        self.batch = everywhere(self.change_modes.cycles - closing, 2 * event.mode)
        self.multiply_row = everywhere(
            t.t_rp + t.t_rcd_ewmul + t.t_cwl + t.t_wr - t.t_ccd, event.open_all
        )
        self.copy_rows = everywhere(t.t_copy, 2 * event.open_one)
        self.open_table = everywhere(t.t_open_table, event.open_all)
        self.activation = everywhere(
            2 * t.t_mod + _ACTIVATION_CYCLES, event.activation + event.transfer + 2 * event.mode
        )
        self.open_bank = Work(0.0, event.open_one)  # Hidden behind other banks' transfers.
        # One value into each bank of one channel.
        self.write_all = Work(
            t.t_rcd_write + t.t_cwl + t.t_bl + t.t_wr + t.t_rp, event.open_all + event.write_all
        )

    def bursts(self, values: int, banks: int = 1) -> int:
        """In each of the banks that share them."""
        return parts(parts(values, banks), self.memory.burst_values)

    def gemv(self, inputs: int, outputs: int, activated: bool = False) -> Work:
        """A bank owns whole outputs. Each row-long slice of the input serves all of them."""
        each, bursts = parts(outputs, self.matrix_banks), self.bursts(inputs)
        slices = parts(inputs, self.memory.row_values)
        # The activation's results take half of the accumulators.
        batches = parts(each, self.memory.accumulators // (2 if activated else 1))
        output = slices * (self.mac_row + self.accumulator) + bursts * self.mac
        work = bursts * self.fill_buffer + slices * batches * self.batch + each * output
        return work + each * self.activation + batches * self.open_table if activated else work

    def move(self, values: int, banks: int) -> Work:
        """To or from the shared buffer."""
        used = parts(values, parts(values, banks))
        in_each = self.bursts(values, banks) * self.transfer + self.open_bank
        return self.side_by_side * used * in_each

    def product(self, bursts: int) -> Work:
        """Element by element, in every bank group."""
        return self.multiply_row + bursts * self.multiply

    def copy(self, bursts: int) -> Work:
        """From bank to bank. The groups take turns with the global buffer."""
        return self.memory.bank_groups * (self.copy_rows + bursts * self.copy_burst)

    def sum_of_squares(self, bursts: int) -> Work:
        return self.batch + self.mac_row + self.accumulator + bursts * self.mac
