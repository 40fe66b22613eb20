"""The tables of `--baseline-order`: each order against that one, and the classes that lose."""

from collections.abc import Sequence

from ..orders.families import DRAWN
from ..results.evidence import Evidence
from ..results.plans import LOSERS, Difference, Loss, losses
from .table import Table
from .wording import NOTHING, in_cell

MOST_ORDERS = 8


def plan_tables(evidence: Evidence, baseline: int, found: Sequence[Difference]) -> list[Table]:
    labels = evidence.labels
    difference = Table(
        f"Each order against {labels[baseline]}",
        f"Points of {evidence.measure_name}; positive is better. The 95% intervals are not widened "
        "for the number of orders.",
        ["Method", "Order", "Interval over", "Difference"],
        [[d.method, labels[d.order], d.over or NOTHING, in_cell(d.estimate)] for d in found],
        names=3,
    )
    # Someone's plan is of more interest than one more shuffle.
    families = sorted(evidence.families, key=lambda family: evidence.roles[family] in DRAWN)
    orders = [baseline, *(int(order) for name in families for order in evidence.families[name])]
    orders = list(dict.fromkeys(orders))
    return [difference, *(_losers(evidence, method, orders) for method in evidence.methods)]


def _losers(evidence: Evidence, method: str, orders: list[int]) -> Table:
    def title(name: str) -> str:
        return evidence.titles.get(name, name)

    def row(order: int, loss: Loss) -> list[str]:
        mistakes = ", ".join(f"{title(name)} ({share:.0f}%)" for name, share in loss.taken_for)
        names = [evidence.labels[order], str(loss.phase), title(loss.name), mistakes or NOTHING]
        return [*names, f"{loss.before:.1f}", f"{loss.after:.1f}"]

    found = [(o, loss) for o in orders[:MOST_ORDERS] for loss in losses(evidence, method, o)]
    note = f"For each phase, up to {LOSERS} old classes, and their accuracy before and after it. "
    if any(loss.at_the_end for _, loss in found):
        note += (
            "These runs keep only their last confusion matrix, so Taken for is the share of the "
            "class's mistakes after the last phase, among the classes that had arrived by this one."
        )
    else:
        note += "Taken for is the share of the class's test images that this phase turned wrong."
    if len(orders) > MOST_ORDERS:
        note += f" The first {MOST_ORDERS} orders of {len(orders)}."
    return Table(
        f"The old classes that lose most under {method}",
        note,
        ["Order", "Phase", "Class", "Taken for", "Before", "After"],
        [row(*pair) for pair in found],
        names=4,
    )
