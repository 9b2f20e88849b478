"""What is said of a model that is not modelled."""

from collections.abc import Iterable

from dryserve.errors import InputError


def not_modelled(name: str, mechanisms: Iterable[str]) -> InputError:
    return InputError(
        f"model: {name} has {' and '.join(mechanisms)}, which dryserve does not model. See "
        "`dryserve list models` for the models and mechanisms that it does."
    )
