"""How a replica is served."""

from msgspec import Struct


class Options(Struct, frozen=True, kw_only=True):
    """Named as the flags are."""

    host: str
    port: int
    served_model_name: str
    tokenizer: str | None
    stop_after_tokens: int | None
    slots: int
    max_body_bytes: int
