"""What clients send. As in vLLM, a field that is not known is passed over."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from dryserve.live.serve.refusal import RefusalError
from dryserve.scenario.values import Priority

_Length = Annotated[int, Meta(ge=1)]


class StreamOptions(Struct):
    include_usage: bool | None = None
    continuous_usage_stats: bool | None = None


class Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None


class Message(Struct):
    role: str
    content: str | list[Part | str] | None = None
    tool_calls: list[Any] | None = None


class Body(Struct, kw_only=True):
    """Of a completion, a chat or a text to tokenise."""

    model: str | None = None
    prompt: str | list[int | str | list[int]] | None = None
    add_special_tokens: bool = True
    messages: list[Message] | None = None
    tools: list[Any] | None = None
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    max_tokens: _Length | None = None
    max_completion_tokens: _Length | None = None
    min_tokens: Annotated[int, Meta(ge=0)] | None = None
    ignore_eos: bool | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    priority: Priority | None = None  # vLLM's sign: smaller goes first.
    cache_salt: str | None = None

    # These are read only to be refused.
    n: int | None = None
    best_of: int | None = None
    use_beam_search: bool | None = None
    echo: bool | None = None
    suffix: str | None = None
    logprobs: bool | int | None = None
    prompt_logprobs: int | None = None
    response_format: dict[str, Any] | None = None
    tool_choice: str | dict[str, Any] | None = None
    function_call: str | dict[str, Any] | None = None
    modalities: list[str] | None = None
    structured_outputs: Any = None
    guided_json: Any = None
    guided_regex: Any = None
    guided_choice: Any = None
    guided_grammar: Any = None
    truncate_prompt_tokens: int | None = None
    prompt_embeds: Any = None
    kv_transfer_params: Any = None
    return_token_ids: bool | None = None
    return_token_strs: bool | None = None


_DECODER = msgspec.json.Decoder(Body)
_NEVER_SET = (
    "prompt_logprobs",
    "structured_outputs",
    "guided_json",
    "guided_regex",
    "guided_choice",
    "guided_grammar",
    "truncate_prompt_tokens",
    "prompt_embeds",
)
_NEVER_ON = (
    "use_beam_search",
    "echo",
    "suffix",
    "kv_transfer_params",
    "return_token_ids",
    "return_token_strs",
)


def read_body(data: bytes) -> Body:
    try:
        body = _DECODER.decode(data)
    except msgspec.ValidationError as error:
        field = re.search(r"at `\$\.(\w+)", str(error))
        raise RefusalError(f"{error}.", field[1] if field else None) from None
    except (ValueError, RecursionError) as error:
        raise RefusalError(f"The body cannot be read as JSON: {error}.") from None
    if unmodelled := _unmodelled(body):
        message = f"`{unmodelled[0]}` is not modelled with this value. Leave it out."
        raise RefusalError(message, unmodelled[0], "unsupported_parameter")
    if body.stream_options is not None and not body.stream:
        raise RefusalError("`stream_options` needs `stream` to be true.", "stream_options")
    return body


def _unmodelled(body: Body) -> list[str]:
    """The fields that would change the work, or promise something of the answer's content."""
    checks = {
        "n": body.n not in (None, 1),
        "best_of": body.best_of not in (None, 1),
        "logprobs": body.logprobs is not None and body.logprobs is not False,
        "response_format": (body.response_format or {}).get("type", "text") != "text",
        "tool_choice": body.tool_choice not in (None, "none", "auto"),
        "function_call": body.function_call not in (None, "none", "auto"),
        "modalities": any(each != "text" for each in body.modalities or ()),
    }
    fields = [field for field, is_asked in checks.items() if is_asked]
    fields += [field for field in _NEVER_SET if getattr(body, field) is not None]
    return fields + [field for field in _NEVER_ON if getattr(body, field)]
