"""How often the report's intervals hold the mean over all orders, and what a balanced set is worth.

python benchmarks/interval_coverage.py closed-form --root DATA   # nearest mean on CIFAR-100
python benchmarks/interval_coverage.py published FILE.npz         # Schouten's runs
python benchmarks/interval_coverage.py trained STUDY              # one method's sets and shuffles

Each part replaces its own rows of results/coverage.json. "Narrowed" is an interval that the report
does not give: a control variate, with the classes' ease fitted to the other runs.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from measuring import print_markdown
from scipy.special import stdtrit

from classorder import Order
from classorder.learners.frozen.closed_form import Frozen
from classorder.learners.learner import Trial
from classorder.orders.families import balanced_labels
from classorder.results.over_orders import Runs, against_shuffles, mean_over_orders
from classorder.results.reading.gather import gather
from classorder.surrogate.rivals import PhaseLoss, Rivals, losses

RESULTS = Path(__file__).parent / "results" / "coverage.json"
STUDIES, NARROWED_STUDIES, POOL = 2000, 500, 20_000
PROTOCOLS = {"10x10": [10] * 10, "50+10x5": [50] + [10] * 5, "5x20": [5] * 20, "50x2": [50] * 2}
# The sizes of a design's sets, where 1 is a plain shuffle; and whether its last run is missing.
DESIGNS = {
    "3 shuffles": ([1] * 3, False),
    "a set of 3": ([3], False),
    "a set of 5": ([5], False),
    "a set of 5, one run missing": ([5], True),
    "a set of 3 and 3 shuffles": ([3, 1, 1, 1], False),
    "2 sets of 3": ([3] * 2, False),
    "5 sets of 3": ([3] * 5, False),
    "5 sets of 3, one run missing": ([3] * 5, True),
}


def runs_of(values):
    """Each on its own order, with its own seed."""
    return Runs(np.arange(len(values)), np.arange(len(values)), np.array(values)[:, None])


def judged(studies, sizes):
    """Of studies that each give their values, the true mean, and one more shuffle's value."""
    sets = np.repeat([k if size > 1 else -1 for k, size in enumerate(sizes)], sizes)
    rows = []
    for values, truth, another in studies:
        runs = runs_of(values)
        mean = mean_over_orders(runs, sets)
        new = against_shuffles(Runs(np.array([-1]), np.array([-1]), np.array([[another]])), runs)
        ends = mean.ends or (mean.mean, mean.mean)  # identical runs have no interval: a miss
        rows.append((ends[0] <= truth <= ends[1], not new.sign, (ends[1] - ends[0]) / 2))
    covers, predicts, half = np.mean(rows, axis=0)
    return {"studies": len(rows), "covers": 100 * covers, "predicts": 100 * predicts, "half": half}


def drawn(pools, sizes, missing, truth, random):
    """`pools` holds, by size, the values of many sets: one a line."""
    for _ in range(STUDIES):
        values = np.concatenate([random.choice(pools[size]) for size in sizes])
        yield values[: len(values) - missing], truth, random.choice(pools[1])[0]


def narrowed(curves):
    """The mean average accuracy and its half-width, from (runs, phases, classes) with NaN unseen.

    Each run loses what its classes' ease adds to its average. The ease is fitted to the other
    runs and shrunk by its reliability, and a jackknife of it all allows for its error.
    """
    seen, count = ~np.isnan(curves), len(curves)
    by_phase = np.nanmean(curves, axis=2)
    eases = np.nanmean(curves - by_phase[..., None], axis=1)
    eases -= eases.mean(axis=1, keepdims=True)
    weights = (seen / seen.sum(axis=2, keepdims=True)).mean(axis=1)
    noise = eases.var(axis=0, ddof=1).mean()
    signal = max(0, eases.mean(axis=0).var() - noise / count)
    added = weights @ eases.T * (1 - np.eye(count))  # to run r, by the ease in run s

    def adjusted(kept):
        others = len(kept) - 1
        shrink = signal / (signal + noise / others)
        return by_phase[kept].mean(axis=1) - shrink * added[np.ix_(kept, kept)].sum(axis=1) / others

    every = np.arange(count)
    left_out = np.array([adjusted(np.delete(every, run)).mean() for run in every])
    variance = max((count - 1) * left_out.var(), adjusted(every).var(ddof=1) / count)
    return adjusted(every).mean(), stdtrit(count - 1, 0.975) * np.sqrt(variance)


def averages(curves):
    return np.nanmean(curves, axis=-1).mean(axis=-1)


def narrowing(studies, stretch=1):
    """Of studies that each give their curves and the true mean."""
    rows = []
    for curves, truth in studies:
        (mean, half), plain = narrowed(curves), mean_over_orders(runs_of(averages(curves)))
        plain_half = plain.high - plain.mean if plain.ends else 0
        rows.append((stretch * abs(mean - truth) <= half, half, plain_half))
    covers, half, plain = np.mean(rows, axis=0)
    return {"narrowed covers": 100 * covers, "narrowed width": 100 * half / plain}


def resampled(name, curves, random):
    """The runs at hand stand for all shuffles.

    A study takes distinct runs, so it lies nearer to their mean than to the true one. The truth is
    moved away by the factor that undoes this: the finite-population correction.
    """
    for count in (3, 5):
        picks = np.array([random.permutation(len(curves))[: count + 1] for _ in range(STUDIES)])
        stretch = 1 / np.sqrt(1 - count / len(curves))
        final = np.nanmean(curves[:, -1], axis=-1)
        for measure, values in (("average", averages(curves)), ("final", final)):
            means = values[picks[:, 1:]].mean(axis=1)
            truths = means + stretch * (values.mean() - means)
            studies = zip(values[picks[:, 1:]], truths, values[picks[:, 0]], strict=True)
            row = {"runs": name, "measure": measure, "design": f"{count} shuffles"}
            row |= judged(studies, [1] * count)
            if measure == "average":
                some = picks[:NARROWED_STUDIES, 1:]
                truth = narrowed(curves)[0]
                row |= narrowing(((curves[pick], truth) for pick in some), stretch)
            yield row


def closed_form(arguments, random):
    learner = Frozen(
        method="ncm",
        dataset="cifar100",
        root=arguments.root,
        backbone="resnet18.a1_in1k",
        settings={"image_size": 64},
    )
    fit = learner.fit(Trial(Order([learner.data().classes]), 0), "cpu")
    scores, labels = fit.all_scores, fit.labels
    rivals = Rivals.of(np.split(scores, 100), np.bincount(labels))
    beats = scores > scores[np.arange(len(labels)), labels][:, None]
    confusion = beats.reshape(100, -1, 100).mean(axis=1)
    places = {
        size: np.argsort([balanced_labels(100, size, POOL * size + k) for k in range(POOL // size)])
        for size in (1, 3, 5)
    }

    def loss(measure, phases):
        if measure != "pairs":
            return 100 * losses(rivals, PhaseLoss.of(measure, phases.max() + 1), phases)
        # Only which classes share a phase counts: the case in which balance helps least.
        return np.array([confusion[line[:, None] == line].sum() for line in phases])

    def curve(phase):
        first = np.where(beats, phase.astype(np.int8), 99).min(axis=1).reshape(100, -1)
        steps = np.arange(phase.max() + 1)[:, None]
        return np.where(phase <= steps, 100 * (first > steps[..., None]).mean(axis=2), np.nan)

    for protocol, sizes in PROTOCOLS.items():
        phase_of = np.repeat(np.arange(len(sizes)), sizes)
        for measure in ("average_accuracy", "forgetting", "pairs"):
            pools = {
                size: loss(measure, phase_of[own].reshape(-1, 100)).reshape(-1, size)
                for size, own in places.items()
            }
            truth = np.mean([own.mean() for own in pools.values()])
            for design, (parts, missing) in DESIGNS.items():
                row = {
                    "runs": f"ncm, {protocol}",
                    "measure": measure.split("_")[0],
                    "design": design,
                }
                row |= judged(drawn(pools, parts, missing, truth, random), parts)
                if parts in ([3], [5]) and not missing:
                    row["worth"] = pools[1].var() / pools[parts[0]].mean(axis=1).var()
                    if (protocol, measure) == ("10x10", "average_accuracy"):
                        some = phase_of[places[parts[0]][:NARROWED_STUDIES]]
                        row |= narrowing(
                            (np.array([*map(curve, own)]), 100 - truth) for own in some
                        )
                yield row


def published(arguments, random):
    runs = dict(np.load(arguments.source))
    for setting in np.unique(runs["setting"]):
        curves = runs["per_class"][runs["setting"] == setting].astype(float)
        yield from resampled(f"{setting} ({len(curves)} runs)", curves, random)


def trained(arguments, random):
    [results] = gather([arguments.source])
    [method], outcomes = results.methods, list(results.outcomes.values())
    classes = sorted(outcomes[0].per_class[-1])
    curves = np.array(
        [[[p.get(c, np.nan) for c in classes] for p in o.per_class] for o in outcomes]
    )
    sets = results.sets[[results.place[order] for _, order, _ in results.outcomes]]
    members = [np.flatnonzero(sets == number) for number in np.unique(sets[sets >= 0])]
    if (shuffles := (sets < 0).sum()) > 5:
        yield from resampled(f"{method} ({shuffles} shuffles)", curves[sets < 0], random)
    for measure, values in (("average", averages(curves)), ("final", curves[:, -1].mean(axis=1))):
        # A set is judged by the mean of the other runs, and predicts each of them.
        studies = [
            (values[own], np.delete(values, own).mean(), another)
            for own in members
            for another in np.delete(values, own)
        ]
        row = {
            "runs": f"{method} ({len(members)} sets)",
            "measure": measure,
            "design": "a set of 3",
        }
        row |= judged(studies, [3]) | {"studies": len(members)}
        if variance := np.var([values[own].mean() for own in members], ddof=1):
            row["worth"] = values.var(ddof=1) / variance
        if measure == "average":
            row |= narrowing(
                (curves[own], narrowed(np.delete(curves, own, 0))[0]) for own in members
            )
        yield row


def main():
    parts = {"closed-form": closed_form, "published": published, "trained": trained}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("source", type=Path, nargs="?")
    parser.add_argument("--root", type=Path)
    arguments = parser.parse_args()
    rows = [
        {key: round(value, 2) if isinstance(value, float) else value for key, value in row.items()}
        for row in parts[arguments.part](arguments, np.random.default_rng(0))
    ]
    stored = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    lines = {
        name: ",\n".join(map(json.dumps, own))
        for name, own in (stored | {arguments.part: rows}).items()
    }
    RESULTS.write_text("{" + ",\n".join(f'"{k}": [\n{v}\n]' for k, v in lines.items()) + "}\n")
    print_markdown(rows)


if __name__ == "__main__":
    main()
