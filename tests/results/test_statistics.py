import numpy as np
import pandas as pd
import pytest
from scipy import stats

from classorder.results import order_effect as st
from classorder.results.intervals import holm, student
from classorder.results.over_orders import Runs, anova, family_difference, gain, mean_over_orders


def runs(orders, first_seed=0):
    """From a list of orders, each a list of seeds' accuracies. NaN is a missing run."""
    cells = [(o, s, v) for o, own in enumerate(orders) for s, v in enumerate(own) if v == v]
    order, seed, values = map(np.array, zip(*cells, strict=True))
    return Runs(order, seed + first_seed, values[:, None].astype(float))


def crossed(rng, orders, seeds, order_sd=0.0, luck=0.0):
    effects = rng.normal(0, order_sd, (orders, 1)) + rng.normal(0, luck, seeds)
    return 50 + effects + rng.normal(size=(orders, seeds))


def column(values):
    return np.array(values, dtype=float)[:, None]


def test_planted_effects_are_recovered():
    rng = np.random.default_rng(0)
    base, mine = crossed(rng, 60, 8, order_sd=2), crossed(rng, 60, 8, order_sd=2) + 3
    low, high = gain(runs(mine), runs(base)).ends
    assert 0 < low < 3 < high
    spread = st.order_effect(runs(base))
    assert spread.matters
    assert spread.from_seed == pytest.approx(1, rel=0.1)
    assert spread.from_order == pytest.approx(2, rel=0.2)


# R 4.2.2, lmerTest 3.1-3: contest1D(lmer(gain ~ 1 + (1 | order) + (1 | seed)), 1, confint=TRUE).
GAINS = [
    [2.1, 3.4, 0.9, 2.8, 1.7],
    [3.9, 4.6, 2.2, 3.1, 3.5],
    [0.4, 2.7, 0.3, 1.9, 0.2],
    [2.6, 2.9, 1.8, 3.8, 1.1],
    [1.2, 3.3, -0.6, 1.5, 1.6],
    [3.0, 5.1, 2.4, 3.3, 2.0],
    [1.9, 2.2, 0.1, 2.6, 1.4],
    [2.3, 4.0, 1.9, 2.4, 2.9],
]


@pytest.mark.parametrize(
    ("missing", "value", "error", "interval", "tolerance"),
    [
        ([], 2.26, 0.4934862, (1.110465, 3.409535), 1e-5),
        ([1, 8, 14, 20, 32, 33], 2.304845, 0.4844969, (1.176057, 3.433632), 0.02),
    ],
)
def test_the_crossed_interval_is_a_mixed_models_and_a_little_wider(
    missing, value, error, interval, tolerance
):
    mean = mean_over_orders(runs(GAINS).where(np.delete(np.arange(40), missing))).parts
    ((seeds, noise),) = mean.seed_effects
    assert mean.value == pytest.approx(value, rel=tolerance)
    variance = mean.sampling.value + seeds.value - noise.value
    assert np.sqrt(variance) == pytest.approx(error, rel=tolerance)
    assert 1 < 2 * mean.half_width() / np.ptp(interval) < 1.25


def test_sums_of_squares_with_missing_runs_are_those_of_statsmodels():
    formula = pytest.importorskip("statsmodels.formula.api")
    anova_lm = pytest.importorskip("statsmodels.stats.anova").anova_lm
    table = np.array(GAINS)
    table[[0, 0, 3, 6], [1, 4, 4, 0]] = np.nan
    own = runs(table)
    frame = pd.DataFrame({"y": own.values[:, 0], "o": own.order, "s": own.seed})
    theirs = anova_lm(formula.ols("y ~ C(o) + C(s)", frame).fit(), typ=2)
    fit = anova(own)
    assert np.r_[fit.orders, fit.seeds, fit.noise] == pytest.approx(theirs["sum_sq"].to_numpy())
    assert st.order_effect(own).p_value == pytest.approx(theirs["PR(>F)"].iloc[0])


def test_one_lucky_seed_is_no_gain():
    rng = np.random.default_rng(1)
    base, mine = crossed(rng, 20, 3), crossed(rng, 20, 3) + np.array([0, 0, 6])
    assert stats.ttest_rel(mine.mean(axis=1), base.mean(axis=1)).pvalue < 1e-6
    assert gain(runs(mine), runs(base)).sign == 0
    assert gain(runs(mine, first_seed=3), runs(base)).sign == 0


def test_luck_that_both_methods_share_cancels_even_with_runs_missing():
    rng, luck = np.random.default_rng(2), np.array([0, 30, -20, 10, 5])
    base, mine = crossed(rng, 8, 5) + luck, crossed(rng, 8, 5) + luck + 3
    mine[:6, 1] = np.nan
    low, high = gain(runs(mine), runs(base)).ends
    assert 1.5 < low < 3 < high < 4.5


def test_a_seed_that_only_one_method_ran_counts_in_the_gain():
    mine = runs([[51, 44], [52.1, np.nan, 45], [52.9]])
    found = gain(mine, runs([[50], [51], [52]]))
    assert (found.mean, found.wins, found.sign) == (pytest.approx(-1.35), 1, 0)


def test_with_one_seed_the_interval_is_students_and_holds_for_that_seed():
    found = gain(runs([[53], [55], [50]]), runs([[50], [51], [51]]))
    assert (found.per_order.tolist(), found.wins, found.lowest_orders) == ([3, 4, -1], 2, [2])
    expected = stats.ttest_1samp([3, 4, -1], 0).confidence_interval()
    assert found.ends == pytest.approx(expected)
    assert found.these_seeds_only
    own_seeds = mean_over_orders(Runs(np.arange(3), np.arange(3), column([3, 4, -1])))
    assert own_seeds.ends == pytest.approx(expected)
    assert not own_seeds.these_seeds_only


def test_one_or_two_orders_give_no_interval_however_many_seeds():
    one = gain(runs([[60, 61, 62]]), runs([[50, 50, 51]]))
    assert (one.count, one.ends, one.sign) == (1, None, None)
    two = gain(runs([[60], [63]]), runs([[50], [51]]))
    assert (two.count, two.sign) == (2, None)


def test_even_and_group_are_independent_samples_in_any_arrangement():
    rng = np.random.default_rng(3)
    even = crossed(rng, 6, 3, order_sd=4, luck=5)
    group = even - 4 + rng.normal(0, 0.1, even.shape)  # pairing k with k would make this tight
    welch = stats.ttest_ind(even.mean(axis=1), group.mean(axis=1), equal_var=False)
    for arranged in (group, group[::-1], rng.permutation(group)):
        found = family_difference(runs(even), runs(arranged))
        assert found.ends == pytest.approx(welch.confidence_interval())


def test_holm_steps_down_and_stops_at_the_first_failure():
    def with_p(p_value):
        values = column(np.arange(10) - 4.5)
        shift = stats.t.isf(p_value / 2, 9) * stats.sem(values[:, 0])
        return student(values + shift)

    assert holm(list(map(with_p, [0.012, 0.016, 0.026, 0.04]))).ravel().tolist() == [1, 1, 0, 0]
    assert holm(list(map(with_p, [0.012, 0.016, 0.024, 0.04]))).all()


def test_a_link_that_is_only_between_families_is_not_within_them():
    rng = np.random.default_rng(4)
    families = [tuple(rng.normal(shift, 1, (2, 15, 1))) for shift in (0, 10)]
    pooled = tuple(np.concatenate(side) for side in zip(*families, strict=True))
    assert st.rank_correlation([pooled]).mean == pytest.approx(stats.spearmanr(*pooled)[0])
    assert st.rank_correlation([pooled]).sign == 1
    assert st.rank_correlation(families).sign == 0
    assert st.rank_correlation([(x, y - 3 * x) for x, y in families]).sign == -1


def test_a_perfect_ranking_of_few_orders_is_not_certain():
    four, five = column(range(4)), column(range(5))
    assert st.rank_correlation([(four, four)]).ends is None
    low, high = st.rank_correlation([(five, five)]).ends
    assert low < 0.5
    assert high == pytest.approx(1)
    assert st.rank_correlation([(0 * five, five)]) is None


def test_the_variance_test_is_scipys_where_no_seed_repeats():
    orders = [[50, 52, 51], [55, 54], [49], [53, 50, 52, 51]]
    own = runs(orders)
    spread = st.order_effect(Runs(own.order, np.arange(10), own.values))
    assert spread.p_value == pytest.approx(stats.f_oneway(*orders).pvalue)
    assert st.order_effect(runs([[50], [55], [51]])) is None
    assert st.order_effect(runs([[0.1] * 3, [0.1] * 3])) is None


def test_a_lucky_seed_neither_hides_the_orders_nor_passes_for_them():
    orders = np.array([[50, 60.2], [52.1, 62], [54, 64.3], [51.2, 61]])
    assert stats.f_oneway(*orders).pvalue > 0.9
    spread = st.order_effect(runs(orders))
    assert spread.p_value < 0.001
    assert spread.from_order == pytest.approx(orders.mean(axis=1).std(ddof=1), rel=0.01)
    lucky = crossed(np.random.default_rng(5), 8, 4) + np.array([0, 0, 20, 20])
    lucky[:4, 2:] = lucky[4:, :2] = np.nan
    assert not st.order_effect(runs(lucky)).matters


def test_rank_swaps_by_hand():
    found = st.rank_swaps(runs([[2, 2], [0, 3], [0, 0]]), runs([[1, 1]] * 3))
    assert found == st.Swaps(2, 1, 3, 8 / 12, 1 / 3)


def per_class_frame(values):
    orders, seeds, classes = values.shape
    index = pd.MultiIndex.from_product([range(orders), range(seeds)], names=["order_id", "seed"])
    return pd.DataFrame(values.reshape(-1, classes), index)


def test_disparity_by_hand():
    values = np.array([[[10.0, 50]], [[30, 55]], [[20, 44]]])
    assert st.order_disparity(per_class_frame(values)) == (st.Disparity(15.5, 20, 3), None, None)


def test_disparity_from_seed_noise_alone_equals_its_baseline():
    rng = np.random.default_rng(4)
    noise = rng.normal(size=(15, 3, 100))
    every, orders, seeds = st.order_disparity(per_class_frame(noise))
    assert every.average > 1.8 * seeds.average  # a range grows with the count: not comparable
    assert orders.average == pytest.approx(seeds.average, rel=0.05)
    _, orders, seeds = st.order_disparity(per_class_frame(noise + rng.normal(0, 3, (15, 1, 100))))
    assert orders.average == pytest.approx(np.sqrt(10) * seeds.average, rel=0.1)
