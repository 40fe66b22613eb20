import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from distances.references import GAUSSIAN, led, md, pair_by_pair, samples, statistics_of
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.covariance import oas

from classorder import ClassStatistics, InputError, compute_distances
from classorder.features.accumulate import accumulate

pytestmark = pytest.mark.filterwarnings("ignore:logm result may be inaccurate")
gaussian_metrics = pytest.mark.parametrize("metric", GAUSSIAN)


def measured(statistics, metric, **options):
    return compute_distances(statistics, metric=metric, device="cpu", **options).distances


def with_ridge(statistics):
    return statistics.covariances + 1e-6 * np.eye(statistics.dims)


def accumulated(groups, **options):
    labels = np.repeat(np.arange(len(groups)), [len(points) for points in groups])
    names = [f"class {i}" for i in range(len(groups))]

    def features(rows):
        yield torch.from_numpy(np.concatenate(groups)[rows])

    return accumulate(features, labels, names, device=torch.device("cpu"), **options)


@gaussian_metrics
@pytest.mark.parametrize(
    ("classes", "count", "dims"),
    [(4, 30, 5), (3, 9, 1), (4, 4, 12), (3, 300, 140)],
    ids=["plain", "one dimension", "singular", "wider than a strip"],
)
def test_agrees_with_a_scipy_loop(metric, classes, count, dims):
    statistics = statistics_of(samples(classes, count, dims))
    expected = pair_by_pair(GAUSSIAN[metric], statistics.means, with_ridge(statistics))
    np.testing.assert_allclose(measured(statistics, metric, shrinkage="none"), expected, rtol=1e-6)


@gaussian_metrics
def test_blocks_of_classes_give_what_one_block_gives(metric, monkeypatch):
    statistics = statistics_of(samples(classes=7, count=4))
    expected = measured(statistics, metric)
    monkeypatch.setattr("classorder.distances.feature_space.CPU_BLOCK", 3 * 5 * 5)
    np.testing.assert_allclose(measured(statistics, metric), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("wd", 25 + 1 + 4),
        ("bures", 25 + 1 + 4),
        ("md-led", 9 * 5 / 4 + 16 * 10 / 9 + np.log(4) ** 2 + np.log(9) ** 2),
        ("bhattacharyya", (9 / 2.5 + 16 / 5) / 8 + np.log(12.5 / 6) / 2),
    ],
)
def test_a_pair_worked_on_paper(metric, expected):
    statistics = ClassStatistics(
        classes=("a", "b"),
        counts=[10, 10],
        means=[[0, 0], [3, 4]],
        covariances=[np.eye(2), np.diag([4, 9])],
    )
    assert measured(statistics, metric)[0, 1] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("metric", [*GAUSSIAN, "cosine"])
@given(order=st.permutations(range(4)), count=st.integers(2, 9), seed=st.integers(0, 999))
def test_renaming_and_permuting_classes_only_moves_the_distances(metric, order, count, seed):
    groups = samples(count=count, seed=seed)
    distances = measured(statistics_of(groups), metric)
    assert (distances == distances.T).all() and not distances.diagonal().any()
    assert (squareform(distances) > 0).all()
    moved = statistics_of([groups[i] for i in order], classes=["z", "é", "10", "2"])
    np.testing.assert_allclose(measured(moved, metric), distances[np.ix_(order, order)], rtol=1e-8)


@given(seed=st.integers(0, 999))
def test_bures_is_at_most_wd_and_the_root_of_each_is_a_metric(seed):
    statistics = statistics_of(samples(seed=seed))
    wd, bures = measured(statistics, "wd"), measured(statistics, "bures")
    assert (bures <= wd + 1e-9).all()
    for root in np.sqrt(wd), np.sqrt(bures):
        assert (root[:, None, :] <= root[:, :, None] + root[None] + 1e-9).all()


@pytest.mark.parametrize("metric", ["wd", "md-led"])
def test_near_twins_beside_a_distant_class_keep_their_digits(metric):
    first, far = samples(classes=2)
    statistics = statistics_of([first, first * (1 + 1e-5), first, far * 1e3 + 1e6])
    expected = pair_by_pair(GAUSSIAN[metric], statistics.means, with_ridge(statistics))
    np.testing.assert_allclose(measured(statistics, metric), expected, rtol=1e-6, atol=1e-20)


@gaussian_metrics
def test_oas_is_scikit_learns(metric):
    groups = samples(count=4, dims=9)
    statistics = statistics_of(groups)
    expected = pair_by_pair(GAUSSIAN[metric], statistics.means, [oas(x)[0] for x in groups])
    np.testing.assert_allclose(measured(statistics, metric, shrinkage="oas"), expected, rtol=1e-8)


@gaussian_metrics
@pytest.mark.parametrize("shrinkage", ["none", "oas"])
def test_classes_without_any_variance_have_finite_distances(metric, shrinkage):
    statistics = statistics_of([np.zeros((3, 4)), np.ones((3, 4)), *samples(1, dims=4)])
    assert (squareform(measured(statistics, metric, shrinkage=shrinkage)) > 0).all()


@pytest.mark.parametrize(("count", "chosen"), [(5, "oas"), (6, "none")])
def test_auto_shrinks_when_a_covariance_must_be_singular_and_says_so(count, chosen, caplog):
    statistics = statistics_of(samples(count=count, dims=5))
    matrix = compute_distances(statistics, metric="md-led")
    assert matrix.settings["shrinkage"] == chosen
    assert (matrix.distances == measured(statistics, "md-led", shrinkage=chosen)).all()
    assert bool(re.search(r"'class 0'\D+5\D+5\b", caplog.text)) == (chosen == "oas")


def test_md_led_is_shrunk_where_the_ridge_would_decide_it(caplog):
    groups = samples()
    measured(statistics_of(groups), "md-led")
    assert not caplog.text
    groups[0][:, 0] = 0  # a ReLU that never fires for this class
    statistics = statistics_of(groups)
    auto, shrunk, ridged = (
        measured(statistics, "md-led", shrinkage=how) for how in ("auto", "oas", "none")
    )
    assert (auto == shrunk).all() and ridged.max() > 100 * auto.max()


def test_md_weight_scales_md_and_auto_matches_the_medians():
    statistics = statistics_of(samples(classes=5))
    terms = [pair_by_pair(term, statistics.means, with_ridge(statistics)) for term in (md, led)]
    np.testing.assert_allclose(
        measured(statistics, "md-led", md_weight=0.25), 0.25 * terms[0] + terms[1]
    )
    matrix = compute_distances(statistics, metric="md-led", md_weight="auto")
    weight = np.median(squareform(terms[1])) / np.median(squareform(terms[0]))
    assert matrix.settings["md_weight"] == pytest.approx(weight)
    np.testing.assert_allclose(matrix.distances, weight * terms[0] + terms[1])


def test_cosine_needs_only_one_vector_a_class():
    vectors = np.random.default_rng(0).normal(size=(5, 7))
    statistics = accumulated(vectors[:, None], means_only=True)
    np.testing.assert_allclose(measured(statistics, "cosine"), squareform(pdist(vectors, "cosine")))


def test_mmd_is_close_to_the_exact_kernel_sum():
    groups = [points + 2 * i for i, points in enumerate(samples(count=60))]
    bandwidth = np.median(pdist(np.concatenate(groups)))
    kernel = np.array(
        [
            [np.exp(-cdist(x, y, "sqeuclidean") / (2 * bandwidth**2)).mean() for y in groups]
            for x in groups
        ]
    )
    exact = kernel.diagonal()[:, None] + kernel.diagonal() - 2 * kernel
    np.testing.assert_allclose(measured(accumulated(groups), "mmd"), exact, rtol=0.1)


def test_confusion_is_one_minus_the_symmetrised_shares(caplog):
    shares = [[0.5, 0.5, 0], [0.1, 0.9, 0], [0, 0, 1]]
    statistics = statistics_of(samples(classes=3), confusion=shares)
    np.testing.assert_allclose(squareform(measured(statistics, "confusion")), [0.7, 1, 1])
    [notice] = caplog.messages
    assert re.findall(r"\d+", notice)[:2] == ["1", "3"]
    chosen = statistics.subset(["class 2", "class 1", "class 0"])
    np.testing.assert_allclose(squareform(measured(chosen, "confusion")), [1, 1, 0.7])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"metric": "mdled"}, "Did you mean 'md-led'"),
        ({}, {"shrinkage": "ledoit"}, "Unknown shrinkage"),
        ({}, {"metric": "cosine", "shrinkage": "oas"}, "--shrinkage .* --metric cosine"),
        ({}, {"md_weight": 2}, "--md-weight .* md-led, not wd"),
        ({}, {"metric": "md-led", "md_weight": -1}, "--md-weight must be"),
        ({}, {"metric": "md-led", "md_weight": "nan"}, "--md-weight must be"),
        ({}, {"metric": "confusion"}, "supervised proxy"),
        ({}, {"metric": "mmd"}, "fourier_means"),
        ({}, {"metric": "wu-palmer"}, "--dataset"),
        ({"covariances": None}, {}, "--means-only"),
        ({"means": np.zeros((4, 5))}, {"metric": "cosine"}, "'class 0'.* is zero"),
        ({"covariances": [-np.eye(5)] * 4}, {}, "'class 0' has a negative eigenvalue"),
        (
            {"covariances": [np.eye(5)] * 4},
            {"metric": "md-led", "md_weight": "auto"},
            "same covariance",
        ),
    ],
)
def test_what_cannot_be_measured_is_refused(change, options, message):
    with pytest.raises(InputError, match=message):
        compute_distances(replace(statistics_of(samples()), **change), **options)


@pytest.mark.parametrize("metric", ["wd", "md-led"])
def test_no_allocation_is_as_large_as_the_covariances(metric, monkeypatch):
    monkeypatch.setattr("classorder.distances.feature_space.CPU_BLOCK", 1)
    monkeypatch.setattr("classorder.distances.feature_space.STRIP", 16)
    statistics = statistics_of(samples(classes=40, count=70, dims=64))
    with torch.profiler.profile(profile_memory=True) as profile:
        measured(statistics, metric, shrinkage="none")
    *others, largest = sorted(event.self_cpu_memory_usage for event in profile.events())
    assert 0.5 < largest / statistics.covariances.nbytes < 0.7  # the packed matrix functions
    assert others[-1] < statistics.covariances.nbytes / 10


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("metric", [*GAUSSIAN, "cosine", "mmd"])
@pytest.mark.parametrize("count", [20, 300], ids=["oas", "ridge"])
def test_cuda_gives_the_distances_of_the_cpu(metric, count):
    statistics = accumulated(samples(classes=6, count=count, dims=140))
    on_cuda = compute_distances(statistics, metric=metric, device="cuda").distances
    np.testing.assert_allclose(on_cuda, measured(statistics, metric), rtol=1e-6)
