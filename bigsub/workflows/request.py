"""What a fit is asked for, by `bigsub fit` or by a job, and what that means for a model."""

from dataclasses import dataclass, field, fields
from typing import Any

from bigsub.engine.registry import Method, method_named
from bigsub.errors import InputError
from bigsub.storage.model import Model

#: The settings that only some kernels have.
_KERNELS_WITH = {"gamma": ("rbf", "exponential", "poly"), "degree": ("poly",), "coef0": ("poly",)}


@dataclass(frozen=True)
class Request:
    """Whatever is None, or not among `settings`, is the model's own or else the default."""

    method: str | None = None
    refine: int = 0
    constraints: Any = None
    settings: dict[str, Any] = field(default_factory=dict)

    def resolved(self, model: Model) -> tuple[Method, Any]:
        """The method and its settings. Nothing that was asked for is ignored."""
        head = model.manifest.head if model.manifest else None
        asked = self.method or ("icdca" if self.constraints else None)
        method = method_named(head.method if head else asked or "pca")
        if self.constraints and method.name != "icdca":
            raise InputError("--constraints applies only to --method icdca.")
        if asked not in (None, method.name):
            raise _contradiction(model, "method", method.name, method_named(str(asked)).name)
        given = {name: value for name, value in self.settings.items() if value is not None}
        for name in sorted(given.keys() - {item.name for item in fields(method.settings)}):
            raise InputError(f"{_option(name)} does not apply to --method {method.name}.")
        settings = method.settings_of(head) if head else method.settings(**given)
        for name, value in given.items():
            if value != getattr(settings, name):
                raise _contradiction(model, name, getattr(settings, name), value)
            if name in _KERNELS_WITH and settings.kernel not in _KERNELS_WITH[name]:
                raise InputError(f"{_option(name)} does not apply to --kernel {settings.kernel}.")
        if self.refine and not getattr(settings, "can_be_refined", False):
            raise InputError("--refine applies only to --method pca, and to kpca on landmarks.")
        return method, settings


def _contradiction(model: Model, name: str, held: object, given: object) -> InputError:
    option = _option(name)
    made = f"without {option}" if held is None else f"with {option} {held}"
    return InputError(
        f"{model.folder} was fitted {made}, so it cannot go on with {option} {given}. "
        "Leave that out, or give a new folder for a new model."
    )


def _option(setting: str) -> str:
    return "-k" if setting == "n_components" else f"--{setting.replace('_', '-')}"
