"""The runs of one data set under one protocol, and which of their orders are a sample."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..distances.matrix import DistanceMatrix
from ..files import read_json
from ..learners.outcome import Outcome
from ..measures import MEASURES, Measure
from ..orders.families import DRAWN, Role, is_usual, plain_family
from ..orders.order import Order
from .intervals import Ints
from .over_orders import Runs
from .reading.logged import Logs
from .reading.results_file import score_columns
from .record import Published
from .verdict import Confirmed

RunKey = tuple[str, str, str]  # method, order_id, seed
MOST_COLUMNS = 5  # of the main table, beside the mean


@dataclass
class ResultSet:
    """Nothing is ever pooled across two of these."""

    dataset: str
    protocol: str
    measure: Measure
    rows: pd.DataFrame  # every row, with the measure again as `accuracy`, and its order's `role`
    by_label: bool = False  # nothing records a draw, so the roles are those that the labels claim
    # The rest is known only for a study's or a stress test's own folder.
    orders: dict[str, Order] = field(default_factory=dict)  # by order_id
    outcomes: dict[RunKey, Outcome] = field(default_factory=dict)
    folders: dict[RunKey, Path] = field(default_factory=dict)
    matrices: dict[str, DistanceMatrix] = field(default_factory=dict)
    superclasses: dict[str, str] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    published: list[Published] = field(default_factory=list)
    confirmed: list[Confirmed] = field(default_factory=list)
    failed_searches: dict[str, str] = field(default_factory=dict)
    only_stress: bool = False  # every row is a stress test's
    errors: dict[RunKey, str] = field(default_factory=dict)
    outdated: dict[RunKey, str] = field(default_factory=dict)
    kept: dict[RunKey, str] = field(default_factory=dict)
    classifiers: dict[str, str] = field(default_factory=dict)  # "CNN" or "NME", by method
    logs: Logs = field(default_factory=lambda: Logs([], []))  # the rows that are from logs

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.dataset, self.protocol])) or "Results"

    def class_title(self, name: str) -> str:
        return self.titles.get(name, name)

    def classifier(self, method: str) -> str | None:
        """CNN or NME, for a method that has both: from its log, or from a run's run.json."""
        paths = (folder / "run.json" for key, folder in self.folders.items() if key[0] == method)
        if method in self.classifiers or not (path := next(filter(Path.exists, paths), None)):
            return self.classifiers.get(method)
        run = read_json(path)
        if (identity := run.get("identity", {})).get("method") in ("pycil", "pilot"):
            return str(identity["settings"].get("classifier", "cnn")).upper()
        return str(run.get("recipe", {}).get("readout", "")).upper() or None

    @cached_property
    def runs(self) -> pd.DataFrame:
        """The rows that have a result."""
        return self.rows.dropna(subset="accuracy")

    @cached_property
    def measures(self) -> list[str]:
        return [measure for measure in MEASURES if self.runs[measure].notna().any()]

    @cached_property
    def methods(self) -> list[str]:
        finished = set(self.runs["method"])
        return [method for method in self.rows["method"].unique() if method in finished]

    @cached_property
    def scores(self) -> list[str]:
        return [column for column in score_columns(self.rows) if self.rows[column].notna().any()]

    @cached_property
    def labelled_orders(self) -> pd.DataFrame:
        """A row for each label of an order, with its family, order_id and scores."""
        return self.rows.drop_duplicates(["order", "order_id"])[
            ["family", "order", "order_id", *self.scores]
        ]

    @cached_property
    def place(self) -> dict[str, int]:
        """The number by which `Runs` knows each order_id."""
        return {key: place for place, key in enumerate(self.rows["order_id"].unique())}

    @cached_property
    def labels(self) -> list[str]:
        """What to call each order, by its number."""
        named: dict[str, list[str]] = {key: [] for key in self.place}
        for label, key in self.labelled_orders[["order", "order_id"]].to_numpy():
            named[key].append(label)
        labels = pd.Series({key: " = ".join(own) for key, own in named.items()})
        # Joined studies may each have an "even-1" of their own.
        shared = set(labels[labels.duplicated()])
        return [f"{name} ({key})" if name in shared else name for key, name in labels.items()]

    @cached_property
    def phases(self) -> dict[str, tuple[tuple[str, ...], ...]]:
        """By label, of the orders whose files are at hand."""
        known = [key for key in self.place if key in self.orders]
        return {self.labels[self.place[key]]: self.orders[key].phases for key in known}

    @cached_property
    def families(self) -> dict[str, Ints]:
        """The numbers of each family's orders."""
        found: dict[str, list[int]] = {}
        for family, key in self.labelled_orders[["family", "order_id"]].to_numpy():
            found.setdefault(family, []).append(self.place[key])
        return {family: np.unique(orders) for family, orders in found.items()}

    @cached_property
    def roles(self) -> dict[str, Role]:
        """By family: `gather` has seen to it that each has one."""
        return dict(self.rows.drop_duplicates("family")[["family", "role"]].to_numpy())

    def of_role(self, *roles: Role) -> list[str]:
        return [family for family in self._finished if self.roles[family] in roles]

    @cached_property
    def _finished(self) -> list[str]:
        """The families with a result; before there is any, all."""
        ran = set(self.runs["family"])
        return [family for family in self.roles if family in ran or not ran]

    @property
    def finished_orders(self) -> Ints:
        return self.orders_of(self._finished)

    @cached_property
    def origins(self) -> list[dict[str, Any]]:
        """Of each order, by its number. Without its file, there is only its family's label."""
        family = dict(self.labelled_orders[["order_id", "family"]].to_numpy())
        return [
            dict(self.orders[key].origin) if key in self.orders else {"family": family[key]}
            for key in self.place
        ]

    @cached_property
    def kinds(self) -> list[str]:
        """Each order's family by its origin, whatever its label. Seed 1993's shuffle is icarl."""
        return [
            "icarl" if is_usual(o) else plain_family(str(o.get("family"))) for o in self.origins
        ]

    def of_origin(self, *families: str) -> list[int]:
        return [order for order, kind in enumerate(self.kinds) if kind in families]

    @cached_property
    def sets(self) -> Ints:
        """The number of each order's balanced set; -1 for an order that is in none."""
        found = np.full(len(self.origins), -1)
        numbers: dict[tuple[Any, Any], int] = {}
        for order in self.of_origin("balanced"):
            key = self.origins[order].get("seed"), self.origins[order].get("count")
            found[order] = numbers.setdefault(key, len(numbers))
        return found

    @cached_property
    def has_balanced(self) -> bool:
        return bool(self.runs["family"].isin(self.of_role("balanced")).any())

    @cached_property
    def shuffles(self) -> list[str]:
        """The families that sample all orders alike.

        A lone shuffle beside balanced ones is the user's own order, on which methods were tuned.
        It stays so beside shuffles that only one of the methods ran.
        """
        drawn = self.of_role("balanced", "random")
        if not self.has_balanced:
            return drawn
        methods = self.rows.groupby(["family", "order_id"])["method"].nunique()
        compared = (methods >= min(2, self.rows["method"].nunique())).groupby("family").sum()
        return [f for f in drawn if self.roles[f] == "balanced" or compared[f] > 1]

    @cached_property
    def pooled(self) -> list[str]:
        """The families that a mean over orders takes: the drawn ones, or the next best."""
        drawn = self.shuffles if self.has_balanced else self.of_role(*DRAWN)
        return drawn or self.of_role("listed") or self._finished

    @property
    def kind(self) -> str:
        """How the orders of a mean were drawn, if all in one way."""
        roles = {self.roles[family] for family in self.pooled}
        return roles.pop() if len(roles) == 1 and roles <= set(DRAWN) else ""

    def orders_of(self, families: list[str]) -> Ints:
        """Those that have a result."""
        ran = self.runs.loc[self.runs["family"].isin(families), "order_id"]
        return np.unique(ran.map(self.place).to_numpy(np.int64))

    @cached_property
    def columns(self) -> dict[str, Ints]:
        """What the main table shows beside the mean: single orders, and families of draws."""
        pooled, ran = self.orders_of(self.pooled), self.finished_orders
        usual = [k for k in ran if self.kinds[k] == "icarl" and pooled.tolist() != [k]]
        found = {self.labels[order]: np.array([order]) for order in usual}
        few = len(self.labels) <= MOST_COLUMNS and not self.has_balanced
        for family, role in self.roles.items():
            orders = np.intersect1d(self.families[family], ran)
            if np.array_equal(orders, pooled) or (role == "stress" and self.confirmed):
                continue
            if role in DRAWN and len(orders) > 1:
                if family not in self.shuffles or self.shuffles != self.pooled:
                    found[f"{len(orders)} {family}"] = orders
            elif family not in self.pooled or few:
                found |= {self.labels[order]: np.array([order]) for order in orders}
        standard = self.of_origin("hard-first", "clumped")
        first = sorted(
            found, key=lambda name: not (self.is_own(name) or found[name][0] in standard)
        )
        return {name: orders for name, orders in found.items() if name in first[:MOST_COLUMNS]}

    def is_own(self, label: str) -> bool:
        """Whether the user brought this order: as a file, a log, or the seed of their framework."""
        rows = self.rows[self.rows["order"].isin(label.split(" = "))]
        return bool((rows["role"].isin(["random", "listed"]) | (rows["family"] == "given")).any())

    @cached_property
    def chosen(self) -> list[str]:
        """The families that a search, a stress test or a person picked. They sample nothing."""
        beside_drawn = self.of_role("listed") if self.of_role(*DRAWN) else []
        picked = {*self.of_role("chosen", "stress"), *beside_drawn}
        return [family for family in self.roles if family in picked]

    @property
    def is_constrained(self) -> bool:
        """Whether the shuffles were drawn under rules, and so are not a sample of all orders."""
        shuffles = [self.origins[k] for k in self.of_origin("random", "balanced")]
        return bool(shuffles) and all("constraints" in origin for origin in shuffles)

    def table(self, measure: str, families: list[str] | None = None) -> dict[str, Runs]:
        """Each method's runs on these families. Two labels for the same phases are one order."""
        rows = self.runs.dropna(subset=measure)
        if families is not None:
            rows = rows[rows["family"].isin(families)]
        seeds = {seed: place for place, seed in enumerate(self.rows["seed"].unique())}
        keys = [rows["method"], rows["order_id"].map(self.place), rows["seed"].map(seeds)]
        cells = rows[measure].groupby(keys).mean().reset_index()
        order, seed = (cells[column].to_numpy(np.int64) for column in ("order_id", "seed"))
        every = Runs(order, seed, cells[[measure]].to_numpy(float))
        found = cells.groupby("method").indices
        return {
            name: every.where(np.asarray(found[name])) for name in self.methods if name in found
        }

    def curves(self) -> tuple[pd.DataFrame, str]:
        """`value` after each `step` for each method and order_id, and what a step is."""
        names = zip(*(self.runs[key] for key in ("method", "order_id", "seed")), strict=True)
        own = {key: c for key, c in zip(names, self.runs["curve"], strict=True) if c is not None}
        by_phase = bool(own.keys() - self.outcomes.keys())
        points = []
        for key, curve in (own | {k: r.accuracy for k, r in self.outcomes.items()}).items():
            sizes = [1] * len(curve) if by_phase else map(len, self.outcomes[key].phases)
            points += [(*key[:2], *point) for point in zip(accumulate(sizes), curve, strict=True)]
        frame = pd.DataFrame(points, columns=["method", "order_id", "step", "value"])
        means = frame.groupby(["method", "order_id", "step"], sort=False).mean().reset_index()
        return means, "Phase" if by_phase else "Classes seen"
