"""The energy of each DRAM command: in the banks, on the pins and in the controller."""

from dryserve.catalog.pim_design import VALUE_BYTES, Design


class Events:
    """In picojoules, for one command to one channel. Milliwatts times nanoseconds give those."""

    def __init__(self, design: Design) -> None:
        memory, timing, power = design.memory, design.timing, design.power
        data_command = power.command_pj + power.transaction_pj
        pins = power.pin_pj_per_bit * 8 * VALUE_BYTES * memory.burst_values
        open_bank = power.activate_mw * power.activate_ns
        multiply = power.mac_mw * timing.t_ccd * timing.cycle_ns
        read, write = power.read_mw * power.burst_ns, power.write_mw * power.burst_ns

        # Opening a row includes the command that closes it.
        self.open_one = open_bank + 2 * power.command_pj
        self.open_all = memory.banks * open_bank + 2 * power.command_pj
        self.mode = power.command_pj
        self.mac = memory.banks * multiply + data_command
        self.multiply = memory.bank_groups * multiply + data_command
        self.activation = memory.banks * read + data_command
        self.fill_buffer = pins + data_command
        self.write_all = memory.banks * write + pins + data_command
        # Reads and writes come in pairs.
        self.copy = (read + write) / 2 + data_command
        self.transfer = self.copy + pins
