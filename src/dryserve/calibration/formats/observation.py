"""One load on a real server, whichever tool measured it."""

from typing import Any

from msgspec import Struct


class Observation(Struct, frozen=True, kw_only=True):
    """Latencies are means, as `vllm bench serve` defines them. `None` is what is not recorded."""

    name: str  # The file, and the place in it if it holds several.
    tool: str
    # A scenario's `workload` that replays it, as far as the file tells.
    workload: dict[str, Any] | list[dict[str, Any]]
    lacks: tuple[str, ...] = ()  # Keys of `workload` that it needs, and the user must give.
    keys: dict[str, Any] = {}  # Other dotted keys that the file records, such as `model`.
    completed: int
    failed: int = 0
    unfinished: int = 0  # Cut off by the end of the run.
    duration_s: float | None = None
    input_tokens: float | None = None  # Means, of the completed requests.
    output_tokens: float | None = None
    ttft_ms: float | None = None
    tpot_ms: float | None = None
    e2e_ms: float | None = None
    has_server: bool = True  # llama-bench times the model alone.
    model_params: int | None = None  # llama-bench's files may mix models, and name them poorly.
    model_bytes: int | None = None
    fault: str | None = None  # Why it must not be fitted on, as a sentence.
    notes: tuple[str, ...] = ()  # What the replay assumes.
