"""A floor on the time that requests need: their work, spread evenly over full batches."""

from mypy_extensions import i64

from dryserve.engine.batch import add_input
from dryserve.engine.drafts import tokens_per_step
from dryserve.engine.encoder import EncoderSettings, batch_wait_us
from dryserve.engine.host import HostCosts
from dryserve.engine.settings import EngineSettings
from dryserve.hardware.gpu.step_time import launched_in
from dryserve.hardware.step import BatchShape, Timer
from dryserve.results.latency import grouped
from dryserve.results.link_floor import LinkFloor
from dryserve.results.round_floor import least_rounds_s
from dryserve.workload.request import US_PER_S, Request


class WorkFloor:
    def __init__(self, engine: EngineSettings, timer: Timer, host: HostCosts) -> None:
        self.engine = engine
        self.timer = timer
        self.host = host
        self.engine_pace = host.least_pace(host.engine_is_real_time)
        self.front_end_pace = host.least_pace(host.front_end_is_real_time)

    def least_time_s(self, requests: list[Request]) -> float:
        engine, timer = self.engine, self.timer
        if isinstance(engine, EncoderSettings):
            return self._least_encoding_s(requests)
        if engine.name == "pim":
            return least_rounds_s(engine, timer, requests)
        longest: i64 = engine.max_model_len
        # A chunk is half full on average.
        reach = float(timer.reach) / (2 if timer.chunked else 1)
        drafts, each_step = float(engine.draft_tokens), tokens_per_step(engine.speculative)
        tokens = turns = decode_context = local_context = pairs = local_pairs = own_kv = 0.0
        for request in requests:
            prompt, cached = float(request.input_tokens), float(request.cached_tokens)
            # One that timed out before its first token is taken at what it asked for.
            asked = min(request.output_tokens, longest - request.input_tokens)
            answer = float(max(i64(1), request.served_tokens or asked) - 1)
            decodes = answer / each_step
            own_kv += decodes * (prompt - cached + answer / 2)
            if request.prefill is not None:
                cached = prompt - 1
            tokens += prompt - cached + decodes * (1 + drafts)
            turns += 1 + decodes
            decode_context += decodes * (prompt + answer / 2)
            local_context += decodes * min(reach, prompt + answer / 2)
            pairs += (prompt - cached) * (prompt + cached) / 2
            local_pairs += (prompt - cached) * min(reach, prompt + cached) / 2

        # A pipeline has a batch in each stage, and they share the slots and the cache.
        stages = engine.pipeline_parallel_size
        decode_turns = turns - len(requests)
        held = decode_turns * engine.blocks_held(int(own_kv / max(1.0, decode_turns)))
        groups = sum([group.count for group in engine.kv_groups])
        steps = max(
            stages * turns / engine.max_num_seqs,
            tokens / engine.max_num_batched_tokens,
            # Less the rounding up to whole blocks, so that it stays a floor.
            stages * (held - decode_turns * groups) / engine.usable_blocks,
        )

        shape = BatchShape()
        shape.tokens = max(1, i64(tokens / steps))
        shape.sequences = max(1, i64(turns / steps))
        shape.prefills = i64(len(requests) / steps)
        shape.decode_context = i64(decode_context / steps)
        shape.local_decode_context = i64(local_context / steps)
        shape.prefill_pairs = i64(pairs / steps)
        shape.local_prefill_pairs = i64(local_pairs / steps)
        shape.prefill_context = shape.prefills
        shape.drafts = i64(decode_turns * drafts / steps)
        shape.proposes = decode_turns > 0
        seconds = self._price_s(shape)
        host = self.host
        logits_s = host.logits_us_per_sequence * float(shape.sequences) / US_PER_S
        seconds += logits_s * self.engine_pace
        streaming_s = turns * host.stream_us_per_token / US_PER_S / float(host.stream_threads)
        step_s = max(seconds / stages, self._host_s(shape))
        return max(steps * step_s / engine.data_parallel_size, streaming_s * self.front_end_pace)

    def _price_s(self, shape: BatchShape) -> float:
        """In a graph, if any step can be."""
        if not self.engine.enforce_eager:
            return self.timer.price(shape, shape.tokens)[0]
        self.timer.price(shape, 0)
        return launched_in(self.timer, self.timer.launch_s * self.engine_pace)[0]

    def _host_s(self, shape: BatchShape) -> float:
        return float(self.host.prepare_step_us(shape.sequences)) / US_PER_S * self.engine_pace

    def _least_encoding_s(self, requests: list[Request]) -> float:
        """The host and the device take turns, and the front end works beside them."""
        engine, whole = self.engine, BatchShape()
        front_end_us = 0.0
        for request in requests:
            add_input(whole, request.input_tokens, self.timer.reach)
            front_end_us += float(self.host.front_end_us(request.input_tokens))
        steps = max(
            1.0,
            len(requests) / engine.max_num_seqs,
            float(whole.tokens) / engine.max_num_batched_tokens,
        )
        shape = BatchShape()
        shape.tokens = shape.prefill_context = max(1, i64(float(whole.tokens) / steps))
        shape.sequences = shape.prefills = max(1, i64(len(requests) / steps))
        shape.prefill_pairs = i64(float(whole.prefill_pairs) / steps)
        shape.local_prefill_pairs = i64(float(whole.local_prefill_pairs) / steps)
        seconds = self._price_s(shape)
        front_end_us *= self.front_end_pace / float(self.host.intake_threads)
        return max(steps * (seconds + self._host_s(shape)), front_end_us / US_PER_S)

    def least_stay_s(self, requests: list[Request]) -> float:
        """The time that they decoded for, packed into all the slots or blocks.

        It counts the costs that an even batch hides, and is a floor unless load speeds decoding up.
        """
        engine = self.engine
        if isinstance(engine, EncoderSettings):
            return 0.0
        reserves_output = engine.release.reserves_output
        slot_us = token_us = 0.0
        for request in requests:
            stay_us = float(request.end_us - request.first_token_us)
            output = float(request.served_tokens) / (1 if reserves_output else 2)
            slot_us += stay_us
            token_us += stay_us * (float(request.input_tokens - request.cached_tokens) + output)
        blocks = engine.blocks_held(int(token_us / max(1.0, slot_us)))
        at_once = min(engine.max_num_seqs, engine.usable_blocks / max(1, blocks))
        return slot_us / US_PER_S / (at_once * engine.data_parallel_size)


class ClusterFloor:
    """That of the pool with the most to do, were its largest number of replicas evenly loaded.

    `reserves` has, for each pool, those that it overflows into.
    """

    def __init__(
        self,
        pools: list[tuple[WorkFloor, int]],
        pool_of_replica: list[int],
        reserves: list[list[int]],
    ) -> None:
        self.pools = pools
        self.reserves = reserves
        self.pool_of_replica = pool_of_replica
        self.links: LinkFloor | None = None  # If KV moves.
        self.batch_wait_us = max([batch_wait_us(floor.engine) for floor, _ in pools])
        self.slot_replicas = frozenset(
            [n for n, pool in enumerate(pool_of_replica) if pools[pool][0].engine.name == "pim"]
        )

    def least_times_s(self, requests: list[Request]) -> list[float]:
        """Of each pool."""
        return self._times_s(grouped(requests, self.pool_of_replica))

    def least_time_s(self, requests: list[Request]) -> float:
        moving_s = self.links.least_time_s(requests) if self.links else 0.0
        return max(moving_s, *self._times_s(self._unrelieved(requests)))

    def least_stay_s(self, requests: list[Request]) -> float:
        groups = zip(self.pools, self._unrelieved(requests), strict=False)
        return max([floor.least_stay_s(own) / replicas for (floor, replicas), own in groups if own])

    def _times_s(self, groups: list[list[Request]]) -> list[float]:
        times_s = [0.0] * len(self.pools)
        for index, own in enumerate(groups):
            if own:
                floor, replicas = self.pools[index]
                times_s[index] = floor.least_time_s(own) / replicas
        return times_s

    def _unrelieved(self, requests: list[Request]) -> list[list[Request]]:
        """By pool. One whose reserve is serving is full by design, and its load sets no limit."""
        groups = grouped(requests, self.pool_of_replica)
        serving = {index for index, own in enumerate(groups) if own}
        return [
            own if serving.isdisjoint(self.reserves[index]) else []
            for index, own in enumerate(groups)
        ]
