"""The file that `dryserve calibrate` writes."""

from typing import Annotated

from msgspec import Meta

from dryserve.scenario.factors import Factors
from dryserve.scenario.profile_reader import read_versioned
from dryserve.scenario.values import Count, NotNegative, Positive, Section, Text

CALIBRATION_VERSION = 1

Span = tuple[NotNegative, NotNegative]  # The least and the most.


class Measured(Section, frozen=True, kw_only=True):
    """The server that the runs were made on."""

    model: Text
    parameters: Annotated[int, Meta(ge=1)]  # Fine-tunes of one shape are one model.
    device: Text
    engine: Text
    version: Text
    weight_dtype: Text
    kv_dtype: Text
    tp: Count = 1
    pp: Count = 1
    ep: Count = 1
    cpu_cores: Count | None = None
    control: Text = "cpu"
    enforce_eager: bool = False
    tokenizer_mode: Text = "auto"
    neighbours: Annotated[int, Meta(ge=0)] = 0
    host_speed: Positive = 1.0
    short_of_cores: bool = False
    logits_processor_us: NotNegative = 0.0


class Loads(Section, frozen=True, kw_only=True):
    """Over the runs, of each one's mean."""

    input_tokens: Span
    output_tokens: Span
    in_flight: Span


class DefaultSteps(Section, frozen=True, kw_only=True):
    """What the factors multiply, which a later release or an edited config may change."""

    prefill_ms: Positive
    decode_ms: Positive


class ErrorSize(Section, frozen=True, kw_only=True):
    runs: Count
    median_pct: NotNegative
    p90_pct: NotNegative


class Errors(Section, frozen=True, kw_only=True):
    ttft: ErrorSize | None = None
    tpot: ErrorSize | None = None
    e2e: ErrorSize | None = None


class Calibration(Section, frozen=True, kw_only=True):
    calibration_version: int
    date: Text | None = None
    server: Measured
    factors: Factors
    loads: Loads
    default_steps: DefaultSteps
    fitted_errors: Errors = Errors()
    left_out_errors: Errors = Errors()
    runs: tuple[Text, ...] = ()
    warnings: tuple[Text, ...] = ()


def read_calibration(name: str, place: str) -> Calibration:
    """`place` is the scenario's key that names the file."""
    return read_versioned(
        name, place, Calibration, "calibration_version", CALIBRATION_VERSION, "calibrate"
    )
