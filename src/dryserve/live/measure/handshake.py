"""Finds by small requests how the server takes prompts, and what it adds to them."""

from contextlib import suppress
from dataclasses import replace

from dryserve.errors import InputError
from dryserve.live.measure.discovery import describe, stop_if_hopeless
from dryserve.live.measure.prompts import Form, Template
from dryserve.live.measure.reply import BAD_REPLY, Reply, ReplyError
from dryserve.live.measure.target import Target
from dryserve.live.measure.words import WORDS
from dryserve.workload.request import Request

PATIENCE_S = 600  # For a request that the user did not ask for. The first may load the model.
_WORDS, _ANSWER_TOKENS = 16, 2
_MOST_ADDED_TO_IDS = 4  # A server that counts more has not read them as ids.
_LABELS = {"ids": "token ids", "text": "text", "chat": "chat"}


async def shake_hands(target: Target, forms: list[Form], timeout_s: float) -> None:
    """Sets the target to the first of the forms that works."""
    endpoint = target.client.endpoint
    refused: dict[str, list[str]] = {}
    for form in forms:
        for target.ignores_eos in (True, False):
            target.template = Template(form)
            try:
                added = await _added_tokens(target, Request(_WORDS, _ANSWER_TOKENS), timeout_s)
            except ReplyError as error:
                stop_if_hopeless(endpoint, error)
                said = describe(endpoint, error)
            else:
                target.template = Template(form, added)
                return
        refused.setdefault(said, []).append(_LABELS[form])
    reasons = " ".join(f"As {' or '.join(names)}: {said}." for said, names in refused.items())
    raise InputError(f"{endpoint.name} completes no prompt of a few words. {reasons}")


async def learn_to_quote(target: Target, timeout_s: float) -> None:
    """What sessions need: the ids of an answer, or the tokens that a chat's turn adds."""
    first = Request(_WORDS, _ANSWER_TOKENS, ((0, _WORDS + _ANSWER_TOKENS),))
    template = target.template
    if template.form == "ids":
        reply, target.returns_ids = Reply(keeps_answer=True), True
        with suppress(ReplyError):
            await target.client.stream(target.path, target.body(first), reply, timeout_s)
        target.returns_ids = bool(reply.token_ids)
        target.tokenises = not target.returns_ids and bool(await target.ids_of(WORDS[0]))
    elif template.form == "chat":
        first.served_tokens = _ANSWER_TOKENS
        target.prompts.remember(first, " ".join(WORDS[:_ANSWER_TOKENS]))
        second = Request(2 * _WORDS, 1, ((0, 2 * _WORDS),))
        target.template = Template("chat")
        added = template.added_tokens
        with suppress(ReplyError):  # The load's own requests will then show the error.
            added = await _added_tokens(target, second, timeout_s)
        target.template = replace(template, turn_tokens=max(0, added - template.added_tokens))
    target.prompts.forget()


async def _added_tokens(target: Target, request: Request, timeout_s: float) -> int:
    reply = Reply()
    await target.client.stream(target.path, target.body(request), reply, timeout_s)
    added = (reply.input_tokens or request.input_tokens) - request.input_tokens
    if target.template.form == "ids" and not 0 <= added <= _MOST_ADDED_TO_IDS:
        said = f"it counted {request.input_tokens} ids as {reply.input_tokens} tokens"
        raise ReplyError(BAD_REPLY, said)
    return max(0, added)
