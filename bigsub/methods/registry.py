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
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.versions import Snapshot

#: The first that suits a request is its default.
METHODS: dict[str, type[Method[Any]]] = {}


#: What `compare` takes unless it is told. CCIPCA is only a baseline, and slow.
USUALLY_COMPARED = Pca.name, KernelPca.name, Fisher.name, Icdca.name
#: More than there may be people, since the further components help to tell strangers from them.
RECOGNISER_COMPONENTS = 100
MOST_EMBEDDING_COMPONENTS = 512


def register(method: type[Method[Any]]) -> None:
    METHODS[method.name] = method


def method_named(name: str) -> type[Method[Any]]:
    check_choice("method", name, METHODS)
    return METHODS[name]


def method_of(snapshot: Snapshot) -> Method[Any]:
    """The method of a stored model, with its settings."""
    return msgspec.convert(snapshot.settings, method_named(snapshot.method))


def recogniser_for(stored: ImageFormat) -> tuple[str, dict[str, Any]]:
    """A method and its settings. A network has learnt from far more people, and is left alone."""
    if stored.descriptor and stored.descriptor.network:
        k = min(stored.n_features, MOST_EMBEDDING_COMPONENTS)
        return Pca.name, {"n_components": k, "center": "none"}
    return Icdca.name, {"n_components": RECOGNISER_COMPONENTS}


def describe(name: str, summary: dict[str, Any]) -> Iterable[str]:
    """Sentences for a stored model's figures, if it has any and its method is registered."""
    return METHODS[name].describe(summary) if summary and name in METHODS else ()


register(Pca)
register(KernelPca)
register(Fisher)
register(Icdca)
register(Ccipca)
