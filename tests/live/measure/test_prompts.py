"""What is shared in the workload is shared on the wire, and nothing else is."""

import pytest
from live.measure.mock_server import ANSWER, serving, shared_start

from dryserve.live.measure.prompts import Prompts, Template
from dryserve.live.measure.words import WORDS
from dryserve.workload.request import Request

# The tokens that the mock puts before a prompt, and after it.
TEMPLATES = {"ids": (0, 0), "text": (1, 0), "chat": (3, 3)}
ALONE = {"concurrency": 1, "requests": 6}


def counts_differ(result):
    return [warning for warning in result["warnings"] if "fell behind" not in warning]


@pytest.mark.parametrize("form", TEMPLATES)
def test_the_first_form_that_is_taken_has_exact_lengths_and_prefixes(form):
    _, after = TEMPLATES[form]
    with serving(forms=[form]) as mock:
        result = mock.measure(ALONE | {"input_tokens": 50, "prefix": {"tokens": 30}})
    assert [len(prompt) for prompt in mock.of_load(mock.prompts)] == [50] * 6
    assert mock.of_load(mock.hits)[1:] == [30 - after] * 5
    assert result["kv"]["prefix_hit_rate"] == sum(mock.of_load(mock.hits)) / 300
    assert counts_differ(result) == []
    assert all(body["ignore_eos"] for body in mock.bodies)


@pytest.mark.parametrize("form", TEMPLATES)
def test_unshared_prompts_hit_only_the_template(form):
    with serving() as mock:
        mock.measure({"concurrency": 4, "requests": 100}, prompts=form)
    assert set(mock.hits[1:]) == {TEMPLATES[form][0]}


def test_another_invocation_shares_nothing_though_its_seed_is_the_same():
    load = ALONE | {"prefix": {"tokens": 30}}
    with serving() as mock:
        mock.measure(load)
        mock.measure(load)
    hits = mock.of_load(mock.hits)
    assert hits[7:] == [30] * 5
    assert hits[6] <= 1  # One in thousands starts with the same token by chance.


def test_a_pool_of_prompts_repeats_and_tenants_share_nothing():
    stream = {"concurrency": 1, "requests": 6, "distinct_prompts": 3}
    with serving() as mock:
        mock.measure([stream, stream])
    assert sorted(mock.of_load(mock.hits)) == [0] * 6 + [40] * 6


@pytest.mark.parametrize(
    ("form", "settings"),
    [("ids", {"has_tokenize": False}), ("ids", {"returns_ids": False}), ("text", {}), ("chat", {})],
)
def test_a_turn_quotes_the_real_answer(form, settings):
    session = {"turns": 3, "added_tokens": 20}
    with serving(**settings) as mock:
        result = mock.measure({"concurrency": 1, "requests": 3, "session": session}, prompts=form)
    assert [len(prompt) for prompt in mock.of_load(mock.prompts)] == [40, 65, 90]
    assert mock.of_load(mock.hits)[1:] == [40 + ANSWER, 65 + ANSWER]
    assert counts_differ(result) == []


def test_answers_that_cannot_be_quoted_are_made_up_with_a_warning():
    session = {"turns": 2, "added_tokens": 20}
    with serving(has_tokenize=False, returns_ids=False) as mock:
        result = mock.measure({"concurrency": 1, "requests": 2, "session": session})
    assert (len(mock.prompts[-1]), mock.hits[-1]) == (65, 40)
    assert any("--prompts text" in warning for warning in result["warnings"])


def test_a_session_goes_on_from_an_answer_that_was_cut_short():
    session = {"turns": 2, "added_tokens": 20}
    with serving(most_tokens=3, takes_ignore_eos=False) as mock:
        result = mock.measure({"concurrency": 1, "requests": 2, "session": session})
    assert (len(mock.prompts[-1]), mock.hits[-1]) == (63, 43)
    assert result["tokens"]["output"] == 6
    assert any("2 of 2 answers were shorter" in w and "accept" in w for w in result["warnings"])


def test_a_prompt_shorter_than_the_template_is_reported_as_the_server_counts_it():
    with serving() as mock:
        result = mock.measure(ALONE | {"input_tokens": 4}, prompts="chat")
    assert result["tokens"]["input"] == 6 * 7  # The template's six, and one word.
    assert any("6 of 6 prompts" in w and "+3 tokens" in w for w in result["warnings"])


def test_with_no_usage_chunks_are_counted():
    with serving(has_usage=False) as mock:
        result = mock.measure(ALONE)
    assert result["tokens"] == {"input": 6 * 40, "output": 6 * ANSWER}
    assert result["kv"]["prefix_hit_rate"] is None
    assert any("no usage" in warning for warning in result["warnings"])


def test_extra_fields_are_added_and_a_null_takes_one_out():
    with serving() as mock:
        mock.measure(ALONE, extra_body={"temperature": 0, "stream_options": None})
    assert all(body["temperature"] == 0 and "stream_options" not in body for body in mock.bodies)


def test_equal_segments_agree_as_far_as_the_shorter_goes_until_the_next_load():
    prompts = Prompts()

    def ids(tokens, *segments):
        return prompts.fields(Request(tokens, 1, segments), Template("ids"))["prompt"]

    first = ids(100, (7, 30), (-8, 50))
    assert shared_start(first, ids(100, (7, 30), (-8, 20))) in (50, 51)  # 51 by chance.
    assert shared_start(first, ids(100, (7, 30), (9, 50))) == 30
    assert min(first) >= 1000
    assert max(first) < 32_000
    prompts.forget()
    assert shared_start(first, ids(100, (7, 30))) == 0


def test_the_words_are_distinct():
    assert len(set(WORDS)) == len(WORDS) == 256
