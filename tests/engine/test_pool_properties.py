"""What must hold for every mix of KV groups and scheduler rules, checked block by block."""

from collections import Counter

from hypothesis import given, settings, strategies as st
from msgspec.structs import replace

from dryserve.engine.hybrid_pool import HybridPool
from dryserve.engine.kv_groups import FULL_ATTENTION, KvGroup

from engine.drive import Drive, ask, engine

MAX_MODEL_LEN = 64
counts = st.integers(1, 3)
full = st.builds(KvGroup, count=counts)
local = st.builds(
    KvGroup, kind=st.sampled_from(["window", "chunk"]), count=counts, tokens=st.integers(1, 24)
)
state = st.builds(KvGroup, kind=st.just("state"), count=counts)
hybrids = st.one_of(
    st.tuples(full, local),
    st.tuples(local),
    st.tuples(full, state),
    st.tuples(state),
    st.tuples(full, local, state),
)


@st.composite
def traffic(draw):
    random, step, requests = draw(st.randoms(use_true_random=True)), 0, []
    for _ in range(draw(st.integers(1, 16))):
        step += random.choice([0, 0, 1, 2, 20])
        # Ids differ by depth, so two prompts hold the same tokens only if their segments agree.
        prompt = [
            (10 * depth + random.randrange(2), random.choice([16, 16, 9, random.randint(1, 16)]))
            for depth in range(random.randint(1, 3))
        ]
        requests.append(ask(prompt, random.randint(1, 40), step, random.randrange(3)))
    return requests


def engines(**fixed):
    keys = {
        "version": st.sampled_from(["0.11.0", "0.19.1", "0.27.1", "0.35.0"]),
        "kv_groups": hybrids,
        "block_size": st.sampled_from([1, 3, 4, 8]),
        "max_num_seqs": st.integers(1, 6),
        "max_num_batched_tokens": st.integers(6, MAX_MODEL_LEN),
        "long_prefill_token_threshold": st.sampled_from([0, 0, 5]),
        "enable_prefix_caching": st.booleans(),
        "async_scheduling": st.booleans(),
        "scheduling_policy": st.sampled_from(["fcfs", "priority"]),
        "scheduler_reserve_full_isl": st.booleans(),
        "pipeline_parallel_size": st.sampled_from([1, 1, 2, 4]),
    }
    chunked = st.builds(engine, max_model_len=st.just(MAX_MODEL_LEN), **keys | fixed)
    whole = {"enable_chunked_prefill": False, "max_num_batched_tokens": MAX_MODEL_LEN}
    return chunked | chunked.map(lambda limits: replace(limits, **whole))


def assert_blocks_are_conserved(drive):
    cached, owned = Counter(), 0
    for sequence in drive.scheduler.running:
        for manager, held in zip(drive.pool.managers, sequence.block_lists, strict=True):
            positions = [(p, span.run) for span in held.spans for p in range(span.first, span.end)]
            assert len(positions) <= manager.most_positions
            assert positions[-1][0] == (sequence.computed - 1) // manager.block_size
            for position, run in positions:
                while run and run.end <= position:
                    run = run.rest
                if run:
                    cached[run, position] += 1
                else:
                    owned += manager.width
    shelves = [shelf for m in drive.pool.managers for shelf in m.cache.shelves.values()]
    referenced = [run for shelf in shelves for run in shelf if run.references]
    assert cached == {(r, p): r.references for r in referenced for p in range(r.first, r.end)}
    assert drive.used == owned + sum(run.width for run, _ in cached)


@settings(max_examples=400)
@given(
    engines(kv_groups=hybrids | st.just(FULL_ATTENTION)),
    traffic(),
    st.sampled_from([1, 1, 1.5, 3]),
    st.booleans(),
    st.booleans(),
)
def test_a_tight_pool_answers_everyone_and_leaks_nothing(limits, requests, room, alone, reserves):
    limits = replace(limits, num_gpu_blocks=1 + int(room * limits.blocks_for_one_request))
    drive = Drive(limits, requests, prefills_run_alone=alone, reserves_output=reserves)
    decoding = set()
    for batch in drive.batches():
        assert drive.pool.free >= 0
        if isinstance(drive.pool, HybridPool):
            assert_blocks_are_conserved(drive)
        if limits.pipeline_parallel_size > 1:
            assert all(s.pending == (s.last_partial_step != batch.step) for s in batch.sequences)
        if alone:
            assert len({s in decoding for s in batch.sequences if not s.request.preemptions}) <= 1
        decoding.update(s for s in batch.sequences if s.pending)
    assert drive.used == 0
    for request in requests:
        wanted = min(request.output_tokens, MAX_MODEL_LEN - request.input_tokens)
        assert request.served_tokens == wanted
        assert not (reserves and request.preemptions)


def first_block_read(group, computed, block_size):
    """The reference rule for each kind, for the token after `computed`."""
    first_token = {
        "full": 0,
        "window": computed - group.tokens + 1,
        "chunk": computed - computed % (group.tokens or 1),
        "state": computed - 1,
    }
    return max(0, first_token[group.kind]) // block_size


@settings(max_examples=150)
@given(engines(enable_prefix_caching=st.just(False), pipeline_parallel_size=st.just(1)), traffic())
def test_usage_is_what_each_request_can_still_read(limits, requests):
    drive, size = Drive(limits, requests), limits.block_size
    lags = limits.async_scheduling and limits.version >= "0.27"
    held, latest_start = {}, {}
    for batch in drive.batches():
        for sequence in batch.sequences:
            start = sequence.computed - sequence.scheduled_tokens
            returned = latest_start.get(sequence, 0) if lags else start
            latest_start[sequence] = start
            held[sequence] = 0
            for group in limits.kv_groups:
                blocks = -(-sequence.computed // size) - first_block_read(group, returned, size)
                held[sequence] += group.count * (1 if group.kind == "state" else blocks)
        assert drive.used == sum(held[sequence] for sequence in drive.scheduler.running)


@settings(max_examples=200)
@given(engines(enable_prefix_caching=st.just(True)), traffic())
def test_with_no_eviction_a_hit_is_the_longest_that_every_group_accepts(limits, requests):
    drive, size = Drive(limits, requests), limits.block_size
    cached, junctions = set(), {}

    def accepts(group, tokens, end):
        blocks = range(first_block_read(group, end * size, size), end)
        return all((group, tokens[: (block + 1) * size]) in cached for block in blocks)

    def longest(groups, tokens):
        ends = range((len(tokens) - 1) // size + 1)
        return max(end for end in ends if all(accepts(group, tokens, end) for group in groups))

    def is_kept(group, block, ends):
        if limits.version < "0.35" or group.kind in ("full", "chunk"):
            return True
        return any(first_block_read(group, end * size, size) <= block < end for end in ends)

    for batch in drive.batches():
        for sequence in batch.sequences:
            tokens = tuple((id_, i) for id_, n in sequence.request.segments for i in range(n))
            if sequence not in junctions:
                assert sequence.request.cached_tokens == longest(limits.kv_groups, tokens) * size
                junctions[sequence] = longest(limits.kv_groups[:1], tokens)
            ends = (junctions[sequence], (len(tokens) - 1) // size, len(tokens) // size)
            start = sequence.computed - sequence.scheduled_tokens
            for block in range(start // size, min(sequence.computed, len(tokens)) // size):
                ends_step = (block + 1) * size == sequence.computed
                cached.update(
                    (group, tokens[: (block + 1) * size])
                    for group in limits.kv_groups
                    if is_kept(group, block, ends) and (ends_step or group.kind != "state")
                )
