import numpy as np
import pandas as pd
import pytest
from scipy import stats

from classorder.results import statistics as st


def planted(rng, *, draws=4, seeds=3, order_sd=0.0, gain=0.0, gain_sd=0.0, even=0.0, seed_sd=1.0):
    """Runs of `base` and `mine` on even and group orders, with known effects."""
    rows = []
    for family in ("even", "group"):
        for draw in range(1, draws + 1):
            level = 50 + rng.normal(0, order_sd) + even * (family == "even")
            levels = {"base": level, "mine": level + rng.normal(gain, gain_sd)}
            rows += [
                (method, family, f"{family}-{draw}", f"{family}{draw}", seed, mean + noise)
                for method, mean in levels.items()
                for seed, noise in enumerate(rng.normal(0, seed_sd, seeds))
            ]
    return pd.DataFrame(rows, columns=["method", "family", "order", "order_id", "seed", "accuracy"])


def from_table(**methods):
    """Each method's accuracies as a list of orders, each a list of seeds."""
    rows = [
        (method, "random", f"random-{order}", f"id{order}", seed, value)
        for method, orders in methods.items()
        for order, seeds in enumerate(orders)
        for seed, value in enumerate(seeds)
    ]
    return pd.DataFrame(rows, columns=["method", "family", "order", "order_id", "seed", "accuracy"])


def test_planted_effects_are_recovered():
    runs = planted(np.random.default_rng(0), draws=60, order_sd=2, gain=1.5, gain_sd=0.5, even=3)
    gain = st.gain(runs, "mine", "base").mean
    assert gain.sign == 1
    assert gain.interval[0] < 1.5 < gain.interval[1]
    difference = st.even_minus_group(runs, "base")
    assert difference.sign == 1
    assert difference.interval[0] < 3 < difference.interval[1]
    spread = st.spread(runs, "base")
    assert spread.p_value < 1e-6
    assert spread.from_seed == pytest.approx(1, rel=0.1)
    assert spread.from_order == pytest.approx(np.hypot(2, 3 / 2), rel=0.15)


def test_nothing_is_found_at_the_nominal_rate():
    """Where the orders differ but the mean effect is nil, a test over runs would claim one in 3."""
    rng, trials = np.random.default_rng(1), 300
    found = {"gain": 0, "even": 0, "order": 0, "test over runs": 0}
    for _ in range(trials):
        runs = planted(rng, order_sd=2, gain_sd=3, seeds=5)
        found["gain"] += st.gain(runs, "mine", "base").mean.sign != 0
        found["even"] += st.even_minus_group(runs, "base").sign != 0
        found["order"] += st.spread(planted(rng), "base").p_value < 0.05
        by_method = [runs["accuracy"][runs["method"] == name] for name in ("mine", "base")]
        found["test over runs"] += stats.ttest_rel(*by_method).pvalue < 0.05
    assert found.pop("test over runs") > 0.25 * trials
    low, high = stats.binom.interval(0.99, trials, 0.05)
    assert all(low <= count <= high for count in found.values()), found


@pytest.mark.parametrize("orders", [5, 7, 15])
def test_unrelated_scores_correlate_at_most_at_the_nominal_rate(orders):
    rng = np.random.default_rng(orders)
    signs = [st.rank_correlation(*rng.normal(size=(2, orders))).sign for _ in range(600)]
    assert 0.005 < np.mean(np.abs(signs)) < 0.065


def test_a_planted_link_with_the_score_is_recovered():
    runs = planted(np.random.default_rng(2), draws=10)
    runs["score:wd"] = pd.factorize(runs["order_id"])[0]
    runs["accuracy"] -= 0.5 * runs["score:wd"]
    link = st.score_correlation(runs, "base", "score:wd")
    assert (link.sign, link.orders) == (-1, 20)
    assert link.value < -0.9


def test_a_perfect_ranking_of_few_orders_is_not_certain():
    assert st.rank_correlation([1, 2, 3, 4], [1, 2, 3, 4]).interval is None
    low, high = st.rank_correlation(range(5), range(5)).interval
    assert low < 0.5
    assert high == pytest.approx(1)
    assert st.rank_correlation([1, 1, 1, 1, 1], range(5)) is None


def test_the_interval_is_students_over_order_means():
    runs = from_table(mine=[[52, 54], [55], [49, 50, 51]], base=[[50, 50], [51, 51], [51, 51]])
    gain = st.gain(runs, "mine", "base")
    assert gain.per_order.tolist() == [3, 4, -1]
    assert gain.wins == 2
    assert gain.mean.interval == pytest.approx(
        stats.ttest_1samp([3, 4, -1], 0).confidence_interval()
    )


def test_one_or_two_orders_give_no_interval_however_many_seeds():
    one = st.gain(from_table(mine=[[60, 61, 62]], base=[[50, 50, 51]]), "mine", "base").mean
    assert (one.orders, one.interval, one.sign) == (1, None, None)
    two = st.gain(from_table(mine=[[60], [61]], base=[[50], [51]]), "mine", "base").mean
    assert (two.orders, two.sign) == (2, None)


def test_two_labels_for_the_same_phases_are_one_order():
    runs = from_table(mine=[[52, 53], [55, 57]], base=[[50, 50], [51, 52]])
    twice = pd.concat([runs, runs[runs["order_id"] == "id0"].assign(order="greedy")])
    assert st.gain(twice, "mine", "base").mean == st.gain(runs, "mine", "base").mean
    assert st.spread(twice, "mine") == st.spread(runs, "mine")


def test_pairs_do_not_depend_on_the_rows_order_or_shift_at_a_missing_run():
    runs = planted(np.random.default_rng(3), draws=11, order_sd=2)
    whole = st.even_minus_group(runs, "base")
    resorted = st.even_minus_group(runs.sort_values("accuracy"), "base")
    assert resorted.interval == pytest.approx(whole.interval)
    without_pair = runs[~runs["order"].isin(["even-2", "group-2"])]
    one_failed = runs[(runs["order"] != "even-2") | (runs["method"] != "base")]
    assert st.even_minus_group(one_failed, "base") == st.even_minus_group(without_pair, "base")


def test_the_variance_test_is_scipys_on_unequal_groups():
    orders = [[50, 52, 51], [55, 54], [49], [53, 50, 52, 51]]
    spread = st.spread(from_table(wa=orders), "wa")
    assert spread.p_value == pytest.approx(stats.f_oneway(*orders).pvalue)
    assert st.spread(from_table(wa=[[50], [55], [51]]), "wa") is None
    constant = st.spread(from_table(wa=[[0.1] * 3, [0.1] * 3]), "wa")
    assert (constant.p_value, constant.order_share) == (1, None)


def test_a_lucky_seed_does_not_hide_the_orders():
    orders = np.array([[50, 60.2], [52.1, 62], [54, 64.3], [51.2, 61]])
    assert stats.f_oneway(*orders).pvalue > 0.9
    spread = st.spread(from_table(wa=orders), "wa")
    assert spread.p_value < 0.001
    assert spread.from_order == pytest.approx(orders.mean(axis=1).std(ddof=1), rel=0.01)
    pair = st.spread(from_table(wa=[[50, 61, 55], [52, 62, 59]]), "wa")
    assert pair.p_value == pytest.approx(stats.ttest_rel([50, 61, 55], [52, 62, 59]).pvalue)


def test_rank_swaps_by_hand():
    runs = from_table(a=[[2, 2], [0, 3], [0, 0]], b=[[1, 1], [1, 1], [1, 1]])
    assert st.rank_swaps(runs, "a", "b") == st.Swaps(2, 1, 3, 8 / 12, 1 / 3)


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
