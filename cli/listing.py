"""The `list` command."""

from collections.abc import Callable
from typing import Annotated

from typer import Argument

from ..errors import unknown
from . import options
from .output import command, print_json, print_table


@command
def list_names(
    kind: Annotated[str, Argument(help="datasets, methods, recipes or metrics.")],
    as_json: options.Json = False,
) -> None:
    """List the built-in data sets, methods, recipes or metrics."""
    from ..cil.registry import CLOSED_FORM, METHODS
    from ..datasets.catalog import builtin_datasets
    from ..distances.metrics import METRICS
    from ..training.recipe import builtin_recipes

    kinds: dict[str, Callable[[], dict[str, str]]] = {
        "datasets": builtin_datasets,
        "methods": lambda: {name: about for name, (_, about) in METHODS.items()} | CLOSED_FORM,
        "recipes": builtin_recipes,
        "metrics": lambda: {name: metric.description for name, metric in METRICS.items()},
    }
    if kind not in kinds:
        raise unknown("list", kind, kinds)
    descriptions = kinds[kind]()
    if as_json:
        print_json({kind: descriptions})
    else:
        print_table(["name", "description"], descriptions.items())
