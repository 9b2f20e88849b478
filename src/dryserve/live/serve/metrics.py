"""/metrics, with the names, labels and buckets of vLLM's PrometheusStatLogger."""

from dryserve.engine.settings import EngineSettings
from dryserve.live.serve.answer import Answer
from dryserve.live.serve.front_port import FrontPort, Lease
from dryserve.live.serve.lag import LATE_US, LagWatch
from dryserve.live.serve.memory import Stat, clock_us
from dryserve.live.serve.prometheus import Histogram, Page
from dryserve.workload.request import US_PER_S

_TAIL_S = (0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80)
_TTFT_S = (0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, *_TAIL_S, 160, 640, 2560)
_GAP_S = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, *_TAIL_S)
_MINUTES_S = (60, 120, 240, 480, 960, 1920, 7680)
_WHOLE_S = (0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, *_MINUTES_S)
_LATE = f"over {LATE_US // 1000} ms late"

_FROM_THE_ENGINE = {
    "vllm:num_requests_running": (Stat.RUNNING, "Requests in the running batch."),
    "vllm:num_requests_waiting": (Stat.WAITING, "Requests that wait to be scheduled."),
    "vllm:prompt_tokens_total": (Stat.PROMPT_TOKENS, "Tokens of the prompts that were prefilled."),
    "vllm:generation_tokens_total": (Stat.GENERATED_TOKENS, "Tokens generated."),
    "vllm:prefix_cache_hits_total": (Stat.CACHED_TOKENS, "Prompt tokens found in the cache."),
    "vllm:num_preemptions_total": (Stat.PREEMPTIONS, "Preemptions."),
    "dryserve:engine_steps_total": (Stat.STEPS, "Turns of the simulated engine's loop."),
    "dryserve:engine_late_steps_total": (Stat.LATE_STEPS, f"Turns that ran {_LATE}."),
}


class Metrics:
    def __init__(
        self, model: str, settings: EngineSettings, port: FrontPort, lag: LagWatch
    ) -> None:
        self._model = model
        self._settings = settings
        self._port = port
        self._lag = lag
        self._endings = {"stop": 0, "length": 0, "abort": 0}
        self._histograms: dict[str, tuple[Histogram, str]] = {}

        def histogram(name: str, bounds: tuple[float, ...], meaning: str) -> Histogram:
            self._histograms[f"vllm:{name}"] = (made := Histogram(bounds), meaning)
            return made

        sizes = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
        tokens = tuple(size for size in sizes if size <= settings.max_model_len)
        self._ttft = histogram("time_to_first_token_seconds", _TTFT_S, "Time to the first token.")
        self._gap = histogram("inter_token_latency_seconds", _GAP_S, "Time between two tokens.")
        self._tpot = histogram(
            "request_time_per_output_token_seconds", _GAP_S, "A request's mean time between tokens."
        )
        self._e2e = histogram("e2e_request_latency_seconds", _WHOLE_S, "Time to the last token.")
        self._queue = histogram("request_queue_time_seconds", _WHOLE_S, "Time to be scheduled.")
        self._decode = histogram("request_decode_time_seconds", _WHOLE_S, "First to last token.")
        self._prompt = histogram("request_prompt_tokens", tokens, "Lengths of prompts.")
        self._generated = histogram("request_generation_tokens", tokens, "Lengths of answers.")

    def note_first_token(self, ttft_us: int) -> None:
        self._ttft.observe(ttft_us / US_PER_S)

    def note_gaps(self, gap_us: float, times: int) -> None:
        self._gap.observe(gap_us / US_PER_S, times)

    def note_end(self, lease: Lease, answer: Answer, e2e_us: int, decode_us: int) -> None:
        if lease.tokens < answer.tokens:
            self._endings["abort"] += 1
            return
        self._endings[answer.finish_reason] += 1
        self._e2e.observe(e2e_us / US_PER_S)
        self._queue.observe(lease.queued_us / US_PER_S)
        self._decode.observe(decode_us / US_PER_S)
        if answer.tokens > 1:
            self._tpot.observe(decode_us / US_PER_S / (answer.tokens - 1))
        self._prompt.observe(answer.prompt_tokens)
        self._generated.observe(answer.tokens)

    def text(self) -> str:
        page = Page({"engine": 0, "model_name": self._model})
        for name, (stat, meaning) in _FROM_THE_ENGINE.items():
            page.add(name, self._port.memory.stats[stat], meaning)
        self._add_cache(page)
        page.declare("vllm:request_success_total", "counter", "Requests that have ended.")
        for reason, count in self._endings.items():
            page.sample("vllm:request_success_total", count, finished_reason=reason)
        for name, (histogram, meaning) in self._histograms.items():
            page.add_histogram(name, histogram, meaning)
        self._add_own(page)
        return page.text()

    def _add_cache(self, page: Page) -> None:
        settings, stats = self._settings, self._port.memory.stats
        usage = stats[Stat.USED_BLOCKS] / (settings.usable_blocks * settings.data_parallel_size)
        page.add("vllm:kv_cache_usage_perc", usage, "The share of KV blocks held, from 0 to 1.")
        queries = stats[Stat.PROMPT_TOKENS] if settings.enable_prefix_caching else 0
        page.add("vllm:prefix_cache_queries_total", queries, "Prompt tokens looked up.")
        page.add(
            "vllm:cache_config_info",
            1,
            "The KV cache's settings.",
            block_size=settings.block_size,
            num_gpu_blocks=settings.num_gpu_blocks,
            kv_cache_size_tokens=settings.capacity_tokens,
            enable_prefix_caching=settings.enable_prefix_caching,
        )

    def _add_own(self, page: Page) -> None:
        lag, used = self._lag, len(self._port.leases)
        engine_s = lag.engine_lag_us(clock_us()) / US_PER_S
        front_end_s = lag.front_end_lag_us / US_PER_S if used else 0
        page.add("dryserve:engine_lag_seconds", engine_s, "How overdue the next step is.")
        page.add("dryserve:front_end_lag_seconds", front_end_s, "How late the ring was last read.")
        page.add("dryserve:front_end_late_reads_total", lag.late_reads, f"Reads that came {_LATE}.")
        page.add("dryserve:ring_slots_used", used, "Slots that hold a request.")
