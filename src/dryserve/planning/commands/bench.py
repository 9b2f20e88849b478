"""The `vllm bench serve` command that sends a scenario's traffic, or the closest that it can."""

import json
import math
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import islice, pairwise
from pathlib import Path
from statistics import fmean, pstdev
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import asdict

from dryserve.engine.server import start_server
from dryserve.errors import InputError
from dryserve.planning.commands.command import Command, find_checkpoint, is_at_least, shell_line
from dryserve.scenario.gateway_setup import set_up_gateway
from dryserve.scenario.schema import Lengths, Scenario, Slo, Workload
from dryserve.simulation import run
from dryserve.workload.prompts import lengths_of, synthetic_requests
from dryserve.workload.rates import stages_of
from dryserve.workload.request import US_PER_S, Request
from dryserve.workload.streams import DEFAULT_REQUESTS
from dryserve.workload.traces.layout import Layout

# The first releases that were read in which the benchmark has these.
_EXTRA_BODY = _EVEN_GAPS = (0, 11, 1)
_NO_TRIAL_REQUEST = (0, 15, 1)
_TIMED_TRACES = _TWO_RATIOS = (0, 27, 1)

_NEARLY_EVEN = 1e9  # A gamma shape whose gaps vary by 0.003%.
_WIDEST_RATIO = 0.999  # It must be below 1.
_LONGEST_WAIT_S = 60  # A replay idles until the first timestamp.
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_GOODPUT_NAMES = {"ttft": "ttft", "tpot": "tpot", "e2e": "e2el"}


def bench_command(scenario: Scenario) -> Command:
    """Simulates the scenario once if a stream has a trace, sessions or a timed closed loop."""
    checkpoint, pools = find_checkpoint(scenario.model), [pool for _, pool in scenario.pools()]
    gateway, streams = set_up_gateway(scenario.gateway), scenario.streams()
    if not pools:
        raise InputError("deployment is missing, and the benchmark's flags depend on its engine.")
    engine = pools[0].engine
    version = engine.version if engine.name == "vllm" else None
    context = min(start_server(scenario, n)[0].settings.max_model_len for n in range(len(pools)))
    simulated = cache(lambda: run(scenario, keep_segments=True).requests)
    flow = gateway.flow_control
    orders = [flow.ordering, *(band.ordering for band in flow.bands)] if flow else []
    has_deadlines = any(order and order.name == "slo-deadline" for order in orders)

    lines, notes = [], list(checkpoint.notes)
    for index, (place, stream) in enumerate(streams):
        name = stream.name or scenario.default_name(index)
        if not stream.trace:  # Raises if the prefix is longer than the prompts.
            next(synthetic_requests(stream, "", place))
        bench = _Bench(stream, index, version, simulated)
        bench.add_traffic()
        # With one seed, the streams would send the same prompts. NumPy takes 32 bits.
        bench.words += ["--ignore-eos", "--seed", (scenario.seed + index) % 2**32]
        slo = scenario.slo if stream.slo is None else stream.slo
        bench.add_targets(slo)
        bench.add_priority(
            any(pool.engine.scheduling_policy == "priority" for pool in pools),
            gateway.weighs_priority,
        )
        if flow and len(streams) > 1:
            bench.headers.append(f"x-llm-d-inference-fairness-id={quote(name, errors='replace')}")
        if has_deadlines and (target := slo.strictest_ttft()):
            bench.headers.append(f"x-llm-d-slo-ttft-ms={math.ceil(target[0])}")
        bench.note_the_rest(context)

        words = ["vllm", "bench", "serve", "--model", checkpoint.argument, *bench.words]
        words += ["--header", *bench.headers] * bool(bench.headers)
        if not is_at_least(version, _NO_TRIAL_REQUEST):  # It would put a prompt in the cache.
            words += ["--ready-check-timeout-sec", 0]
        if len(streams) > 1:
            words += ["--save-result", "--result-filename", f"bench-stream-{index}.json"]
            words += ["--metadata", f"stream={name}"]
        lines.append(shell_line(words))
        notes += [f"{place}: {note}" for note in bench.notes]

    most = sum(p.autoscaling.max_replicas if p.autoscaling else p.first_replicas for p in pools)
    if most > 1 or gateway.admission.name != "always" or flow:
        notes.append("Point it at the gateway, and not at a replica: add --base-url URL.")
    if len(lines) == 1:
        return Command(lines[0], notes)
    notes.append(
        "The streams run at once, but each starts sending only when it has made its prompts. "
        "Each saves its figures in bench-stream-N.json."
    )
    return Command(" &\n".join([*lines, "wait"]), notes)


class _Spread(Struct, frozen=True):
    """Of a length in tokens."""

    mean: float
    sd: float
    half_width: float  # Of the uniform lengths that are the same, or have the same sd.
    is_uniform: bool

    @property
    def tokens(self) -> int:
        return round(self.mean)

    def ratio(self, widest: float = 1.0) -> float:
        ratio = min(self.half_width / max(1, self.mean), widest, _WIDEST_RATIO)
        return max(0, math.floor(ratio * 1e4 + 1e-6)) / 1e4


def _spread(lengths: int | Lengths, shared: int = 0) -> _Spread:
    """Without the `shared` tokens."""
    if isinstance(lengths, int):
        return _Spread(lengths - shared, 0, 0, True)
    if lengths.min and lengths.max:
        half = (lengths.max - lengths.min) / 2
        return _Spread(lengths.min + half - shared, half / math.sqrt(3), half, True)
    return _uneven((lengths.mean or 0) - shared, lengths.sd or 0)


def _uneven(mean: float, sd: float) -> _Spread:
    return _Spread(mean, sd, sd * math.sqrt(3), not sd)


class _Bench:
    """The command of one stream."""

    def __init__(
        self,
        stream: Workload,
        index: int,
        version: str | None,
        simulated: Callable[[], list[Request]],
    ) -> None:
        self.stream, self.version = stream, version
        self.sent = cache(lambda: [r for r in simulated() if r.stream_index == index])
        self.words: list[object] = []
        self.headers: list[str] = []
        self.notes: list[str] = []
        self.longest_tokens = 0  # A prompt and its answer.

    def add_traffic(self) -> None:
        stream = self.stream
        if not (stream.trace or stream.session):
            self._add_prompts(self._add_load())
        elif not self._add_replay():
            self._add_likeness()

    def _add_load(self, count: int | None = None) -> int:
        """Returns the number of requests, which is `count` if that is known."""
        stream = self.stream
        count = count or stream.requests
        if not (count or stream.duration_s or stream.stages):
            count = DEFAULT_REQUESTS
        if stream.concurrency:
            self.words += ["--max-concurrency", stream.concurrency]
            if stream.duration_s:
                count = len(self.sent())
                self.notes.append(
                    f"the benchmark stops after a count, not a time. {count:,} requests is what "
                    f"the simulation sent in {stream.duration_s:g} s."
                )
            return count or 1

        requests = sending_s = 0.0
        rates = set()
        for rate, duration_s in stages_of(stream):
            is_last = bool(count and rate * duration_s >= count - requests)
            if count and is_last:
                duration_s = (count - requests) / rate
            requests, sending_s = requests + rate * duration_s, sending_s + duration_s
            rates.add(rate)
            if is_last:
                break
        mean_rate = max(rates)
        if len(rates) > 1:
            mean_rate = _rounded(requests / sending_s)
            keys = " and ".join(k for k in ("stages", "cycle", "spikes") if getattr(stream, k))
            self.notes.append(
                f"the benchmark cannot follow {keys}. It holds their mean of {mean_rate:g} req/s, "
                f"where the simulated rate runs from {min(rates):.4g} to {max(rates):.4g}."
            )
        self._add_rate(mean_rate, stream.burstiness or 1.0)
        return count or max(1, round(requests))

    def _add_rate(self, rate: float, burstiness: float) -> None:
        if not is_at_least(self.version, _EVEN_GAPS):
            burstiness = min(burstiness, _NEARLY_EVEN)
        self.words += ["--request-rate", rate, *["--burstiness", burstiness] * (burstiness != 1)]

    def _add_prompts(self, count: int) -> None:
        stream = self.stream
        inputs, outputs = lengths_of(stream)
        shared, groups = (stream.prefix.tokens, stream.prefix.groups) if stream.prefix else (0, 1)
        whole, own, answers = _spread(inputs), _spread(inputs, shared), _spread(outputs)
        pool = min(stream.distinct_prompts or count, count)
        # Only one kind of reuse can be had: the one that saves more tokens.
        if (count - pool) * whole.mean > max(0, count - groups) * shared:
            self._add_repeats(count, pool, whole.tokens, _uneven(0, whole.sd), answers)
            self.notes.append(
                "the distinct prompts come in random order, not in turn"
                + f", and do not share their first {shared:,} tokens" * bool(shared)
                + "."
            )
            return
        if pool < count:
            self.notes.append(f"prompts share their prefix, but do not repeat after {pool:,}.")
        if shared and groups > 1:
            self._add_repeats(count, groups, shared, own, answers)
        else:
            self._add_random(count, shared, own, answers, "are log-normal, with")

    def _add_repeats(
        self, count: int, groups: int, shared: int, own: _Spread, answers: _Spread
    ) -> None:
        """This dataset sends each prefix equally often, and drops the remainder."""
        if groups > count:  # As many as random draws would come upon.
            met = -groups * math.expm1(count * math.log1p(-1 / groups))
            asked, groups = groups, count // round(count / met)
            self.notes.append(
                f"the benchmark needs a request for each prefix, so it has {groups:,} prefixes, "
                f"not {asked:,}."
            )
        total = round(count / groups) * groups
        if total != count:
            self.notes.append(
                f"it sends {total:,} requests, not {count:,}: the same number for each prefix."
            )
        self.words += ["--num-prompts", total, "--dataset-name", "prefix_repetition"]
        self.words += ["--prefix-repetition-num-prefixes", groups]
        self.words += ["--prefix-repetition-prefix-len", shared]
        self.words += ["--prefix-repetition-suffix-len", own.tokens]
        self.words += ["--prefix-repetition-output-len", answers.tokens]
        self.longest_tokens = shared + own.tokens + answers.tokens
        for what, spread, offset in (("prompt", own, shared), ("answer", answers, 0)):
            if spread.sd:
                self.notes.append(
                    f"every {what} has the mean of {offset + spread.tokens:,} tokens, where the "
                    f"simulated ones vary with an sd of {spread.sd:,.0f}. The dataset with several "
                    "prefixes has fixed lengths."
                )

    def _add_random(
        self, count: int, shared: int, own: _Spread, answers: _Spread, shape: str
    ) -> None:
        """The prefix is added to --random-input-len, and only the latter varies."""
        # The tokenizer's first token counts towards the length, and one more must remain.
        tokens = own.tokens if shared else max(2, own.tokens)
        if tokens != own.tokens:
            self.notes.append("prompts have 2 tokens, the fewest that every tokenizer allows.")
        ratios = {
            "input": own.ratio() if shared else own.ratio(1 - 1.01 / (tokens - 1)),
            "output": answers.ratio(),
        }
        has_one_ratio = not is_at_least(self.version, _TWO_RATIOS)
        if has_one_ratio:
            ratios["output"] = ratios["input"]
        self.words += ["--num-prompts", count, "--dataset-name", "random"]
        self.words += ["--random-prefix-len", shared] * bool(shared)
        self.words += ["--random-input-len", tokens, "--random-output-len", answers.tokens]
        if any(ratios.values()):
            is_same = ratios["input"] == ratios["output"]
            self.words += ["--random-range-ratio", ratios["input"] if is_same else ratios]

        for what, spread, offset, ratio in (
            ("prompts", own, shared, ratios["input"]),
            ("answers", answers, 0, ratios["output"]),
        ):
            mean, half = offset + spread.tokens, round(spread.tokens * ratio)
            self.longest_tokens += mean + half
            sent = f"uniform from {max(1, mean - half):,} to {mean + half:,}" if half else "all"
            sent = f"{what} are {sent}{'' if half else f' {mean:,}'} tokens"
            if not spread.is_uniform:
                self.notes.append(
                    f"{sent}, with an sd of {half / math.sqrt(3):,.0f} and no long tail. The "
                    f"simulated ones {shape} the same mean and an sd of {spread.sd:,.0f}."
                )
            elif has_one_ratio and abs(half - spread.half_width) > 1 + spread.mean / 1000:
                low, high = (offset + spread.mean + side * spread.half_width for side in (-1, 1))
                self.notes.append(
                    f"{sent}, not {low:,.0f} to {high:,.0f}: this release has one range ratio for "
                    "prompts and answers."
                )

    def _add_replay(self) -> bool:
        stream = self.stream
        if not stream.trace or stream.start_s or not is_at_least(self.version, _TIMED_TRACES):
            return False
        flags = _replay_flags(Path(stream.trace), stream, self.sent())
        self.words += flags
        if flags:
            self.longest_tokens = max(r.input_tokens + r.output_tokens for r in self.sent())
        return bool(flags)

    def _add_likeness(self) -> None:
        """From the requests that the simulation sent."""
        stream, sent = self.stream, self.sent()
        if stream.session:
            keeps_load = bool(stream.concurrency) and not stream.session.think_s
            self.notes.append("the benchmark has no sessions. Each turn is a request of its own.")
        else:
            keeps_load = bool(stream.rate or stream.concurrency or stream.stages)
            self.notes.append(
                "the benchmark cannot replay this trace. From 0.27.1 it replays JSON lines with "
                "hash_ids for every token and sorted times from 0, and only from the first line."
            )
        gaps_s = [(b.arrival_us - a.arrival_us) / US_PER_S for a, b in pairwise(sent)]
        if keeps_load:
            self._add_load(len(sent))
        elif any(gaps_s):
            mean_s, sd_s = fmean(gaps_s), pstdev(gaps_s)
            rate = _rounded(1 / mean_s)
            self._add_rate(rate, _rounded((mean_s / sd_s) ** 2, 2) if sd_s else math.inf)
            self.notes.append(
                f"arrivals are random at a steady {rate:g} req/s, with the mean and sd of the "
                "simulated gaps but not their peaks and lulls."
            )

        reused = _reused_tokens(sent)
        shared = round(fmean(reused))
        if shared:
            self.notes.append(
                f"a prompt repeats {shared:,} tokens of earlier ones on average. One prefix of "
                "that length stands in for them, which takes less cache and hits on every replica."
            )
        prompts = [int(request.input_tokens) for request in sent]
        answers = [int(request.output_tokens) for request in sent]
        self._add_random(
            len(sent),
            shared,
            _uneven(fmean(prompts) - shared, pstdev(prompts)),
            _uneven(fmean(answers), pstdev(answers)),
            "have",
        )

    def add_targets(self, slo: Slo) -> None:
        """As in a result, goodput counts the requests within each metric's strictest limit."""
        self.words += ["--percentile-metrics", "ttft,tpot,itl,e2el"]
        self.words += ["--metric-percentiles", "50,90,95,99"]
        limits_ms: dict[str, float] = {}
        for key, limit_ms in asdict(slo).items():
            if limit_ms and (name := _GOODPUT_NAMES.get(key.partition("_")[0])):
                limits_ms[name] = min(limit_ms, limits_ms.get(name, math.inf))
        if limits_ms:
            self.words += ["--goodput", *(f"{name}:{ms:.15g}" for name, ms in limits_ms.items())]

    def add_priority(self, in_engine: bool, at_gateway: bool) -> None:
        priority = self.stream.priority
        is_recorded = priority is None and self.stream.trace and (in_engine or at_gateway)
        if is_recorded and any(request.priority for request in self.sent()):
            self.notes.append("the trace's priorities are not sent.")
        if not priority:
            return
        if in_engine and is_at_least(self.version, _EXTRA_BODY):
            self.words += ["--extra-body", {"priority": -priority}]  # vLLM serves the lowest first.
        elif in_engine:
            self.notes.append("this release's benchmark cannot send the engine a priority.")
        if at_gateway:
            objective = f"priority-{'minus-' * (priority < 0)}{abs(priority)}"
            self.headers.append(f"x-llm-d-inference-objective={objective}")
            self.notes.append(
                f"llm-d needs an InferenceObjective called {objective}, with priority {priority}."
            )

    def note_the_rest(self, context_tokens: int) -> None:
        if self.stream.timeout_s:
            self.notes.append(f"clients wait for their answers beyond {self.stream.timeout_s:g} s.")
        if self.stream.pool:
            self.notes.append(f"nothing in the command keeps it to the pool {self.stream.pool}.")
        if self.longest_tokens > context_tokens:
            self.notes.append(
                f"a prompt and its answer can reach {self.longest_tokens:,} tokens, above "
                f"max_model_len ({context_tokens:,}). The server refuses such a request, where "
                "the simulation cuts its answer short."
            )


def _rounded(value: float, digits: int = 4) -> float:
    return float(f"{value:.{digits}g}")


def _reused_tokens(requests: list[Request]) -> list[int]:
    """For each prompt, the leading tokens that an endless cache would already hold."""
    known: dict[tuple[int, int], list[int]] = {}  # (parent, segment id) to [node, most tokens].
    counts = []
    for request in requests:
        parent, reused, matches = -1, 0, True
        for segment, tokens in request.segments:
            node = known.setdefault((parent, segment), [len(known), 0])
            reused += min(tokens, node[1]) * matches
            matches = matches and tokens <= node[1]
            parent, node[1] = node[0], max(tokens, node[1])
        counts.append(min(reused, request.input_tokens))
    return counts


def _replay_flags(path: Path, stream: Workload, sent: list[Request]) -> list[object]:
    """Empty unless vLLM's timed_trace dataset would read from the file what was simulated."""
    try:
        with path.open(encoding="utf-8") as file:
            rows = [dict(json.loads(line)) for line in islice(file, len(sent))]
        layout = Layout(rows, None, stream.trace_time_unit)
        if not (layout.time_unit and layout.hash_ids) or layout.segments:
            return []
        multiplier = _SECONDS[layout.time_unit] / (stream.rate_scale or 1)
        times_s = [float(row[layout.time]) * multiplier for row in rows]
        # Of simultaneous requests at the end, the simulation may have taken others.
        lengths = Counter(
            (row[layout.input], row[layout.output])
            for row, time_s in zip(rows, times_s, strict=True)
            if time_s < times_s[-1]
        )
        # It makes a prompt from its ids alone.
        are_whole = all(
            isinstance(ids := row[layout.hash_ids], list)
            and len(ids) * layout.hash_block >= row[layout.input]
            for row in rows
        )
    except (ValueError, TypeError, KeyError):
        return []
    earlier = [request for request in sent if request.arrival_us < sent[-1].arrival_us]
    is_same = lengths == Counter((r.input_tokens, r.output_tokens) for r in earlier)
    if not (are_whole and is_same and times_s == sorted(times_s) and times_s[0] <= _LONGEST_WAIT_S):
        return []
    flags: list[object] = ["--num-prompts", len(sent), "--dataset-name", "timed_trace"]
    flags += ["--dataset-path", path.absolute()]
    flags += ["--timed-trace-chunk-hash-size", layout.hash_block]
    flags += ["--timed-trace-sec-multiplier", multiplier]
    labels = {
        "timestamp": layout.time,
        "input_length": layout.input,
        "output_length": layout.output,
        "hash_ids": layout.hash_ids,
    }
    return flags + [
        f"--timed-trace-label-{usual.replace('_', '-')}={label}"
        for usual, label in labels.items()
        if label != usual
    ]
