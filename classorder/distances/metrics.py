"""The registry of metrics. Importing it is quick: a metric's code is loaded when it is used."""

from importlib import import_module
from typing import Any, Literal, NamedTuple


class Metric(NamedTuple):
    function: str  # in this package
    # Its arguments: Gaussians; statistics and a device; or the classes' nodes and their parents.
    reads: Literal["covariances", "averages", "hierarchy"]
    description: str

    def __call__(self, *arguments: Any) -> Any:
        module, name = self.function.split(".")
        return getattr(import_module(f".{module}", __package__), name)(*arguments)


METRICS = {
    "wd": Metric(
        "feature_space.wasserstein",
        "covariances",
        "Wasserstein distance between class Gaussians, as He et al. define it (Eq. 2)",
    ),
    "md-led": Metric(
        "feature_space.mahalanobis_and_log_euclidean",
        "covariances",
        "Mahalanobis distance of means plus log-Euclidean distance of covariances (Eq. 3)",
    ),
    "wu-palmer": Metric(
        "wu_palmer.wu_palmer",
        "hierarchy",
        "One minus Wu-Palmer similarity in WordNet or a taxonomy (Eq. 1); needs no images",
    ),
    "bures": Metric(
        "feature_space.bures",
        "covariances",
        "Exact squared 2-Wasserstein distance between class Gaussians",
    ),
    "bhattacharyya": Metric(
        "feature_space.bhattacharyya",
        "covariances",
        "Bhattacharyya distance between class Gaussians",
    ),
    "mmd": Metric(
        "feature_space.mmd",
        "averages",
        "Squared maximum mean discrepancy under a Gaussian kernel, by random Fourier features",
    ),
    "confusion": Metric(
        "feature_space.confusion",
        "averages",
        "One minus how often the supervised proxy takes one class for the other",
    ),
    "cosine": Metric(
        "feature_space.cosine",
        "averages",
        "One minus the cosine of the class means; one vector a class is enough",
    ),
}
