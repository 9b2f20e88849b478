"""Asks the server which model it serves, and what its limits are."""

from contextlib import suppress
from typing import Any

from dryserve.errors import InputError, did_you_mean
from dryserve.live.measure.client import Client
from dryserve.live.measure.endpoint import Endpoint
from dryserve.live.measure.reply import NO_CONNECTION, ReplyError
from dryserve.live.measure.target import Limits
from dryserve.workload.request import TIMEOUT

_MOST_LISTED = 8


async def discover(client: Client, named: str | None, simulated: str | None) -> tuple[str, Limits]:
    """`named` is the served model, if it was given. `simulated` is the scenario's."""
    endpoint = client.endpoint
    cards: dict[str, Any] = {}
    try:
        listed = _at(await client.ask("/v1/models"), "data")
        for card in listed if isinstance(listed, list) else []:
            if isinstance(name := _at(card, "id"), str):
                cards[name] = card
        lack = "it lists no model"
    except ReplyError as error:
        if not (named and error.status == 403):  # A key may be for completions alone.
            stop_if_hopeless(endpoint, error)
        lack = describe(endpoint, error)
    if named is None and not cards:
        raise InputError(
            f"Cannot tell the model from {endpoint.name}/models ({lack}). Check --url, or name "
            "the model with --served-model."
        )
    model = named or _chosen(endpoint, list(cards), simulated)
    card = cards.get(model)
    context = _count(_at(card, "max_model_len")) or _count(_at(card, "meta", "n_ctx"))
    slots = None
    if _at(card, "owned_by") == "llamacpp":
        client.keep_no_connections()  # It closes each after a stream, and does not say so.
        with suppress(ReplyError):
            props = await client.ask("/props")
            slots = _count(_at(props, "total_slots"))
            context = context or _count(_at(props, "default_generation_settings", "n_ctx"))
    return model, Limits(context, slots)


def stop_if_hopeless(endpoint: Endpoint, error: ReplyError) -> None:
    """Where no other way of asking could fare better."""
    status = error.status or 0
    if status in (401, 403):  # What it said is left out, since it often echoes the key.
        raise InputError(f"{endpoint.name} refuses access (HTTP {status}). {endpoint.advice}")
    if error.kind in (NO_CONNECTION, TIMEOUT):
        raise InputError(f"Cannot reach {endpoint.name}: {endpoint.quote(error.said)}.")
    if 300 <= status < 400 or status in (429, 502, 503, 504):
        raise InputError(f"{endpoint.name} does not serve: {describe(endpoint, error)}.")


def describe(endpoint: Endpoint, error: ReplyError) -> str:
    status = f"HTTP {error.status}" if error.status else ""
    return ": ".join(filter(None, [status, endpoint.quote(error.said)]))


def _chosen(endpoint: Endpoint, names: list[str], simulated: str | None) -> str:
    wanted = (simulated or "").lower()
    matches = [n for n in names if wanted in (n.lower(), n.lower().rpartition("/")[2])]
    if len(names) == 1 or len(matches) == 1:
        return (matches or names)[0]
    shown = [endpoint.quote(name) for name in names]
    listing = ", ".join(shown[:_MOST_LISTED]) + ", and more" * (len(shown) > _MOST_LISTED)
    raise InputError(
        f"{endpoint.name} serves {len(names)} models: {listing}. Pick one with --served-model."
        + did_you_mean(wanted, shown)
    )


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
