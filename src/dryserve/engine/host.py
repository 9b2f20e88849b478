"""The host's share of the time: the API server's front end, and the engine's loop."""

import math
from typing import Final

from mypy_extensions import i64

from dryserve.hardware.gpu.constants import Fitted

# Timed on a server CPU: handling an HTTP request, tokenising, and streaming a token back.
_REQUEST_US: Final = 600.0
_TOKENISE_US_PER_TOKEN: Final = 2.3
STREAM_US_PER_TOKEN: Final = 39.0


def front_end_us(input_tokens: i64) -> i64:
    return i64(_REQUEST_US + _TOKENISE_US_PER_TOKEN * float(input_tokens) + 0.5)


class Host:
    def __init__(self, fitted: Fitted, engine: str, slowdown: float = 1.0) -> None:
        # All else between the client and the scheduler.
        self.hand_over_us: i64 = round(fitted.engines[engine].hand_over_us)
        self.step_us: float = slowdown * fitted.shared.host_step_us
        self.step_us_per_sequence: float = slowdown * fitted.shared.host_us_per_sequence

    def prepare_step_us(self, sequences: i64) -> i64:
        return i64(self.step_us + self.step_us_per_sequence * float(sequences) + 0.5)


def overlapped_us(device_us: float, host_us: float) -> float:
    """A step's period when the two run side by side.

    Their times vary from step to step, so the shorter is never wholly hidden by the longer.
    """
    return math.sqrt(device_us * device_us + host_us * host_us)
