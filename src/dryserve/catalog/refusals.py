"""What is said of a model that is not modelled."""

from collections.abc import Iterable

from dryserve.errors import InputError

ENCODER = "an encoder or pooling head (embeddings, reranking)"
# Refused by name, without a trip to the Hub.
WELL_KNOWN_ENCODERS = (
    "BAAI/bge-large-en",
    "BAAI/bge-reranker-v2-m3",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "intfloat/multilingual-e5-large",
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
)


def not_modelled(name: str, mechanisms: Iterable[str]) -> InputError:
    return InputError(
        f"model: {name} has {' and '.join(mechanisms)}, which dryserve does not model. See "
        "`dryserve list models` for the models and mechanisms that it does."
    )
