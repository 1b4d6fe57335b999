"""Face subspaces from more images than fit in memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bigsub.engine.compute import Compute
    from bigsub.engine.data import Data
    from bigsub.errors import BigsubError
    from bigsub.estimators.ccipca import CCIPCA
    from bigsub.estimators.discriminants import ICDCA, Fisherfaces
    from bigsub.estimators.kernel_pca import IncrementalKernelPCA
    from bigsub.estimators.loading import load
    from bigsub.estimators.pca import IncrementalPCA
    from bigsub.storage.store import open_store
    from bigsub.workflows.demo import demo
    from bigsub.workflows.draw import draw
    from bigsub.workflows.evaluate import evaluate
    from bigsub.workflows.export import export
    from bigsub.workflows.fit import fit
    from bigsub.workflows.forget import forget
    from bigsub.workflows.identify import identify
    from bigsub.workflows.ingest import ingest
    from bigsub.workflows.inspect import info, verify
    from bigsub.workflows.reading import Reading
    from bigsub.workflows.recognizer import Recognizer
    from bigsub.workflows.report import report
    from bigsub.workflows.run import run
    from bigsub.workflows.split import split
    from bigsub.workflows.transform import transform
    from bigsub.workflows.upkeep import clean, relabel, restore, rollback

__version__ = "0.2.0"

# Each name is imported on first use, so that the command line and the workers start quickly.
_HOMES = {
    "BigsubError": "errors",
    "CCIPCA": "estimators.ccipca",
    "Compute": "engine.compute",
    "Data": "engine.data",
    "Fisherfaces": "estimators.discriminants",
    "ICDCA": "estimators.discriminants",
    "IncrementalKernelPCA": "estimators.kernel_pca",
    "IncrementalPCA": "estimators.pca",
    "Reading": "workflows.reading",
    "Recognizer": "workflows.recognizer",
    "clean": "workflows.upkeep",
    "demo": "workflows.demo",
    "draw": "workflows.draw",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "fit": "workflows.fit",
    "forget": "workflows.forget",
    "identify": "workflows.identify",
    "info": "workflows.inspect",
    "ingest": "workflows.ingest",
    "load": "estimators.loading",
    "open_store": "storage.store",
    "relabel": "workflows.upkeep",
    "report": "workflows.report",
    "restore": "workflows.upkeep",
    "rollback": "workflows.upkeep",
    "run": "workflows.run",
    "split": "workflows.split",
    "transform": "workflows.transform",
    "verify": "workflows.inspect",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bigsub' has no attribute {name!r}")
    return getattr(import_module(f"bigsub.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
