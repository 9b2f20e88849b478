"""Windows, chunks and states, in cases small enough to work by hand. Blocks hold 4 tokens."""

import pytest

from dryserve.engine.kv_groups import KvGroup

from engine.drive import Drive, ask, engine

FULL = KvGroup()
WINDOW = KvGroup(kind="window", tokens=8)
STATES = KvGroup(kind="state", count=3)


def caching(*groups, **keys):
    return engine(kv_groups=groups, enable_prefix_caching=True, **keys)


def test_a_window_gives_up_a_block_once_no_later_token_reads_it():
    # The step to 12 tokens reads tokens 5 to 12, and the step to 13 opens a fourth block.
    drive = Drive(engine(kv_groups=(WINDOW,)), [ask(10, 8)])
    assert drive.usage() == [3, 3, 2, 3, 3, 3, 2, 3]


def test_demand_is_summed_over_groups():
    groups = (FULL, KvGroup(kind="window", count=5, tokens=8))
    assert Drive(engine(kv_groups=groups), [ask(39, 2)]).usage() == [6 * 10, 10 + 5 * 2]


def test_a_chunk_is_given_up_whole():
    drive = Drive(engine(kv_groups=(KvGroup(kind="chunk", tokens=16),)), [ask(15, 4)])
    assert drive.usage() == [4, 4, 1, 1]


@pytest.mark.parametrize(("version", "usage"), [("0.19.1", [4, 6, 6]), ("0.27.1", [4, 8, 10])])
def test_newer_releases_keep_the_window_of_a_step_in_flight(version, usage):
    settings = engine(
        version=version, kv_groups=(WINDOW,), async_scheduling=True, max_num_batched_tokens=16
    )
    assert Drive(settings, [ask(48, 1)]).usage()[:3] == usage


def test_a_prompt_longer_than_the_pool_is_admitted_if_its_window_fits():
    settings = engine(kv_groups=(WINDOW,), max_num_batched_tokens=8, num_gpu_blocks=6)
    assert settings.blocks_for_one_request == 5  # 7 + 8 tokens, and one for a ragged start.
    assert Drive(settings, [ask(120, 1)]).steps() == [{0: 8}] * 15


def test_a_state_is_one_block_a_group_at_any_length():
    drive = Drive(engine(kv_groups=(FULL, STATES)), [ask(100, 3)])
    assert drive.usage() == [16 + 3, 25 + 3, 26 + 3, 26 + 3]


def test_with_caching_chunks_end_on_blocks_and_stop_at_the_last_whole_one():
    drive = Drive(caching(FULL, STATES, max_num_batched_tokens=10), [ask(23, 1)])
    assert drive.steps() == [{0: 8}, {0: 8}, {0: 4}, {0: 3}]


def test_a_budget_below_one_block_still_makes_progress():
    drive = Drive(caching(FULL, STATES, max_num_batched_tokens=3, max_num_seqs=1), [ask(9, 1)])
    assert [step[0] for step in drive.steps()] == [3, 1, 3, 1, 1]


@pytest.mark.parametrize(
    ("version", "other", "hits"),
    [
        ("0.27.1", WINDOW, [0, 20, 20]),
        ("0.35.0", WINDOW, [0, 0, 20]),  # The second finds where prompts part, and caches it.
        ("0.35.0", STATES, [0, 0, 20]),
        ("0.27.1", STATES, [0, 0, 0]),  # No step ends at 20 tokens.
    ],
)
def test_a_shared_prefix_hits_only_where_every_group_has_it(version, other, hits):
    requests = [ask([(0, 22), (1 + turn, 20)], 2, step=10 * turn) for turn in range(3)]
    assert Drive(caching(FULL, other, version=version), requests).hits() == hits


def test_a_hit_holds_only_the_window_before_it():
    requests = [ask([(0, 41)], 1), ask([(0, 41)], 1, step=1)]
    assert Drive(caching(FULL, WINDOW), requests).usage() == [11 + 11, 11 + 3]


@pytest.mark.parametrize(
    ("version", "other", "hit"),
    [("0.27.1", WINDOW, 40), ("0.35.0", WINDOW, 12), ("0.35.0", STATES, 40)],
)
def test_the_next_turn_of_a_chat(version, other, hit):
    first = ask([(0, 14)], 30)
    first.segments = ((0, 14), (1, 30))
    requests = [first, ask([(0, 14), (1, 30), (2, 9)], 1, step=50)]
    assert Drive(caching(FULL, other, version=version), requests).hits() == [0, hit]


@pytest.mark.parametrize(("other_tokens", "hit"), [(16, 16), (20, 0)])
def test_a_hit_is_lost_with_its_window_though_full_attention_still_has_it(other_tokens, hit):
    # The first leaves 2 window blocks and then 4 full ones cached, behind 8 empty blocks.
    requests = [ask([(0, 17)], 1), ask(other_tokens, 1, step=1), ask([(0, 17)], 1, step=2)]
    settings = caching(FULL, WINDOW, num_gpu_blocks=15, max_model_len=24)
    assert Drive(settings, requests).hits() == [0, 0, hit]
