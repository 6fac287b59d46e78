"""What the importers of saved models share."""

from collections.abc import Iterable

from watchybench.errors import InputError


def refuse_unknown(library: str, found: Iterable[str], known: str) -> None:
    """A field that a later release adds may change its predictions. `known` lists names between spaces."""
    if unknown := set(found).difference(known.split()):
        raise InputError(
            f"The {library} model has an unknown field, {min(unknown)!r}, that may change its predictions."
        )


def custom_objective(remedy: str) -> InputError:
    return InputError(f"The model has a custom objective, whose link is not stored in it. {remedy}")
