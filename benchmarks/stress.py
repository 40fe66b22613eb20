"""What `classorder stress` finds for real learners, and how well its model predicts.

    python benchmarks/stress.py spread prediction final six other speed --root DATA

spread      the confirmed spread in average accuracy on cifar25, beside other ways to choose orders
prediction  unseen shuffles, from the first five runs of those searches
final       the confirmed spread in final accuracy of plain replay
six         six classes, where all 90 orders are trained and so the truth is known
other       as spread, on 20 other classes of CIFAR-100 with a large first phase
speed       the time to fit the model and propose orders, at 100 and 1,000 classes

Every search starts from shuffles. standard_orders.py measures the guided one.
Runs are kept under --out, so the script resumes, and processes with other tables can share it.
A * marks what was never looked at while the model was developed. docs/measurements.md has the
tables.
"""

import argparse
import json
import logging
import sys
import time
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np
from measuring import OUT, in_own_process, peak_megabytes, print_markdown

import classorder as co
from classorder.datasets.catalog import load_manifest
from classorder.experiments.trained_runs import trained_runs
from classorder.learners.outcome import Outcome
from classorder.orders.constraints.space import OrderSpace
from classorder.orders.phases import cut
from classorder.surrogate.fitted.classwise import Observed
from classorder.surrogate.fitted.explanation import class_ease
from classorder.surrogate.fitted.predictor import fit_predictor
from classorder.surrogate.fitted.proposals import Search

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from planted_learners import Planted

SMALL = {"image_size": 16, "padding": 2}
LEARNERS = {
    "post-scaling": ("post-scaling", {}),
    "replay": ("replay", {"distill": False}),
    "il2m": ("il2m", {}),
    "spb": ("spb", {}),
}
UNTOUCHED = {"il2m", "spb", "other", "six"}
TRAINED_ALIKE = [("post-scaling",), ("replay", "il2m"), ("spb",)]  # one study each, to share work
SHUFFLES = 20


class Bench:
    """One data set, its phases and its recipe."""

    def __init__(self, options, name, sizes, epochs, classes=None):
        self.name, self.sizes, self.root = name, sizes, options.root.resolve()
        self.settings = SMALL | {"epochs": epochs}
        self.folder = options.out.resolve() / f"{name}-{epochs}-epochs"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.dataset = name
        if classes:
            self.dataset = str(self.folder / f"{name}.json")
            manifest = {"name": name, "reader": "cifar100", "classes": classes}
            header = {"format": "classorder-manifest", "version": 1}
            Path(self.dataset).write_text(json.dumps(header | manifest))

    def stress(self, labels, **options):
        """Each learner's result, with its search's runs and its shuffles."""
        out, study = self.folder / "+".join(labels), self.folder / f"{'+'.join(labels)}.toml"
        lines = [f"dataset = {json.dumps(self.dataset)}", f"root = {json.dumps(str(self.root))}"]
        for label in labels:
            method, own = LEARNERS[label]
            lines += ["[[methods]]", f'label = "{label}"', f'method = "{method}"', "[methods.set]"]
            lines += [f"{key} = {json.dumps(v)}" for key, v in (self.settings | own).items()]
        study.write_text("\n".join(lines))
        options = {"shuffles": SHUFFLES, "workers": 1, "guide": "none"} | options
        found = co.stress_test(study, phases=self.sizes, out=out, **options)
        results = found.get("learners") or {options.get("method", labels[0]): found}
        return {label: (own, trained_runs(out, label)[0][0]) for label, own in results.items()}

    def value(self, label, order, measure="average_accuracy"):
        """Of one test run, with a seed that no stress test uses."""
        method, own = LEARNERS[label]
        out, shared = self.folder / "given" / f"{label}-{order.id}-0", self.folder / "shared"
        if not (out / "result.json").exists():
            data = {"dataset": self.dataset, "root": self.root, "settings": self.settings | own}
            co.run_order(order, method=method, seed=0, out=out, shared=shared, **data)
        return getattr(Outcome.load(out), measure)

    @cache  # noqa: B019
    def rivals(self):
        """The orders that distances alone call worst and best."""
        path = self.folder / "wd.npz"
        if not path.exists():
            settings = SMALL | {"epochs": 10}
            statistics = co.compute_statistics(self.dataset, root=self.root, settings=settings)
            co.compute_distances(statistics, metric="wd").save(path)
        options = {"distances": co.DistanceMatrix.load(path), "phases": self.sizes}
        return {
            "EDGE": [co.make_order(name, **options) for name in ("edge-hard", "edge-easy")],
            "score": [
                co.search_order(solver="global", maximize=m, **options) for m in (True, False)
            ],
        }

    def title(self, label):
        return label + "*" * bool(UNTOUCHED & {label, self.name})


def cifar25(options):
    return Bench(options, "cifar25", [5] * 5, options.epochs)


def other_classes(count, seed):
    rest = sorted(set(load_manifest("cifar100").classes) - set(load_manifest("cifar25").classes))
    return sorted(np.random.default_rng(seed).choice(rest, count, replace=False).tolist())


def studies(options):
    return [labels for labels in TRAINED_ALIKE if set(labels) & set(options.learners)]


def confirmed(title, result, runs):
    values = [run.value(result["measure"]) for run in runs.shuffles]
    spread = result["spread"]
    return {
        "learner": title,
        f"{len(values)} shuffles": f"{min(values):.1f} to {max(values):.1f}",
        "worst, best": f"{result['worst']['mean']:.1f}, {result['best']['mean']:.1f}",
        "spread (95%)": f"{spread['mean']:.1f} ({spread['low']:.1f} to {spread['high']:.1f})",
        "over their range": f"{spread['mean'] / np.ptp(values):.2f}",
    }


def spread_rows(bench, labels):
    for label, (result, runs) in bench.stress(labels).items():
        ease = class_ease(runs.runs)
        hard_first = sorted(ease, key=ease.get)
        by_ease = [co.Order(cut(names, bench.sizes)) for names in (hard_first, hard_first[::-1])]
        row = confirmed(bench.title(label), result, runs) | {"ease": f"{result['ease']:.1f}"}
        for name, orders in (bench.rivals() | {"sorted by ease": by_ease}).items():
            worst, best = (bench.value(label, order) for order in orders)
            row[name] = f"{worst:.1f}, {best:.1f} ({best - worst:.1f})"
        yield row


def spread(options):
    return [row for labels in studies(options) for row in spread_rows(cifar25(options), labels)]


def other(options):
    bench = Bench(options, "other", [8, 4, 4, 4], options.epochs, other_classes(20, 0))
    return list(spread_rows(bench, ("post-scaling",)))


def final(options):
    found = cifar25(options).stress(("replay", "il2m"), method="replay", measure="final_accuracy")
    return [confirmed("replay", *found["replay"])]


def prediction(options):
    """Three test shuffles set the level, as by default, and the others judge; six times over."""
    bench, rows = cifar25(options), []
    reports = {
        "confusion": {},
        "per class": {"confusion": None},
        "curve and distances": {"confusion": None, "per_class": None},
    }
    for labels in studies(options):
        for label, (_, runs) in bench.stress(labels).items():
            for report, hidden in reports.items():
                five = [
                    Observed(run.outcome.model_copy(update=hidden), shuffle=run.shuffle)
                    for run in runs.runs[:5]
                ]
                distances = None
                if "per_class" in hidden:
                    bench.rivals()
                    distances = co.DistanceMatrix.load(bench.folder / "wd.npz")
                turns = [judged(five, runs.shuffles, at, distances) for at in range(0, 18, 3)]
                means = {key: f"{fmean(turn[key] for turn in turns):.2f}" for key in turns[0]}
                rows.append({"learner": bench.title(label), "from": report} | means)
    return rows


def judged(runs, shuffles, start, distances):
    level, rest = shuffles[start : start + 3], shuffles[:start] + shuffles[start + 3 :]
    predictor = fit_predictor(runs, "average_accuracy", level, distances)
    truth = np.array([run.outcome.average_accuracy for run in rest])
    guesses = [predictor.predict(co.Order(run.outcome.phases)) for run in rest]
    mean, low, high = np.array([(guess.mean, guess.low, guess.high) for guess in guesses]).T
    return {
        "r": np.corrcoef(mean, truth)[0, 1] if np.ptp(mean) else 0,
        "error": np.abs(mean - truth).mean(),
        "error of their own mean": np.abs(truth - truth.mean()).mean(),
        "covered": np.mean((low <= truth) & (truth <= high)),
        "width": np.mean(high - low),
    }


def six(options):
    classes, label, rows = other_classes(6, 1), "post-scaling", []
    bench = Bench(options, "six", [2, 2, 2], options.epochs, classes)
    space = OrderSpace(classes, bench.sizes, None)
    orders = [co.Order(space.names(phase)) for phase in space.listed]
    for measure in "average_accuracy", "final_accuracy":
        truth = {order.id: bench.value(label, order, measure) for order in orders}
        ranked = sorted(truth, key=truth.get)
        result, _ = bench.stress((label,), measure=measure, shuffles=3)[label]
        ours = [co.Order.load(result[end]["order"]).id for end in ("worst", "best")]
        pairs = {"truth": [ranked[0], ranked[-1]], "stress": ours}
        pairs |= {name: [order.id for order in two] for name, two in bench.rivals().items()}
        for name, (worst, best) in pairs.items():
            rows.append(
                {
                    "measure*": measure,
                    "orders": name,
                    "worst: rank from below": f"{ranked.index(worst) + 1} ({truth[worst]:.1f})",
                    "best: rank from above": f"{90 - ranked.index(best)} ({truth[best]:.1f})",
                }
            )
    return rows


def speed_row(classes, per_phase):
    """One round's fit and proposals, from eight runs of a planted learner with a confusion."""
    sizes = (per_phase,) * (classes // per_phase)
    learner = Planted.drawn(0, sizes, ease=10, pairs=classes // 5, decay=0.2, reports="confusion")
    space = learner.space()
    orders = [co.Order(space.names(phase)) for phase in space.shuffles(8, 0)]
    runs = [Observed(learner.outcome(order, seed)) for seed, order in enumerate(orders)]
    started = time.perf_counter()
    ends = Search(space, "average_accuracy", 0).propose(1, runs)
    seconds = time.perf_counter() - started
    worst, best = (learner.truth(learner.phase_of(end.order))[0] for end in ends)
    shuffled = learner.truth(space.shuffles(20, 1))
    row = {"classes": classes, "phases": len(sizes), "seconds": seconds}
    return row | {"peak MB": peak_megabytes(), "spread": best - worst, "shuffles": np.ptp(shuffled)}


def speed(options):
    return [in_own_process(speed_row, *size) for size in ((100, 10), (1000, 100), (1000, 10))]


if __name__ == "__main__":
    tables = {table.__name__: table for table in (spread, prediction, final, six, other, speed)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--root", type=Path, required=True, help="the folder of CIFAR-100")
    parser.add_argument("--out", type=Path, default=OUT / "stress")
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--epochs", type=int, default=4, help="of each phase")
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("classorder").setLevel(logging.INFO)
    for name in options.tables:
        print_markdown(tables[name](options))
