"""The methods, by name."""

from collections.abc import Iterable
from typing import Any

import msgspec

from bigsub.errors import check_choice
from bigsub.methods.ccipca import Ccipca
from bigsub.methods.discriminant.method import Fisher, Icdca
from bigsub.methods.kpca.method import KernelPca
from bigsub.methods.method import Method
from bigsub.methods.pca.method import Pca
from bigsub.storage.versions import Snapshot

#: The first that suits a request is its default.
METHODS: dict[str, type[Method[Any]]] = {}


def register(method: type[Method[Any]]) -> None:
    METHODS[method.name] = method


def method_named(name: str) -> type[Method[Any]]:
    check_choice("method", name, METHODS)
    return METHODS[name]


def method_of(snapshot: Snapshot) -> Method[Any]:
    """The method of a stored model, with its settings."""
    return msgspec.convert(snapshot.settings, method_named(snapshot.method))


def describe(name: str, summary: dict[str, Any]) -> Iterable[str]:
    """Sentences for a stored model's figures, if it has any and its method is registered."""
    return METHODS[name].describe(summary) if summary and name in METHODS else ()


register(Pca)
register(KernelPca)
register(Fisher)
register(Icdca)
register(Ccipca)
