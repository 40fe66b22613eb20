"""An experiment's distance matrices and its guide, each computed once and kept under a hash."""

import re
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.catalog import load_manifest, resolve
from ..datasets.dataset import Dataset
from ..datasets.load import load_dataset
from ..datasets.names import match_names
from ..distances.compute import compute_distances
from ..distances.matrix import DistanceMatrix
from ..errors import InputError
from ..features.backbone import SIZES
from ..features.extract import compute_statistics
from ..files import existing_file, set_aside
from ..hashing import digest, file_sha256
from ..learners import legacy
from ..learners.revisions import without_unused
from ..orders.constraints.rules import as_constraints
from ..orders.order import Order
from ..progress import log
from ..surrogate.guide import Guide
from ..surrogate.guide_sources import GuideSource
from ..surrogate.standard import guided_order, stored_order
from ..training.networks import PRETRAINED, find_pretrained, located
from ..training.recipe import Recipe, load_recipe
from .spec import MatrixSpec, Study

CACHE = "cache"


def slug(label: str) -> str:
    """A label as a file's name, on any system."""
    return re.sub(r"[^\w+-]+", "_", label)[:60]


def content_key(matrix: DistanceMatrix) -> str:
    return digest([matrix.classes, matrix.distances.tobytes()])[:12]


class Matrices:
    def __init__(self, study: Study, folder: Path, device: str) -> None:
        self.study, self.folder, self.device = study, folder, device
        self.ref = resolve(study.dataset, study.root)
        self.manifest = load_manifest(self.ref)
        # Until this is set, nothing is trained or written, and `find` may return None.
        self.may_compute = False
        self.asked: dict[MatrixSpec, DistanceMatrix | None] = {}

    def find(self, spec: MatrixSpec) -> DistanceMatrix | None:
        """The matrix over the data set's classes. Each one asked for becomes a score column."""
        spec = spec.matrix
        if self.asked.get(spec) is None:
            found = self._load_or_compute(spec)
            self.asked[spec] = found and self._of_our_classes(found, spec)
        return self.asked[spec]

    @cached_property
    def guide_source(self) -> GuideSource:
        study, features = self.study, self.study.features
        if study.guide and Path(study.guide).is_relative_to(self.folder):
            raise InputError(
                f"--guide {study.guide}: is inside --out, so it would change with every run."
            )
        recipe = features.recipe or study.recipe
        loading = study.given("download", "skip_unreadable")
        return GuideSource(
            study.guide, self.ref, recipe, features.settings, loading, self.device, features.seed
        )

    def guide(self) -> Guide:
        """It may train a proxy."""
        if (source := self.guide_source).version:
            return source.guide()
        path = self.folder / CACHE / f"guide-{digest([source.found.key, source.seed])[:12]}.npz"
        if not self.is_cached(path, Guide.load):
            source.guide().save(path)
        return Guide.load(path)

    def guided(self, family: str, like: Order) -> Order | None:
        """With the phase sizes of `like`. It is kept, so a resumed experiment has the same one."""
        source, rules = self.guide_source, as_constraints(self.study.constraints)
        if stored := stored_order(family, like, None if rules else source.version):
            return stored
        key = digest([source.found.key, family, like.sizes, rules.to_dict()])[:12]
        path = self.folder / CACHE / f"order-{key}.json"
        read = partial(Order.load, dataset=self.ref)
        if not self.is_cached(path, read):
            if not self.may_compute:
                return None
            guided_order(family, like, rules, self.guide(), source.found.saw_test).save(path)
        return read(path)

    def stand_in(self) -> DistanceMatrix:
        """Any distances, for checking a study and timing it before the real ones exist."""
        places = np.arange(len(self.manifest.classes))
        return DistanceMatrix(self.manifest.classes, abs(places - places[:, None]))

    def labels(self) -> dict[str, MatrixSpec]:
        own = {spec.matrix: spec.label for spec in self.study.scores}
        labelled: dict[str, MatrixSpec] = {}
        for spec in self.asked:
            label = own.get(spec) or spec.matrix_name
            if labelled.setdefault(label, spec) != spec:
                raise InputError(f"Two matrices are called {label!r}. Label them under scores.")
        return labelled

    def is_cached(self, path: Path, read: Callable[[Path], object]) -> bool:
        """Whether a file of the cache is there and whole. A damaged one is set aside."""
        if not path.exists():
            return False
        try:
            read(path)
        except InputError:
            if self.may_compute:
                set_aside(path)
            return False
        return True

    def _load_or_compute(self, spec: MatrixSpec) -> DistanceMatrix | None:
        if spec.distances:
            return DistanceMatrix.load(spec.distances)
        if spec.metric == "wu-palmer":
            return compute_distances(metric=spec.metric, dataset=self.ref)
        options, inputs = self._features(spec)
        measured = spec.model_dump(include={"metric", "shrinkage", "md_weight"})
        path = self.folder / CACHE / f"{spec.metric}-{digest([inputs, measured])[:12]}.npz"
        if spec.uses_proxy and not spec.proxy.startswith(PRETRAINED) and not path.exists():
            # Another matrix would give other orders, so one from release 0.1's recipe still holds.
            then = legacy.matrix_inputs(inputs, options)
            earlier = path.with_name(f"{spec.metric}-{digest([then, measured])[:12]}.npz")
            path = earlier if earlier.exists() else path
        if not self.is_cached(path, DistanceMatrix.load):
            if not self.may_compute:
                return None
            log.info("Computing the %s distances.", spec.matrix_name)
            cache = path.with_name(f"stats-{digest(inputs)[:12]}.npz")
            statistics = compute_statistics(self.ref, cache=cache, device=self.device, **options)
            compute_distances(statistics, device=self.device, **measured).save(path)
        return DistanceMatrix.load(path)

    def _features(self, spec: MatrixSpec) -> tuple[dict[str, Any], list[Any]]:
        """The options of `compute_statistics`, and all that decides its result."""
        study, features = self.study, self.study.features
        common = {"dims": features.dims, "seed": features.seed}
        if spec.embeddings:
            common["means_only"] = spec.metric == "cosine"
            contents = file_sha256(existing_file(spec.embeddings))
            return common | {"embeddings": spec.embeddings}, [common, contents]
        options: dict[str, Any] = common | {"proxy": spec.proxy}
        inputs = [options, self._data.fingerprint, self._data.flip]
        if not spec.proxy.startswith(PRETRAINED):
            inputs.append(without_unused(self._recipe.model_dump(mode="json")))
            recipe = features.recipe or study.recipe
            options = options | {"recipe": recipe, "settings": features.settings}
        else:  # the table's other keys are for the proxies that are trained
            own = {key: value for key, value in sorted(features.set.items()) if key in SIZES}
            if features.set.get("precision") == "bfloat16":
                own["precision"] = "bfloat16"
            model = find_pretrained(proxy := located(spec.proxy, study.folder))
            inputs += [own] * bool(own) + ([] if model.is_timm_name else [model.fingerprint])
            options = options | {"proxy": proxy, "settings": own}
        return options | {"skip_unreadable": study.skip_unreadable}, inputs

    @cached_property
    def _recipe(self) -> Recipe:
        features = self.study.features
        return load_recipe(features.recipe or self.study.recipe, features.settings)

    @cached_property
    def _data(self) -> Dataset:
        fetching = self.study.given("download", "skip_unreadable")
        return load_dataset(self.ref, image_size=self._recipe.image_size, **fetching)

    def _of_our_classes(self, matrix: DistanceMatrix, spec: MatrixSpec) -> DistanceMatrix:
        classes = self.manifest.classes
        source = f"The classes of {self.manifest.name}, in the matrix {spec.matrix_name}"
        return DistanceMatrix(
            classes,
            matrix.subset(match_names(classes, matrix.classes, source)).distances,
            metric=matrix.metric,
            proxy=matrix.proxy,
            dataset=self.ref,
            settings=matrix.settings,
        )
