"""From class statistics, or from a data set's hierarchy, to a distance matrix."""

import math
import os
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..datasets.catalog import is_builtin, load_manifest, resolve
from ..datasets.dataset import DatasetRef
from ..datasets.names import match_names
from ..errors import InputError, unknown
from ..features.statistics import ClassStatistics
from ..files import PathLike
from ..progress import log
from .matrix import DistanceMatrix, Settings
from .metrics import METRICS
from .wu_palmer import hierarchy

Array = NDArray[np.float64]

SHRINKAGES = ("auto", "none", "oas")


def compute_distances(
    statistics: ClassStatistics | PathLike | None = None,
    *,
    metric: str = "wd",
    dataset: PathLike | DatasetRef | None = None,
    root: PathLike | None = None,
    shrinkage: str = "auto",
    md_weight: float | str = 1.0,
    device: str = "auto",
) -> DistanceMatrix:
    """The distance between every two classes.

    Args:
        statistics: what `compute_statistics` gives, or its file. wu-palmer needs none.
        metric: wd, md-led, wu-palmer, bures, bhattacharyya, mmd, confusion or cosine.
        dataset: a name, manifest or class list whose classes are measured. By default, those of
            `statistics`.
        root: where the data set's images are, to be recorded for later commands.
        shrinkage: `none` adds 1e-6 I to each covariance, as He et al. do; `oas` is oracle
            approximating shrinkage; `auto` is `oas` if a class has no more samples than dimensions,
            or if the 1e-6 would decide md-led.
        md_weight: md-led is `md_weight * MD + LED`. `auto` gives both terms the same median.
    """
    metric, shrinkage = metric.lower(), shrinkage.lower()
    weight = _checked_options(metric, shrinkage, md_weight)
    source: object = "The class statistics"
    if isinstance(statistics, str | os.PathLike):
        source, statistics = statistics, ClassStatistics.load(statistics)
    ref = _recorded_dataset(statistics, dataset, root)
    if statistics is not None and dataset is not None:
        wanted = load_manifest(dataset).classes
        statistics = statistics.subset(match_names(wanted, statistics.classes, source))

    if METRICS[metric].reads == "hierarchy":
        if (described := dataset or ref) is None:
            raise InputError(f"{metric} needs a data set with a hierarchy. Pass --dataset.")
        manifest = load_manifest(described)
        matrix = DistanceMatrix(
            manifest.classes, METRICS[metric](*hierarchy(manifest)), metric=metric, dataset=ref
        )
        if statistics is None:
            return matrix
        return matrix.subset(match_names(statistics.classes, manifest.classes, source))

    if statistics is None:
        raise InputError(f"{metric} needs class statistics. Run 'classorder features' first.")
    distances, settings = _measure(statistics, metric, shrinkage, weight, device)
    return DistanceMatrix(
        statistics.classes,
        distances,
        metric=metric,
        proxy=statistics.proxy,
        dataset=ref,
        settings=settings,
    )


def _measure(
    statistics: ClassStatistics,
    name: str,
    shrinkage: str,
    weight: float | Literal["auto"],
    device: str,
) -> tuple[Array, Settings]:
    """The distances, and the settings that they were computed with. Only this needs torch."""
    from ..features.accumulate import float64_device
    from ..training.device import choose_device
    from .feature_space import Gaussians

    metric, on = METRICS[name], float64_device(choose_device(device))
    if metric.reads == "averages":
        return metric(statistics, on), {}
    if statistics.covariances is None:
        raise InputError(
            f"{name} needs covariances, and these statistics were made with --means-only. "
            "Use --metric cosine or mmd, or run 'classorder features' without --means-only."
        )
    gaussians = Gaussians(statistics, _chosen_shrinkage(statistics, shrinkage), on)
    settings: Settings = {"shrinkage": gaussians.shrinkage}
    if name != "md-led":
        return metric(gaussians).cpu().numpy(), settings
    *terms, from_ridge = metric(gaussians)
    if from_ridge > 0.5:
        mend = shrinkage == "auto" and gaussians.shrinkage == "none"
        log.warning(
            "With the 1e-6 ridge, %.0f%% of the Mahalanobis term comes from directions in which a "
            "class hardly varies. %s",
            100 * from_ridge,
            "So all classes get OAS shrinkage." if mend else "Consider --shrinkage oas.",
        )
        if mend:
            return _measure(statistics, name, "oas", weight, device)
    md, led = (term.cpu().numpy() for term in terms)
    settings["md_weight"] = weight = _balance(md, led) if weight == "auto" else weight
    return weight * md + led, settings


def _chosen_shrinkage(statistics: ClassStatistics, shrinkage: str) -> str:
    if shrinkage != "auto":
        return shrinkage
    smallest = int(statistics.counts.argmin())
    if statistics.counts[smallest] > statistics.dims:
        return "none"
    log.warning(
        "Class %r has %d samples in %d dimensions, too few for a full covariance, so all classes "
        "get OAS shrinkage. '--shrinkage none' keeps He et al.'s 1e-6 ridge.",
        statistics.classes[smallest],
        statistics.counts[smallest],
        statistics.dims,
    )
    return "oas"


def _balance(md: Array, led: Array) -> float:
    """The weight that gives MD the same median over pairs as LED."""
    pairs = np.triu(np.ones(md.shape, dtype=bool), 1)
    typical_md, typical_led = float(np.median(md[pairs])), float(np.median(led[pairs]))
    # Equal covariances leave LED at round-off, and a weight from that would erase MD.
    if typical_md == 0 or typical_led < 1e-12:
        raise InputError(
            "--md-weight auto has no scale to match: most classes have the same "
            f"{'mean' if typical_md == 0 else 'covariance'}. Give the weight as a number."
        )
    return typical_led / typical_md


def _checked_options(
    metric: str, shrinkage: str, md_weight: float | str
) -> float | Literal["auto"]:
    """Refuse an option that the metric would ignore, and return the weight."""
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)
    if shrinkage not in SHRINKAGES:
        raise unknown("shrinkage", shrinkage, SHRINKAGES)
    if shrinkage != "auto" and METRICS[metric].reads != "covariances":
        raise InputError(
            f"--shrinkage has no effect on --metric {metric}, which uses no covariance. "
            "Leave it out."
        )
    weight: float | Literal["auto"] = "auto"
    if str(md_weight).lower() != "auto":
        try:
            weight = float(md_weight)
        except ValueError:
            weight = math.nan
        if not 0 <= weight < math.inf:
            raise InputError(f"--md-weight must be 'auto' or a number from 0, not {md_weight!r}.")
    if weight != 1 and metric != "md-led":
        raise InputError(f"--md-weight belongs to --metric md-led, not {metric}. Leave it out.")
    return weight


def _recorded_dataset(
    statistics: ClassStatistics | None,
    dataset: PathLike | DatasetRef | None,
    root: PathLike | None,
) -> DatasetRef | None:
    inherited = statistics.dataset if statistics else None
    if dataset is None:
        if inherited is None and root is not None:
            raise InputError("--root has no data set to belong to. Pass --dataset too.")
        return inherited and resolve(inherited, root)
    ref = resolve(dataset, root)
    if inherited is None:
        return ref
    if not is_builtin(ref):  # only a choice of classes: the images are still the statistics' own
        return resolve(inherited, root)
    return resolve(ref, root or ref.root or inherited.root)
