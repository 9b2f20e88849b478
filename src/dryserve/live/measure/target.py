"""The server as far as it is known, and how a request is put to it."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from dryserve.live.measure.client import Client
from dryserve.live.measure.endpoint import CHAT, COMPLETIONS
from dryserve.live.measure.prompts import Prompts, Quoted, Template, is_quoted
from dryserve.live.measure.reply import Reply, ReplyError
from dryserve.workload.request import Request


@dataclass(frozen=True)
class Limits:
    """`None` where the server does not say."""

    context_tokens: int | None = None
    slots: int | None = None  # llama.cpp's, which may all share that context.


@dataclass
class Target:
    client: Client
    model: str
    limits: Limits
    template: Template
    extra_body: dict[str, Any]  # A null takes a field out.
    ignores_eos: bool = True
    returns_ids: bool = False
    tokenises: bool = False
    prompts: Prompts = field(default_factory=Prompts)

    @property
    def path(self) -> str:
        return "/v1" + (CHAT if self.template.form == "chat" else COMPLETIONS)

    def body(self, request: Request, with_priority: bool = False) -> bytes:
        fields = {
            "model": self.model,
            **self.prompts.fields(request, self.template),
            "max_tokens": request.output_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if self.ignores_eos:
            fields["ignore_eos"] = True
        if self.returns_ids and is_quoted(request):
            fields["return_token_ids"] = True
        if with_priority:
            fields["priority"] = -request.priority  # In vLLM the smaller goes first.
        fields |= self.extra_body
        return msgspec.json.encode({k: v for k, v in fields.items() if v is not None})

    async def as_quoted(self, reply: Reply) -> Quoted | None:
        """The answer as a later prompt must hold it to hit the cache; `None` if it cannot."""
        text = "".join(reply.texts)
        if self.template.form != "ids":
            return text or None
        return reply.token_ids or (await self.ids_of(text) if self.tokenises else None)

    async def ids_of(self, text: str) -> list[int] | None:
        # vLLM reads `prompt`, and llama.cpp `content`.
        fields = {"model": self.model, "prompt": text, "content": text, "add_special_tokens": False}
        try:
            answer = await self.client.ask("/tokenize", fields)
            return msgspec.convert(answer["tokens"], list[int]) or None
        except (ReplyError, msgspec.ValidationError, KeyError, TypeError):
            return None
