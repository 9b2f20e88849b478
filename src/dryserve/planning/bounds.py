"""What no number of replicas can beat, and how many the work needs at the least."""

import math
from bisect import bisect_left
from functools import cache
from statistics import fmean

from msgspec.structs import replace

from dryserve.catalog.devices import Gpu
from dryserve.catalog.pims import Pim
from dryserve.cluster.pool import Pool
from dryserve.engine.batching_replica import BatchingReplica
from dryserve.engine.machine import Machine
from dryserve.planning.option import SideBounds
from dryserve.planning.sample import Sample
from dryserve.results.latency import US_PER_MS
from dryserve.results.slo import Target
from dryserve.results.work_floor import WorkFloor
from dryserve.scenario.schema import MAX_TOKENS, Scenario
from dryserve.workload.request import NEVER, Request

BATCHES = [size << shift for shift in range(1, 9) for size in (4, 5, 6, 7)]
_NEXT_BATCH = 1.25  # At most, over the one before it.
_LONG_ANSWER = 32  # Tokens. Shorter ones can be over before the next prefill slows them.
_UNEVEN_EXPERTS = 1.6  # Prefills spread evenly would touch more experts than real steps do.
_SLACK = 0.98  # For the load of other seeds.
_DECODES = 4
_FEWEST_TO_TELL = 20


def idle_targets(pool: Pool, sample: Sample) -> list[Target]:
    """The least that each target can come to: each request alone, with all prefixes cached."""
    replica, room = pool.new_replica(), pool.server.settings.max_model_len - _DECODES - 1
    if isinstance(replica, BatchingReplica):
        replica.wait_us = 0  # Under load, a batch fills sooner.
    cores, uncontended = replica.threads.cores, Machine()
    uncontended.speed = cores.machine.speed
    cores.machine = uncontended  # A request may be lucky, and never wait for a core.
    now_us = 0
    # A token a step then times the steps, of which a lucky request needs that many times fewer.
    for rank in replica.scheduler.ranks() if pool.server.settings.speculative else ():
        assert rank.drafts is not None
        rank.drafts.acceptance = 0.0
    most_tokens_a_step = 1 + pool.server.settings.draft_tokens

    @cache
    def alone(prompt_tokens: int) -> tuple[float, float]:
        """TTFT and TPOT in ms."""
        nonlocal now_us
        request = Request(max(1, min(prompt_tokens, room)), _DECODES + 1)
        request.arrival_us = now_us
        replica.submit(request)
        while replica.wake_us != NEVER:
            replica.step()
        now_us = 2 * request.end_us
        return request.ttft_us / US_PER_MS, request.tpot_us / US_PER_MS

    targets = []
    for target, lengths in sample.targets:
        if target.metric == "ttft":
            least_ms = fmean(alone(tokens)[0] for tokens in lengths.uncached)
        elif target.metric == "e2e":
            gap_ms = alone(lengths.least_context)[1] / most_tokens_a_step
            least_ms = max(
                fmean(alone(n)[0] for n in lengths.uncached) + gap_ms * (lengths.least_output - 1),
                alone(lengths.least_uncached)[0] + gap_ms * (min(lengths.output, room) - 1),
            )
        else:
            contexts = lengths.context if target.metric == "tpot" else [lengths.least_context]
            least_ms = fmean(alone(tokens)[1] for tokens in contexts) * lengths.decodes
            least_ms /= most_tokens_a_step if target.metric == "tpot" else 1
        targets.append(replace(target, reached_ms=least_ms))
    return targets


def busy_replicas(pool: Pool, sample: Sample, most_seqs: int = MAX_TOKENS) -> float:
    """How many the traffic would keep busy if every batch were full."""
    settings = pool.server.settings
    served = sample.within(settings.max_model_len)
    if not served or not sample.sending_s:
        return 0.0
    return (
        _floor(pool, min(most_seqs, settings.max_num_seqs)).least_time_s(served) / sample.sending_s
    )


def _floor(pool: Pool, seqs: int) -> WorkFloor:
    settings = replace(pool.server.settings, max_num_seqs=seqs)
    if settings.control == "blink":  # A prompt goes whole, however far that is over the budget.
        tokens = max(settings.max_num_batched_tokens, settings.max_model_len)
        settings = replace(settings, max_num_batched_tokens=tokens)
    return WorkFloor(settings, pool.timer, pool.host)


def largest_batch(pool: Pool, sample: Sample, tpot_ms: float) -> int:
    """Of `BATCHES`, the last that decodes within that time beside its share of the prefills."""
    served = sample.within(pool.server.settings.max_model_len)
    turns = sample.mean_output * len(served) / pool.server.settings.data_parallel_size

    def is_too_slow(seqs: int) -> bool:
        return 1000 * _floor(pool, seqs).least_time_s(served) * seqs / turns > tpot_ms

    if tpot_ms == math.inf or not served:
        return BATCHES[-1]
    return BATCHES[max(0, bisect_left(BATCHES, True, key=is_too_slow) - 1)]


def fewest_replicas(pool: Pool, sample: Sample) -> int:
    """With fewer, either the backlog would grow or the batches would be too slow for the TPOT."""
    count = len(sample.requests)
    if count < _FEWEST_TO_TELL:
        return 1
    most_seqs = MAX_TOKENS
    slows_with_batch = pool.server.settings.name != "pim"
    if slows_with_batch and sample.tpot_ms < math.inf and sample.mean_output >= _LONG_ANSWER:
        tpot_ms = sample.tpot_ms * (_UNEVEN_EXPERTS if pool.server.model.experts else 1)
        most_seqs = math.ceil(largest_batch(pool, sample, tpot_ms) * _NEXT_BATCH)
    chance = 1 + 1 / math.sqrt(count)
    return max(1, math.ceil(_SLACK * busy_replicas(pool, sample, most_seqs) / chance))


def side_bounds(pool: Pool, sample: Sample, sheds: bool) -> SideBounds | None:
    """None for a CPU, for Blink, and for pipeline stages, into which vLLM takes no KV."""
    server, settings = pool.server, pool.server.settings
    roles = ["decode"] * isinstance(server.device, Pim)
    if isinstance(server.device, Gpu) and settings.control != "blink" and pool.keys.pp == 1:
        roles = ["prefill", "decode"]
    fewest = {role: 1 if sheds else fewest_replicas(pool, sample.of_side(role)) for role in roles}
    model = server.model
    return SideBounds(settings.name, model.weight_dtype, model.kv_dtype, fewest) if roles else None


def may_serve_less(scenario: Scenario) -> bool:
    """Whether a full server can be spared some of the work: it is shed, given up or sent later."""
    gateway = scenario.gateway
    sheds = gateway.admission not in (None, "always") or gateway.flow_control or gateway.filters
    gives_way = any(s.concurrency or s.session or s.timeout_s for _, s in scenario.streams())
    return bool(sheds or gateway.epp_config or gives_way)
