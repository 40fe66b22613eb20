"""Choose, stress and report class orders for class-incremental learning.

`__all__` is the public API. Each name is imported on first use, so that working with orders
never waits for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .version import __version__ as __version__

if TYPE_CHECKING:
    from .api import run_study as run_study
    from .api import stress_test as stress_test
    from .cil.method import Method as Method
    from .cil.methods.replay import Replay as Replay
    from .cil.phase import Phase as Phase
    from .cil.result import RunResult as RunResult
    from .datasets.from_torch import from_torch as from_torch
    from .distances.compute import compute_distances as compute_distances
    from .distances.matrix import DistanceMatrix as DistanceMatrix
    from .errors import InputError as InputError
    from .features.extract import compute_statistics as compute_statistics
    from .features.statistics import ClassStatistics as ClassStatistics
    from .learners.loading import load_model as load_model
    from .learners.single import run_order as run_order
    from .orders.constraints.rules import Constraints as Constraints
    from .orders.export import export_order as export_order
    from .orders.order import Order as Order
    from .orders.score import score_order as score_order
    from .orders.search import search_order as search_order
    from .predicting import predict_accuracy as predict_accuracy
    from .report.single_figure import plot as plot
    from .report.write import write_report as write_report
    from .surrogate.standard import make_order as make_order
    from .surrogate.standard import standard_orders as standard_orders

_HOMES = {
    "Method": "cil.method",
    "Replay": "cil.methods.replay",
    "Phase": "cil.phase",
    "RunResult": "cil.result",
    "run_order": "learners.single",
    "load_model": "learners.loading",
    "from_torch": "datasets.from_torch",
    "compute_distances": "distances.compute",
    "DistanceMatrix": "distances.matrix",
    "InputError": "errors",
    "compute_statistics": "features.extract",
    "ClassStatistics": "features.statistics",
    "export_order": "orders.export",
    "make_order": "surrogate.standard",
    "standard_orders": "surrogate.standard",
    "Constraints": "orders.constraints.rules",
    "Order": "orders.order",
    "score_order": "orders.score",
    "search_order": "orders.search",
    "plot": "report.single_figure",
    "write_report": "report.write",
    "run_study": "api",
    "stress_test": "api",
    "predict_accuracy": "predicting",
}
__all__ = sorted(["__version__", *_HOMES])


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    if not isinstance(found, type):
        found = import_module(".arguments", __name__).checked(found)
        found.__module__ = __name__  # where pickle looks for it
    return globals().setdefault(name, found)


def __dir__() -> list[str]:
    return list(__all__)
