"""An order's role in the statistics, which comes from how it was drawn."""

from collections.abc import Mapping
from typing import Any, Literal

from .named import NAMED

# After the three ways to draw one: optimised or fixed by a rule; picked for its accuracy; and
# listed in a file that does not say where it came from.
Role = Literal["random", "even", "group", "chosen", "stress", "listed"]
DRAWN: tuple[Role, ...] = ("random", "even", "group")

_BY_NAME: dict[str, Role] = {
    **{role: role for role in DRAWN},
    **dict.fromkeys(("given", "greedy", "global", "exact", "coarse", *NAMED), "chosen"),
    **dict.fromkeys(("worst", "best", "search"), "stress"),
    "icarl": "random",
}


def role_of(origin: Mapping[str, Any]) -> Role:
    if "stress" in origin:
        return "stress"
    return "chosen" if "solver" in origin else role_named(str(origin.get("family")))


def role_named(family: str) -> Role:
    """The role of our own family of this name."""
    return _BY_NAME.get(family.casefold(), "listed")
