import json
from pathlib import Path

import formulas
import numpy as np
import pytest
from formulas import PAPERS, blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from toys import dataset_of, numbers, order_of, vectors

from classorder import InputError, RunResult, run_order
from classorder.learners.frozen.closed_form import Frozen
from classorder.learners.learner import Trial
from classorder.learners.outcome import UNSEEN, Predictions

pytestmark = pytest.mark.usefixtures("no_earlier_fits")
ORDER = order_of("fb", "d", "aec")
COUNTS = (12, 7, 9, 15, 11, 8)
CASES = [
    ("ncm", {}),
    ("ridge", {}),
    ("ridge", {"width": 40}),  # more features than the early phases have samples
    ("slda", {}),
    ("slda", {"width": 40}),
    ("fecam", {}),
    ("fecam", {"positive": True}),
]


def arrays(split, seen):
    rows = np.concatenate([np.flatnonzero(split.labels == label) for label in seen])
    return split.inputs[rows].astype(float), split.labels[rows]


def fit(method, data, seed=0, **settings):
    return Frozen(method=method, dataset=data, settings=settings).fit(Trial(ORDER, seed), "cpu")


@pytest.mark.parametrize(("method", "shape"), CASES)
def test_each_phase_equals_the_definition(tmp_path, method, shape):
    data = blobs(6, COUNTS, spread=2, **shape)
    result = run_order(
        ORDER, dataset=data, method=method, settings=PAPERS.get(method, {}), out=tmp_path
    )
    predictions, seen = Predictions.find(tmp_path), []
    for names, phase, predicted in zip(
        ORDER.phases, result.phases, predictions.predicted, strict=True
    ):
        seen = sorted([*seen, *map(data.classes.index, names)])
        queries, truth = arrays(data.test, seen)
        scores = getattr(formulas, method)(*arrays(data.train, seen), queries)
        ranked = np.array(seen)[np.argsort(-scores)]
        assert predicted[predicted != UNSEEN].tolist() == ranked[:, 0].tolist()
        assert phase.accuracy == pytest.approx(100 * np.mean(ranked[:, 0] == truth))
        assert phase.top5_accuracy == pytest.approx(
            100 * (ranked[:, :5] == truth[:, None]).any(1).mean()
        )
        for label in seen:
            right = ranked[truth == label, 0] == label
            assert phase.per_class[data.classes[label]] == pytest.approx(100 * right.mean())
    assert 20 < result.final_accuracy < 100


@pytest.mark.parametrize(("method", "shape"), CASES)
@pytest.mark.parametrize("seen", [[1, 3, 4], list(range(6))])
def test_left_out_scores_equal_refitting(method, shape, seen):
    data = blobs(6, COUNTS, **shape)
    expected = formulas.left_out(getattr(formulas, method), *arrays(data.train, seen))
    classifier = fit(method, data, **PAPERS.get(method, {})).classifier
    found = np.concatenate([classifier.left_out(seen, part) for part in (seen[:1], seen[1:])])
    np.testing.assert_allclose(found - (method == "ncm"), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("method", "settings", "seeded"),
    [("ridge", {}, False), ("ridge", {"width": 30}, True), ("ranpac", {"width": 30}, True)],
)
def test_predictions_say_whether_another_seed_gives_others(tmp_path, method, settings, seeded):
    """If so, a report must not take one run's test images for all of its noise."""
    run_order(ORDER, dataset=blobs(6, COUNTS), method=method, settings=settings, out=tmp_path)
    assert Predictions.find(tmp_path).seeded is seeded


def test_fecams_folds_favour_no_class_when_all_are_alike():
    """With fewer samples than features, a class that loses some seems farther than the others."""
    data = dataset_of(lambda _, count, random: random.normal(size=(count, 200)), "abcdef", 40, 1)
    classifier, every = fit("fecam", data).classifier, range(6)
    right = classifier.left_out(every, every).argmax(1) == classifier.labels(every)
    assert right.mean() == pytest.approx(1 / 6, abs=0.05)


def test_slda_is_linear_discriminant_analysis():
    data, every = blobs(6, 20), range(6)
    model = LinearDiscriminantAnalysis().fit(*arrays(data.train, every))
    expected = model.predict(arrays(data.test, every)[0])
    assert fit("slda", data, **PAPERS["slda"]).all_scores.argmax(1).tolist() == expected.tolist()


@pytest.mark.parametrize("width", [10, 200])
def test_ranpac_equals_ridge_regression_with_the_best_of_its_ridges(width):
    data = blobs(6, COUNTS)
    model, seen, new = fit("ranpac", data, width=width, form="paper"), [1, 2, 3, 5], [2, 5]
    weights, rows = model.classifier.projection, model.classifier.shuffled(new)
    assert weights.shape == (5, width)
    x, y = (values[rows] for values in arrays(data.train, new))
    x, cut = np.maximum(x @ weights, 0), int(0.8 * len(x))
    targets, ridges = y[cut:, None] == new, 10.0 ** np.arange(-8, 9)
    errors = [
        np.square(formulas.ridge(x[:cut], y[:cut], x[cut:], r) - targets).sum() for r in ridges
    ]
    assert model.classifier.penalty(seen, new) == ridges[np.argmin(errors)]
    (x, y), queries = arrays(data.train, seen), arrays(data.test, seen)[0]
    x, queries = np.maximum(x @ weights, 0), np.maximum(queries @ weights, 0)
    expected = formulas.ridge(x, y, queries, ridges[np.argmin(errors)])
    np.testing.assert_allclose(model.test_scores(seen, new), expected, atol=1e-5)


@pytest.mark.parametrize("method", ["ncm", "ridge", "slda", "fecam", "ranpac"])
def test_only_random_features_depend_on_the_seed(method):
    settings = {"width": 8} if method == "ranpac" else {}
    first, again, other = (
        numbers(run_order(ORDER, dataset=blobs(6), method=method, settings=settings, seed=seed))
        for seed in (0, 0, 1)
    )
    assert first == again
    assert (first["phases"] == other["phases"]) == (method != "ranpac")


@pytest.mark.parametrize("method", ["ncm", "ridge", "slda", "fecam", "ranpac"])
def test_one_sample_a_class_and_zero_vectors_are_learnt(method):
    data = vectors([[1, 0, 0], [0, 1, 0], [0, 0, 0], [0, 0, 1]], (1, 1, 3, 2))
    settings = {"width": 50} if method == "ranpac" else {}
    result = run_order(order_of("a", "bc", "d"), dataset=data, method=method, settings=settings)
    assert [result.phases[-1].per_class[name] for name in "abd"] == [100] * 3


def test_a_tie_goes_to_the_same_class_in_every_order():
    data = vectors([[1, 2], [1, 2], [-1, 0]], (4, 4, 5))
    for order in order_of("a", "bc"), order_of("b", "ca"):
        result = run_order(order, dataset=data, method="ncm")
        assert result.phases[-1].per_class == {"a": 100, "b": 0, "c": 100}


def test_shots_limit_the_later_classes_whichever_they_are():
    data = blobs(6, 12)
    for order in ORDER, order_of("ac", "b", "def"):
        result = run_order(order, dataset=data, method="ncm", settings={"shots": 2})
        assert [phase.train_images for phase in result.phases] == [24, 2, 6]


def test_val_is_left_out_of_training():
    result = run_order(ORDER, dataset=blobs(6, 20), method="ncm", split="val")
    assert (result.split, result.phases[0].train_images) == ("val", 36)
    assert sum(sum(row.values()) for row in result.confusion.values()) == 12


def test_a_folder_holds_one_run(tmp_path):
    options = {"dataset": blobs(6), "method": "ridge", "out": tmp_path}
    assert run_order(ORDER, **options) == run_order(ORDER, **options) == RunResult.load(tmp_path)
    with pytest.raises(InputError, match=r"ridge is 'auto' there and 5\.0 here"):
        run_order(ORDER, settings={"ridge": 5}, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"epochs": 3}}, "'epochs' is not a setting of ncm"),
        ({"recipe": "quick"}, "takes no recipe"),
        ({"settings": {"image_size": 64}}, "Give --backbone"),
        ({"settings": {"precision": "bfloat16"}}, "precision is a backbone's setting"),
        ({"dataset": "digits"}, "ncm works on embeddings"),
        ({"method": "ridge", "settings": {"ridge": 0}}, "ridge: Input should be greater than 0"),
        ({"method": "fecam", "settings": {"form": "resnet"}}, "some features are negative"),
        ({"method": "ranpak"}, "Did you mean 'ranpac'"),
    ],
)
def test_what_cannot_be_followed_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        run_order(ORDER, **{"dataset": blobs(6), "method": "ncm"} | options)


def test_a_study_mixes_closed_form_and_trained_methods(write_study, classorder):
    methods = '["SimpleCIL", "wa", { method = "ridge", set = { ridge = 2 } }]'
    classorder("study", write_study(methods=methods, recipe='"quick"'), "--out", "out")
    runs = [json.loads(path.read_text()) for path in Path("out").rglob("result.json")]
    assert sorted(run["method"] for run in runs) == ["ncm"] * 2 + ["ridge"] * 2 + ["wa"] * 2
    assert {run["recipe"]["ridge"] for run in runs if run["method"] == "ridge"} == {2}
    assert not [path for path in Path("out").rglob("*.pt") if "ncm" in str(path)]
