"""`classorder predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options
from .output import command, print_json, print_table


@command
def predict(
    folder: Annotated[Path, Argument(metavar="DIR", help="A study's or a stress test's folder.")],
    orders: Annotated[list[Path], Argument(metavar="ORDER...", help="Order files or flat lists.")],
    method: Annotated[
        str | None, Option(metavar="LABEL", help="Which learner, if the folder has several.")
    ] = None,
    measure: Annotated[
        str | None,
        Option(
            help="average_accuracy, final_accuracy or forgetting.",
            show_default="the stress test's, or average_accuracy",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Predict a learner's accuracy on other orders, from its finished runs. Trains nothing."""
    from ..predicting import predictions

    found = predictions(folder, orders, method, measure)
    if as_json:
        print_json(found.summary())
        return
    title = "gain in " * bool(found.baseline) + found.measure.replace("_", " ")
    print_table(
        ["order", title, "95% interval for one new test run"],
        ([name, f"{p.mean:.1f}", f"{p.low:.1f} to {p.high:.1f}"] for name, p in found.orders),
    )
    if (check := found.check).error is None:
        print("Too few shuffles were trained to check the model.")
    else:
        print(
            f"On {check.runs} runs left out of its fit, the model is off by {check.error:.2f} "
            f"points, and guessing their mean by {check.mean_error:.2f}"
            + ("." if check.r is None else f"; r = {check.r:.2f}.")
        )
