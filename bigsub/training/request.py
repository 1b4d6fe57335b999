"""What a fit is asked for, by `bigsub fit` or by a job, and what that means for a model."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, cast

import msgspec

from bigsub.errors import InputError, check_count, check_names
from bigsub.messages import setting
from bigsub.methods.method import Method, settings_of, storable
from bigsub.methods.registry import METHODS, method_named, method_of
from bigsub.storage.locations import absolute, place
from bigsub.storage.model import Model

#: The settings that a model may be given anew.
CHANGEABLE = "tolerance", "weights"


@dataclass(frozen=True)
class FitRequest:
    """Whatever is None, or not among `settings`, is the model's own or else the default."""

    method: str | None = None
    refine: int = 0
    constraints: Any = None
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_count("refine", self.refine, least=0)
        known = {"method"}.union(*map(_takes, METHODS.values()))
        check_names(self.settings, known, "the settings of a fit")

    @classmethod
    def parsed(cls, text: str) -> "FitRequest":
        """From a method and its settings, as in "kpca:kernel=poly,degree=2"."""
        name, _, listed = text.partition(":")
        pairs = (item.partition("=") for item in listed.split(",") if item.strip())
        settings = {key.strip().replace("-", "_"): _value(value) for key, _, value in pairs}
        if "k" in settings:
            settings["n_components"] = settings.pop("k")
        for key in {"method", "refine"} & settings.keys():
            raise InputError(f"{key} cannot be given after the colon in {text}.")
        return cls(name.strip().lower(), settings=settings)

    def resolved(self, model: Model | None) -> Method[Any]:
        """The method with its settings. Nothing that was asked for is ignored."""
        head = model.head if model else None
        usual = (name for name, kind in METHODS.items() if kind.takes_links or not self.constraints)
        kind = method_named(head.method if head else self.method or next(usual))
        if self.method and method_named(self.method) is not kind:
            raise _contradiction(model, "method", kind.name, self.method)
        given = {name: value for name, value in self.settings.items() if value is not None}
        asked = {*given, *(name for name in ("refine", "constraints") if getattr(self, name))}
        for name in sorted(asked - _takes(kind)):
            others = " or ".join(key for key, other in METHODS.items() if name in _takes(other))
            chosen = setting("method", kind.name)
            raise InputError(f"`{name}` does not apply to {chosen}. It is for {others}.")
        if isinstance(given.get("n_components"), float) and not kind.takes_share:
            raise InputError(f"`n_components` must be a whole number for {kind.name}.")
        if isinstance(weights := given.get("weights"), str | PathLike):
            given["weights"] = absolute(weights) if place(weights).is_file() else str(weights)
        method = method_of(head) if head else _configured(kind, given)
        if changes := {name: given[name] for name in CHANGEABLE if name in given}:
            method = _configured(kind, storable(method) | changes)
        for name, value in given.items():
            if value != getattr(method, name):
                raise _contradiction(model, name, getattr(method, name), value)
        for name in sorted(asked & (unused := method.unused_settings()).keys()):
            raise InputError(f"`{name}` does not apply to {unused[name]}.")
        return method


def _value(text: str) -> Any:
    """A number, a truth value or a word. A name alone stands for true."""
    for convert in (int, float):
        with suppress(ValueError):
            return convert(text)
    truths = dict.fromkeys(["", "true", "yes"], True) | dict.fromkeys(["false", "no"], False)
    return truths.get(text.strip().lower(), text.strip())


def _takes(kind: type[Method[Any]]) -> set[str]:
    return {"refine", *settings_of(kind), *["constraints"] * kind.takes_links}


def _configured(kind: type[Method[Any]], settings: dict[str, Any]) -> Method[Any]:
    """Read as a stored model's settings are, so that no model is made that cannot be opened."""
    try:
        # The copy holds the defaults too, which must be stored.
        return replace(cast(Any, msgspec.convert(storable(settings), kind)))
    except msgspec.ValidationError as error:
        raise InputError(f"{str(error).replace('$.', '').rstrip('.')}.") from None


def _contradiction(model: Model | None, name: str, held: object, given: object) -> InputError:
    assert model is not None
    made = f"without `{name}`" if held is None else f"with {setting(name, held)}"
    return InputError(
        f"{model.folder} was fitted {made}, so it cannot go on with {setting(name, given)}. "
        "Leave that out, or give a new folder for a new model."
    )
