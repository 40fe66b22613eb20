"""How often each claim of the report is false, and how often a real effect is found.

    python benchmarks/calibration.py [--studies 10000] [--out calibration.csv]
    python benchmarks/calibration.py --stress 200 [--only ncm]

A run is its order's effect + its seed's luck + noise with a standard deviation of one point. Each
method has luck and order effects of its own, beside those that all share. The simulation calls the
report's own functions, on all the studies of a design at once. It fails if any rate of false
claims is above 5% by more than sampling error.

--stress runs so many whole stress tests of each built-in kind of learner instead, on pure noise,
and a quarter as many where the order does matter.

Results in percent, without / with a seed effect. "false" is the highest rate in any design. The
other columns, by orders x seeds, find a real effect of two points ("the order matters": a
deviation of one point), where the seed effect is 0.5.

Claim                     false      3x2      8x1      8x2      8x3      8x5     20x5
A method's mean         5.2/5.4
Gain                    5.2/5.3      (in docs/measurements.md)
Gain, own seeds         5.4/5.4      3/2    92/92     18/7    93/50   100/97   100/99
Gain, a fifth missing   5.4/5.3      6/5    93/93    26/19    80/54   100/94   100/98
Bold: any of 3 gains    4.8/5.0      0/0    78/78     11/6    55/23   100/79   100/89
Bold: best of four      5.2/5.4      0/0    80/80      2/1    64/15   100/86   100/95
Even minus group        5.4/5.3    63/63    96/96  100/100  100/100  100/100  100/100
  three group orders    3.9/3.8    63/63    28/28    56/55    75/75    92/92    94/94
  own seeds             5.2/5.1    27/21    96/96    79/43   100/84   100/99  100/100
The order matters       5.5/5.3    14/14             27/21    67/60    86/85  100/100
Score and accuracy      4.4/4.5             77/78    91/90    95/95    98/98  100/100
  within 3 families     4.3/4.6    37/36  100/100  100/100  100/100  100/100  100/100
One order vs. another   5.5/5.7    12/12             12/13    29/28    67/66    67/66
  own seeds             4.8/4.8    11/10              11/9    36/30    76/68    77/67

The interval over test images is false in 4.6% of studies with 20 classes of 10 images, and in 5.0%
with 20 of 100. It finds two points in 9% and 51%, where two orders disagree on a fifth of them.
"""

import argparse
import logging
import os
import sys
import tempfile
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats

from classorder import stress_test
from classorder.experiments.stress.finding import Finding, Group
from classorder.experiments.stress.rounds import Comparison, LearnerUnderTest, Searched
from classorder.learners.learner import Trial
from classorder.learners.outcome import Outcome
from classorder.results import order_effect
from classorder.results.baseline_order import between_orders
from classorder.results.intervals import ALPHA, Sample, difference_interval, holm, mean_interval
from classorder.results.over_orders import Runs, between_families, comparable, crossed_mean
from classorder.results.verdict import level_of, verdict_of
from classorder.surrogate.question import Question

ORDERS, SEEDS, LUCK, ORDER_EFFECTS = (3, 5, 8, 20), (1, 2, 3, 5), (0, 0.5, 2), (0, 1)
EFFECT = 2.0  # points
METHODS = 4  # in a table with bold type


@dataclass
class Design:
    orders: int
    seeds: int
    luck: float
    order_effect: float
    studies: int
    rng: np.random.Generator

    def runs(self, orders=None, first_seed=0, luck=None, missing=0.0):
        """One method's runs, and its true mean: with one seed, that of the seed."""
        orders = orders or self.orders
        order, seed = np.divmod(np.arange(orders * self.seeds), self.seeds)
        luck = self.draw(self.seeds, self.luck) if luck is None else luck
        values = self.draw(orders, self.order_effect)[order] + luck[seed] + self.draw(len(order), 1)
        runs = Runs(order, seed + first_seed, values)
        kept = (self.rng.random(len(order)) >= missing) | (seed == order % self.seeds)
        return runs.where(kept), luck[0] * (self.seeds == 1)

    def draw(self, count, deviation):
        return self.rng.normal(0, deviation, (count, self.studies))


def rates(mean, truth=0):
    """False claims where the truth is zero, and true ones where it is EFFECT."""
    error, half = mean.value - truth, mean.half_width()
    return abs(error) > half, error + EFFECT > half


def gain_of(first, second):
    compared = comparable(first, second)
    if isinstance(compared, Runs):
        return crossed_mean(compared.order_means, [compared])
    return crossed_mean(compared[0].order_means - compared[1].order_means, list(compared))


def accuracy(design):
    runs, truth = design.runs()
    return rates(crossed_mean(runs.order_means, [runs]), truth)[0], None


def gain(design, **second_method):
    (first, ours), (second, theirs) = design.runs(), design.runs(**second_method)
    mean = gain_of(first, second)
    if mean.these_seeds_only and design.seeds > 1:
        return None  # so few runs are left that the claim is only about these seeds
    return rates(mean, ours - theirs)


def gain_with_other_seeds(design):
    return gain(design, first_seed=design.seeds)


def gain_with_a_fifth_missing(design):
    return gain(design, missing=0.2)


def methods_with_equal_means(design):
    tables = [design.runs() for _ in range(METHODS)]
    return [replace(runs, values=runs.values - truth) for runs, truth in tables]


def bold_gains(design):
    baseline, *others = methods_with_equal_means(design)
    means = [gain_of(runs, baseline) for runs in others]
    one_real = [replace(means[0], value=means[0].value + EFFECT), *means[1:]]
    return holm(means).any(axis=0), holm(one_real)[0] & (one_real[0].value > 0)


def bold_best(design):
    """At its hardest: the best two tie, and the rest are far behind."""
    tables = methods_with_equal_means(design)

    def clear(shifts, best):
        means = [
            replace(mean, value=mean.value + shifts[best] - shifts[other])
            for other in range(METHODS)
            if other != best
            for mean in [gain_of(tables[best], tables[other])]
        ]
        return (holm(means) & (np.array([mean.value for mean in means]) > 0)).all(axis=0)

    tie = [0, 0] + [-1000] * (METHODS - 2)
    return clear(tie, 0) | clear(tie, 1), clear([EFFECT] + [0] * (METHODS - 1), 0)


def even_minus_group(design, group_orders=None):
    luck = design.draw(design.seeds, design.luck)
    (even, _), (group, _) = design.runs(luck=luck), design.runs(group_orders, luck=luck)
    return rates(between_families(even, group))


def even_minus_three_group_orders(design):
    return even_minus_group(design, 3)


def even_minus_group_with_other_seeds(design):
    (even, ours), (group, theirs) = design.runs(), design.runs(first_seed=design.seeds)
    return rates(between_families(even, group), ours - theirs)


def order_matters(design):
    """The real effect has a standard deviation of one point."""
    tables = [replace(design, order_effect=sd).runs(missing=0.1)[0] for sd in (0, 1)]
    effects = [order_effect.order_variance(runs) for runs in tables]
    return None if None in effects else tuple(p_value < ALPHA for _, p_value in effects)


def link(design, families=1):
    """The real link is EFFECT points for a standard deviation of the score."""
    if families * design.orders - 2 * (families - 1) < order_effect.ORDERS_FOR_A_CORRELATION:
        return None
    parts = [
        (design.draw(design.orders, 1), design.runs()[0].order_means, 5 * family)
        for family in range(families)
    ]
    (_, low, high), (_, real_low, _) = (
        order_effect.rank_link([(x + shift, y + shift + slope * x) for x, y, shift in parts])
        for slope in (0, EFFECT)
    )
    return (low > 0) | (high < 0), real_low > 0


def link_within_three_families(design):
    return link(design, 3)


def one_order_against_another(design, other_seeds=False):
    if design.seeds == 1:
        return None
    fixed = replace(design, order_effect=0)
    luck = None if other_seeds else design.draw(design.seeds, design.luck)
    first, second = (fixed.runs(1, k * design.seeds * other_seeds, luck)[0] for k in (0, 1))
    return rates(between_orders(first, second))


def one_order_against_another_with_other_seeds(design):
    return one_order_against_another(design, other_seeds=True)


CLAIMS = (
    accuracy,
    gain,
    gain_with_other_seeds,
    gain_with_a_fifth_missing,
    bold_gains,
    bold_best,
    even_minus_group,
    even_minus_three_group_orders,
    even_minus_group_with_other_seeds,
    order_matters,
    link,
    link_within_three_families,
    one_order_against_another,
    one_order_against_another_with_other_seeds,
)


def simulate(studies, orders=ORDERS, seeds=SEEDS, luck=LUCK, order_effects=ORDER_EFFECTS):
    """A row for each claim and design, with its rates in percent."""
    rng, rows = np.random.default_rng(0), []
    for claim, design in product(CLAIMS, product(orders, seeds, luck, order_effects)):
        if (found := claim(Design(*design, studies, rng))) is not None:
            false, power = (np.nan if side is None else 100 * side.mean() for side in found)
            rows.append((claim.__name__.replace("_", " "), *design, false, power))
    columns = ["claim", "orders", "seeds", "luck", "order_effect", "false", "power"]
    return pd.DataFrame(rows, columns=columns)


def most_by_chance(studies, rates):
    """In percent: the highest of so many rates of 5% is above this once in a hundred times."""
    return 100 * stats.binom.ppf(1 - 0.01 / rates, studies, ALPHA) / studies


def over_images(classes):
    """The 95% interval of a sum, from what each class's test images add to it."""
    total = sum(own.sum() for own in classes)
    return mean_interval(Sample([total], [(1, dict(enumerate(classes)))]), 1 - ALPHA).ends


def two_orders(studies, images, classes=20):
    """Two orders that each get a tenth of the test images right where the other does not."""
    rng, false, found = np.random.default_rng(0), 0, 0
    for _ in range(studies):
        shares = rng.choice([-1, 0, 1], (classes, images), p=[0.1, 0.8, 0.1]) / (classes * images)
        low, high = over_images(100 * shares)
        false, found = false + (low > 0 or high < 0), found + (low + EFFECT > 0)
    return 100 * false / studies, 100 * found / studies


def verdicts_over_images(studies, images, classes=20, right=0.5, seeds=1, looks=1, spread=0):
    """How often "matters" is said of two orders that truly differ by `spread`, in percent.

    Of two phases, only the first differs, and each order has there the classes that the other
    lacks. An image is right with the chance `right`, and a seed draws a tenth of them anew. Each
    look has other orders.
    """
    rng, said, shape = np.random.default_rng(0), 0, (classes // 2, images)

    def order(first, chance):
        own, anew = rng.random(shape), rng.random((2, seeds, *shape))
        runs = 50 * (np.where(anew[0] < 0.1, anew[1], own) < chance) / own.size
        return Sample(runs.sum((1, 2)), [(1 / seeds, dict(enumerate(run, first))) for run in runs])

    for _ in range(studies):
        said += any(
            verdict_of(difference_interval(best, worst, level_of(look))) == "matters"
            for look in range(1, looks + 1)
            for best, worst in [(order(0, right + spread / 50), order(classes, right))]
        )
    return 100 * said / studies


WITH_PREDICTIONS = {
    "closed-form, 1 test image a class": {"images": 1},
    "closed-form, 2": {"images": 2},
    "closed-form, 2, six classes": {"images": 2, "classes": 6},
    "closed-form, 50": {"images": 50},
    "closed-form, 50, three looks": {"images": 50, "looks": 3},
    "trained, 2": {"images": 2, "seeds": 3},
    "trained, 50": {"images": 50, "seeds": 3},
}


def verdict_on_a_script(rng, luck, noise, shuffles=3, effect=0):
    """The test images' luck goes with the order, whatever the seed. No search is needed: it has
    other images. With an `effect`, it is the deviation of shuffles, and a sixth of the spread."""
    question = Question(None, ("a", "b"), (1, 1))
    trial = Trial(question.shuffle(0), 0)

    def group(family, levels):
        values = 50 + np.array(levels) + rng.normal(0, noise, len(levels))
        outcomes = [Outcome(phases=trial.order.phases, accuracy=[value]) for value in values]
        tasks = [SimpleNamespace(name="", folder=Path("nowhere"), outcome=one) for one in outcomes]
        return Group(family, family, [Comparison(trial, False, [task]) for task in tasks])

    best = 3 * effect + rng.normal(0, luck)  # at its hardest: the worst has the opposite luck
    return Finding(
        subject=LearnerUnderTest("script", SimpleNamespace(has_val=True)),
        question=question,
        searched=Searched(None, []),
        worst=group("worst", [-best] * 3),
        best=group("best", [best] * 3),
        shuffles=group("random", rng.normal(0, np.hypot(luck, effect), shuffles)),
        given=[],
        look=1,
    ).verdict


SCRIPTS = {
    "script with seed noise": {"luck": 0, "noise": 1},
    "seedless script": {"luck": 1, "noise": 0},
    "seedless script, 20 shuffles": {"luck": 1, "noise": 0, "shuffles": 20},
    "script whose seed moves it by 1e-4": {"luck": 1, "noise": 1e-4},
    "seedless script, differences of 1e-6": {"luck": 1e-6, "noise": 0},
}
# Its interval is over seeds, and says so. Nothing that it reports tells the images' luck.
UNCOVERED = {"script whose test images add as much noise as its seeds": {"luck": 1, "noise": 1}}
HEAD = {"epochs": 3, "lr": 0.1, "memory": 400}
LEARNERS = {
    "ncm, 2 test images a class": {"method": "ncm", "images": 2},
    "ncm, 50": {"method": "ncm", "images": 50},
    "ridge, 2": {"method": "ridge", "images": 2},
    "ridge, 50": {"method": "ridge", "images": 50},
    "ranpac, 2": {"method": "ranpac", "images": 2, "settings": {"width": 200}},
    "ranpac, 50": {"method": "ranpac", "images": 50, "settings": {"width": 200}},
    "trained, 2": {"method": "replay", "images": 2, "settings": HEAD, "runs": 2},
    "trained, 50": {"method": "replay", "images": 50, "settings": HEAD, "runs": 2},
}


def on_embeddings(seed, real, images, **learner):
    """Eight classes. Where the effect is real, half lie apart and the rest are noise."""
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(8), 20 + images)
    features = (
        rng.normal(size=(len(labels), 8)) + 4 * real * np.eye(8)[labels] * (labels < 4)[:, None]
    )
    split = np.tile(["train"] * 20 + ["test"] * images, 8)
    np.savez("data.npz", features=features, labels=labels, split=split)
    return stress_test(dataset="data.npz", per_phase=2, seed=seed, shuffles=3, **learner)


def share_that_matters(tests, real, learner):
    found, home = 0, Path.cwd()
    for seed in range(tests):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            found += on_embeddings(seed, real, **learner)["verdict"] == "matters"
            os.chdir(home)
    return 100 * found / tests


def stress_tests(tests, only):
    logging.disable()
    print('| learner | false "matters" | power |\n| --- | ---: | ---: |')
    limit, over = most_by_chance(tests, len(LEARNERS)), []
    for name, learner in LEARNERS.items():
        if only in name:
            with mock.patch("classorder.report.write.write_chapters"):  # most of a test's time
                false = share_that_matters(tests, False, learner)
                power = share_that_matters(tests // 4, True, learner)
            print(f"| {name} | {false:.1f} | {power:.0f} |", flush=True)
            over += [name] * bool(false > limit)
    if over:
        sys.exit(f"Above the {limit:.1f}% that sampling error allows: {'; '.join(over)}")


def scripts(studies):
    """For each kind, the percent of "matters" where it is false, and where it is true."""
    rng = np.random.default_rng(0)

    def share(**kind):
        return 100 * np.mean(
            [verdict_on_a_script(rng, **kind) == "matters" for _ in range(studies)]
        )

    return {
        k: (share(**kind), share(**kind, effect=2)) for k, kind in (SCRIPTS | UNCOVERED).items()
    }


def stress_verdicts(studies):
    found = scripts(studies)
    for name, kind in WITH_PREDICTIONS.items():
        power = verdicts_over_images(studies // 5, **kind, spread=6)
        found[name] = verdicts_over_images(studies, **kind), power
    for name, (false, power) in found.items():
        print(f"| {name} | {false:.1f} | {power:.0f} |", flush=True)
    covered = [false for name, (false, _) in found.items() if name not in UNCOVERED]
    if max(covered) > most_by_chance(studies, len(covered)):
        sys.exit('A stress test says "matters" falsely too often.')


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--studies", type=int, default=10_000)
    parser.add_argument("--out", help="a CSV file for every design's rates")
    parser.add_argument("--stress", type=int, metavar="TESTS")
    parser.add_argument("--only", default="", help="a part of the names of the learners to stress")
    options = parser.parse_args()
    if options.stress:
        return stress_tests(options.stress, options.only)
    stress_verdicts(options.studies // 10)
    table = simulate(options.studies)
    if options.out:
        table.round(2).to_csv(options.out, index=False)
    shown = [(3, 2), (8, 1), (8, 2), (8, 3), (8, 5), (20, 5)]
    sizes = " | ".join(f"{orders} x {seeds}" for orders, seeds in shown)
    print(f"| claim | most false, no seed effect | with one | {sizes} |")
    print("| --- |" + " ---: |" * (2 + len(shown)))
    for claim, own in table.groupby("claim", sort=False):
        false = own.groupby(own["luck"] > 0)["false"].max()
        power = own[own["order_effect"] == 0].set_index(["orders", "seeds", "luck"])["power"]
        cells = [[power.get((*size, luck), np.nan) for luck in LUCK[:2]] for size in shown]
        texts = ["" if np.isnan(pair).any() else "{:.0f} / {:.0f}".format(*pair) for pair in cells]
        print(f"| {claim} | {false[False]:.1f} | {false[True]:.1f} | {' | '.join(texts)} |")
    for images in (10, 100):
        false, power = two_orders(options.studies, images)
        print(f"20 classes of {images} test images: {false:.1f}% false, power {power:.0f}%")
        if false > most_by_chance(options.studies, 2):
            sys.exit("The interval over test images makes too many false claims.")
    limit = most_by_chance(options.studies, len(table))
    print(f"{len(table)} rates; sampling error allows {limit:.2f}%.")
    if len(over := table[table["false"] > limit]):
        sys.exit(f"Too many false claims:\n{over}")


if __name__ == "__main__":
    main()
