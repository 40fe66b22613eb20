"""The model of a learner, on planted learners whose truth is known."""

import numpy as np
import pytest
from planted_learners import Planted, searched

from classorder import DistanceMatrix, Order
from classorder.surrogate.fitted.classwise import Layout, Observed
from classorder.surrogate.fitted.explanation import ease_spread
from classorder.surrogate.fitted.harms import fit_harms
from classorder.surrogate.fitted.predictor import fit_predictor
from classorder.surrogate.fitted.proposals import Search
from classorder.surrogate.fitted.rivalry import fit_rivalry

NINE, AVERAGE = (3, 3, 3), "average_accuracy"


def shuffled(learner, count, seed=0):
    space = learner.space()
    orders = [Order(space.names(phase)) for phase in space.shuffles(count, seed)]
    return [
        Observed(learner.outcome(order, 1000 * seed + run), shuffle=True)
        for run, order in enumerate(orders)
    ]


def share_found(learner, seed, measure=AVERAGE, **options):
    _, *ends = searched(learner, measure, seed, **options)
    worst, best = (learner.truth(learner.phase_of(end.order), measure)[0] for end in ends)
    return (best - worst) / learner.range(measure)


@pytest.mark.parametrize(
    ("when", "ease", "reports", "measure"),
    [
        ("later", 10, "per_class", AVERAGE),
        ("together", 10, "confusion", AVERAGE),
        ("next", 0, "per_class", AVERAGE),
        ("later", 10, "per_class", "final_accuracy"),
    ],
)
def test_80_percent_of_a_planted_range_is_found(when, ease, reports, measure):
    learners = {
        s: Planted.drawn(s, NINE, ease, 3, when=when, reports=reports) for s in (20, 21, 22)
    }
    assert np.mean([share_found(one, seed, measure) for seed, one in learners.items()]) >= 0.8


def test_a_large_first_phase_and_uneven_later_ones_are_searched():
    assert share_found(Planted.drawn(20, (5, 1, 2, 1), ease=10, pairs=2), 0) >= 0.8


def test_a_curve_alone_borrows_which_classes_are_alike():
    learner = Planted.drawn(20, NINE, pairs=3, when="seen", reports="curve", noise=0.5)
    learner.pairs += [(rival, own) for own, rival in learner.pairs]
    distances = 1 - np.eye(9)
    distances[tuple(zip(*learner.pairs, strict=True))] = 0.1
    assert share_found(learner, 0, distances=DistanceMatrix(learner.classes, distances)) >= 0.8


def test_climbing_finds_what_listing_every_order_would():
    learner = Planted.drawn(20, (3, 3, 3, 3), ease=15, noise=0.2)  # too many orders to list
    ends = Search(learner.space(), AVERAGE, 0).extremes(shuffled(learner, 4))
    hard_first = np.argsort(np.argsort(learner.ease)) // 3
    for end, phase in zip(ends, (hard_first, 3 - hard_first), strict=True):
        found = learner.truth(learner.phase_of(end.order))
        assert found == pytest.approx(learner.truth(phase), abs=0.05)


@pytest.mark.parametrize("measure", [AVERAGE, "final_accuracy", "forgetting"])
@pytest.mark.parametrize("fit", [fit_harms, fit_rivalry])
def test_the_worth_of_moves_ranks_swaps_as_their_scores_do(fit, measure):
    learner = Planted.drawn(20, (4, 4, 4, 4), ease=10, pairs=6, reports="confusion")
    model = fit(Layout(learner.classes, learner.sizes), [r.outcome for r in shuffled(learner, 8)])
    [phase] = learner.space().shuffles(1, 5)
    worth = model.worth(phase, measure, np.arange(16), np.arange(4))
    x, y = np.nonzero(phase[:, None] < phase)
    swapped, rows = np.tile(phase, (len(x), 1)), np.arange(len(x))
    swapped[rows, x], swapped[rows, y] = phase[y], phase[x]
    guessed = worth[phase[y], x] - worth[phase[x], x] + worth[phase[x], y] - worth[phase[y], y]
    assert np.corrcoef(guessed, model.means(swapped, measure))[0, 1] > 0.85


def test_the_explanation_names_the_planted_pair():
    learner = Planted.drawn(20, NINE, ease=3, pairs=1, noise=1)
    runs, worst, _ = searched(learner)
    [(harmed, rival)], names = learner.pairs, learner.classes
    first = fit_predictor(runs, AVERAGE).explain(worst.order).pairs[0]
    assert (first.harmed, first.rival) == (names[harmed], names[rival])
    assert first.rival_phase > first.harmed_phase


def test_predictions_are_earned_and_their_intervals_cover():
    learner = Planted.drawn(20, NINE, ease=12, pairs=2)
    predictor = fit_predictor(shuffled(learner, 8), AVERAGE, shuffled(learner, 3, seed=1))
    fresh = [run.outcome for run in shuffled(learner, 100, seed=2)]
    truth = np.array([outcome.average_accuracy for outcome in fresh])
    guesses = [predictor.predict(Order(outcome.phases)) for outcome in fresh]
    mean, low, high = np.array([(one.mean, one.low, one.high) for one in guesses]).T
    assert predictor.check.earned
    assert np.corrcoef(mean, truth)[0, 1] > 0.9
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9
    assert np.mean(high - low) < np.ptp(truth)


def test_noise_earns_no_predictions():
    blind = Planted.drawn(20, NINE)
    checks = [fit_predictor(shuffled(blind, 6, seed), AVERAGE).check for seed in range(3)]
    assert not any(check.earned for check in checks)


def test_ease_is_the_whole_spread_only_where_no_pair_does_harm():
    for ease, pairs, share in (15, 0, 1), (0, 4, 0):
        learner = Planted.drawn(20, NINE, ease, pairs, when="together", noise=0.2, harm=10)
        listed = learner.space().listed
        truth = learner.truth(listed)
        ends = [Order(learner.space().names(listed[at])) for at in (truth.argmin(), truth.argmax())]
        spread = ease_spread(*ends, shuffled(learner, 30), AVERAGE)
        assert spread / np.ptp(truth) == pytest.approx(share, abs=0.25)
