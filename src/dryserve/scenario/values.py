"""The kinds of value that a scenario's keys take, and their limits."""

from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from dryserve.limits import (
    MAX_REPLICAS as MAX_REPLICAS,
    MAX_REQUESTS as MAX_REQUESTS,
    MAX_SECONDS as MAX_SECONDS,
    MAX_TOKENS as MAX_TOKENS,
    MAX_TURNS as MAX_TURNS,
)

MAX_PRIORITY = 2**31
MAX_SLOWDOWN = 100

Tokens = Annotated[int, Meta(ge=1, le=MAX_TOKENS)]
Count = Annotated[int, Meta(ge=1, le=MAX_REQUESTS)]
Positive = Annotated[float, Meta(gt=0, le=MAX_SECONDS)]
NotNegative = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
Duration = Annotated[float, Meta(ge=0.001, le=MAX_SECONDS)]
Share = Annotated[float, Meta(ge=0, le=1)]
Priority = Annotated[int, Meta(ge=-MAX_PRIORITY, le=MAX_PRIORITY)]
Replicas = Annotated[int, Meta(ge=0, le=MAX_REPLICAS)]
Processes = Annotated[int, Meta(ge=1, le=1024)]
Bytes = Annotated[int, Meta(ge=1, le=2**50)]
Text = Annotated[str, Meta(pattern=r"\A[^\x00]+\Z")]
_Choice = TypeVar("_Choice")
Choices = Annotated[list[_Choice], Meta(min_length=1)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass
