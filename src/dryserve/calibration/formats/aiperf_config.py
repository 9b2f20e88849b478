"""The `input_config` of AIPerf's summary. It leaves out whatever has its default."""

import math
from typing import Any

from msgspec import Struct, field

from dryserve.calibration.formats.documents import Whole
from dryserve.calibration.formats.load import NO_PREFIX_RECORDED, Load
from dryserve.errors import quoted

_DEFAULT_ENTRIES = 100  # Prompts that it makes, and then sends again.
_CLOSED = ("concurrency", "concurrency_burst")


class _Phase(Struct, frozen=True):
    type: str
    name: str = ""
    kind: str | None = None
    exclude_from_results: bool = False
    concurrency: Whole | None = None
    rate: float | None = None
    smoothness: float | None = None
    rate_ramp: Any = None
    rate_series: Any = None
    concurrency_ramp: Any = None
    prefill_concurrency: Any = None
    cancellation: Any = None

    @property
    def is_measured(self) -> bool:
        return not self.exclude_from_results and (self.kind or self.name) != "warmup"


class _Prefixes(Struct, frozen=True):
    pool_size: Whole | None = None
    length: Whole | None = None
    shared_system_length: Whole | None = None
    shared_system_prompt_length: Whole | None = None  # Its earlier name.


class _Turns(Struct, frozen=True):
    mean: float = 1.0
    value: float = 1.0
    max: float | None = None


class _Dataset(Struct, frozen=True):
    type: str = "synthetic"
    entries: Whole | None = None
    prefix_prompts: _Prefixes | None = None
    turns: float | _Turns | None = None
    images: Any = None
    audio: Any = None
    video: Any = None


class _Loadgen(Struct, frozen=True):
    concurrency: Whole | None = None
    request_rate: float | None = None
    request_rate_mode: str | None = None
    arrival_pattern: str | None = None  # Its later name.
    arrival_smoothness: float | None = None
    user_centric_rate: float | None = None
    request_rate_ramp_duration: float | None = None
    concurrency_ramp_duration: float | None = None
    prefill_concurrency: Whole | None = None
    request_cancellation_rate: float | None = None


class _Conversation(Struct, frozen=True):
    num: Whole | None = None
    num_dataset_entries: Whole | None = None
    turn: _Turns | None = None


class _Prompt(Struct, frozen=True):
    prefix_prompt: _Prefixes | None = None


class _Input(Struct, frozen=True):
    file: str | None = None
    public_dataset: str | None = None
    fixed_schedule: bool = False
    prompt: _Prompt = _Prompt()
    conversation: _Conversation = _Conversation()
    image: Any = None
    audio: Any = None
    video: Any = None


class _Endpoint(Struct):
    model_names: list[str] = field(default_factory=list)


class _Model(Struct):
    name: str


class _Models(Struct):
    items: list[_Model]


class InputConfig(Struct):
    models: _Models | None = None
    phases: list[_Phase] | None = None
    datasets: list[_Dataset] | None = None
    # The earlier layout.
    endpoint: _Endpoint | None = None
    loadgen: _Loadgen = _Loadgen()
    input: _Input = _Input()

    @property
    def model_names(self) -> list[str]:
        if self.models:
            return [model.name for model in self.models.items]
        return self.endpoint.model_names if self.endpoint else []

    def describe(self, e2e_ms: float | None, load: Load) -> None:
        if len(self.model_names) > 1:
            load.cannot_replay("several models")
        phases = [phase for phase in self.phases or [self._as_phase()] if phase.is_measured]
        if len(phases) == 1:
            _arrivals(phases[0], e2e_ms, load)
        else:
            load.lacks.append("concurrency")
            load.faults.append(f"It pools {len(phases)} measured phases, where one is needed.")
        datasets = self.datasets or [self._as_dataset()]
        _prompts(datasets[0] if len(datasets) == 1 else _Dataset(type="mixed"), load)

    def _as_phase(self) -> _Phase:
        old = self.loadgen
        kind = old.arrival_pattern or old.request_rate_mode or "poisson"
        if self.input.fixed_schedule or old.user_centric_rate:
            kind = "fixed_schedule" if self.input.fixed_schedule else "user_centric"
        elif old.request_rate is None:
            kind = "concurrency"
        return _Phase(
            type=kind,
            concurrency=old.concurrency,
            rate=old.request_rate,
            smoothness=old.arrival_smoothness,
            rate_ramp=old.request_rate_ramp_duration,
            concurrency_ramp=old.concurrency_ramp_duration,
            prefill_concurrency=old.prefill_concurrency,
            cancellation=old.request_cancellation_rate,
        )

    def _as_dataset(self) -> _Dataset:
        old = self.input
        return _Dataset(
            type="file" if old.file or old.public_dataset else "synthetic",
            entries=old.conversation.num_dataset_entries or old.conversation.num,
            prefix_prompts=old.prompt.prefix_prompt,
            turns=old.conversation.turn,
            images=old.image,
            audio=old.audio,
            video=old.video,
        )


def _arrivals(phase: _Phase, e2e_ms: float | None, load: Load) -> None:
    burstiness = {"poisson": 1.0, "constant": math.inf, "gamma": phase.smoothness or 1.0}
    if phase.type in _CLOSED:
        if phase.concurrency is None:
            load.lacks.append("concurrency")
        else:
            load.closed_loop(phase.concurrency)
    elif phase.type in burstiness and phase.rate is not None:
        load.open_loop(phase.rate, burstiness[phase.type], phase.concurrency, e2e_ms)
    else:
        load.lacks.append("rate")
        if phase.type not in burstiness:
            load.cannot_replay(f"the timing {quoted(phase.type)}")
    for used, what in (
        (phase.rate_ramp or phase.rate_series or phase.concurrency_ramp, "a load that changed"),
        (phase.prefill_concurrency, "a cap on the requests in prefill"),
        (phase.cancellation, "requests that the client cancelled"),
    ):
        if used:
            load.cannot_replay(what)


def _prompts(dataset: _Dataset, load: Load) -> None:
    if dataset.type != "synthetic":
        load.notes.append(NO_PREFIX_RECORDED)
        return
    turns = dataset.turns or 1
    if (max(turns.mean, turns.value, turns.max or 1) if isinstance(turns, _Turns) else turns) > 1:
        load.cannot_replay("conversations of several turns")
    if any(map(_is_sent, (dataset.images, dataset.audio, dataset.video))):
        load.cannot_replay("images, video or audio")
    if shared := dataset.prefix_prompts:
        load.prefix(shared.shared_system_length or shared.shared_system_prompt_length or 0, 1)
        load.prefix(shared.length or 0, shared.pool_size or 0)
    load.prompt_pool(dataset.entries or _DEFAULT_ENTRIES)


def _is_sent(media: Any) -> bool:
    """Such a section may be there with sizes of 0, which turn it off."""
    if not isinstance(media, dict) or media.get("batch_size") == 0:
        return False
    size = media.get("width") or media.get("length")
    return bool(size.get("mean") or size.get("value") if isinstance(size, dict) else size)
