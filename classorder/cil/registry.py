"""Finding a method and its recipe by name."""

import importlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError, unknown
from ..files import PathLike
from ..training.recipe import Recipe, load_recipe

if TYPE_CHECKING:
    from .method import Method

# Name: the module and class under methods/, and a description.
METHODS = {
    "post-scaling": ("rescaling.PostScaling", "Replay; logits corrected for the class prior."),
    "icarl": ("icarl.Icarl", "Replay; the nearest mean of exemplars."),
    "eeil": ("two_stage.Eeil", "Replay; then fine-tuning on a balanced set."),
    "lsil": ("two_stage.Lsil", "Replay; new logits rescaled on a held-out set. Also named bic."),
    "il2m": ("rescaling.Il2m", "Replay; old logits rectified by stored statistics."),
    "wa": ("rescaling.WeightAligning", "Replay; new weights aligned to the old ones' norm."),
    "replay": ("replay.Replay", "Replay and distillation, with no correction."),
    "finetune": ("replay.Finetune", "New classes only: the lower reference."),
    "lwf": ("lwf.Lwf", "No exemplars; distillation, and cross-entropy among the new classes."),
    "joint": ("replay.Joint", "All images seen so far: the upper reference."),
    "spb": ("spb.Spb", "No exemplars; cosine classifier and reciprocal weights."),
    "spb-i": ("spb.SpbI", "SPB with a class-independent learner."),
    "spb-m": ("spb.SpbM", "SPB with one classifier for each rotation."),
    "lwf-e": ("embedding.LwfE", "No exemplars; an embedding held near its old outputs."),
    "ewc-e": ("embedding.EwcE", "No exemplars; an embedding's weights held by their Fisher terms."),
    "mas-e": ("embedding.MasE", "No exemplars; an embedding's weights held by their sensitivity."),
    "sdc": ("embedding.Sdc", "MAS-E with old class means moved along the drift."),
    "lucir": ("cosine.Lucir", "Cosine classifier, feature distillation and margin ranking."),
    "topic": ("topic.Topic", "Few-shot; a neural gas of anchor images."),
}
# These are not trained. Each is a class of its name in learners/frozen/.
CLOSED_FORM = {
    "ncm": "Frozen backbone; the cosine to each class's mean. Also named simplecil.",
    "ridge": "Frozen backbone; ridge regression to one-hot targets.",
    "ranpac": "Frozen backbone; ridge regression on 10,000 random features.",
    "fecam": "Frozen backbone; each class's own Mahalanobis distance.",
    "slda": "Frozen backbone; class means and one shared covariance.",
}
ALIASES = {"simplecil": "ncm", "bic": "lsil"}
FAMILIES = ("embedding", "cosine")  # base classes that have a table in recipes


def closed_form_name(method: object) -> str | None:
    """The name as `CLOSED_FORM` spells it, or None for any other method."""
    name = _spelled(method) if isinstance(method, str) else None
    return name if name in CLOSED_FORM else None


def is_known(method: str) -> bool:
    return ":" in method or _spelled(method) in METHODS | CLOSED_FORM


def find_method(method: "str | type[Method]") -> "type[Method]":
    """A built-in name, or MODULE:CLASS, where the module may be a file in the current folder."""
    from .method import Method

    if not isinstance(method, str):
        kind: Any = method
    elif ":" in method:
        kind = _import_class(method)
    else:
        if (name := _spelled(method)) in CLOSED_FORM:
            raise InputError(f"{name} has a formula in place of a recipe and a trained network.")
        if name not in METHODS:
            raise unknown("method", method, [*METHODS, *CLOSED_FORM, "MODULE:CLASS"])
        module, class_name = METHODS[name][0].split(".")
        kind = getattr(importlib.import_module(f".methods.{module}", __package__), class_name)
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        raise InputError(f"{method} is not a subclass of classorder.Method.")
    return kind


def is_builtin(kind: "type[Method]") -> bool:
    return kind.__module__.startswith(f"{__package__}.methods.")


def method_label(kind: "type[Method]") -> str:
    return kind.name if is_builtin(kind) else f"{kind.__module__}:{kind.__qualname__}"


def ancestor_names(kind: "type[Method]") -> list[str]:
    """The names of the method and of those that it derives from, oldest first."""
    return [vars(base)["name"] for base in reversed(kind.__mro__) if "name" in vars(base)]


def method_recipe(
    kind: "type[Method]", recipe: PathLike | None, settings: Mapping[str, Any] | None
) -> Recipe:
    """A recipe's tables apply to the method of that name, and to those derived from it."""
    sections = ancestor_names(kind)
    known = [*METHODS, *FAMILIES, *sections[1:]]
    return load_recipe(
        recipe, settings, kind=kind.recipe_type, sections=sections, known_sections=known
    )


def _spelled(method: str) -> str:
    name = method.strip().lower().replace("_", "-")
    return ALIASES.get(name, name)


def _import_class(reference: str) -> Any:
    module_name, _, class_name = reference.rpartition(":")
    module_name = module_name.removesuffix(".py")
    if not all(part.isidentifier() for part in module_name.split(".")):
        raise InputError(f"--method {reference}: write MODULE:CLASS, such as my_module:MyMethod.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"--method {reference}: {error}. It must be in the current folder, or installed."
        ) from error
    if not hasattr(module, class_name):
        raise InputError(f"--method {reference}: {module.__file__} has no {class_name!r}.")
    return getattr(module, class_name)
