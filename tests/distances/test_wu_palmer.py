import json
from itertools import combinations

import numpy as np
import pytest

from classorder import InputError, compute_distances
from classorder.datasets.catalog import load_manifest


@pytest.fixture(scope="module")
def wordnet(reference_data):
    import nltk

    nltk.data.path.append(str(reference_data / "nltk_data"))
    return nltk.corpus.wordnet


def nltk_distance(wordnet, first, second):
    first, second = (wordnet.synset_from_pos_and_offset("n", int(i[1:])) for i in (first, second))
    return 1 - first.wup_similarity(second)


def of_manifest(tmp_path, **manifest):
    (tmp_path / "mine.json").write_text(json.dumps(manifest))
    return compute_distances(metric="wu-palmer", dataset=tmp_path / "mine.json")


def of_list(tmp_path, *lines):
    (tmp_path / "list.txt").write_text("\n".join(lines))
    return compute_distances(metric="wu-palmer", dataset=tmp_path / "list.txt")


def published(reference_data, family):
    folder = reference_data / "orders" / "group-imagenet"
    return [(folder / f"{family}-{k}.txt").read_text().split() for k in range(1, 6)]


def score(ordered, per_phase):
    """Eq. 4 and 5, for a matrix whose rows are in the order of learning."""
    starts = range(per_phase, 100, per_phase)
    return sum(ordered.distances[s : s + per_phase, :s].min(axis=1).sum() for s in starts)


def test_a_taxonomy_worked_on_paper(tmp_path):
    hypernyms = {"pug": "dog", "husky": "dog", "dog": "animal", "cat": "animal", "oak": "plant"}
    matrix = of_manifest(
        tmp_path, classes=["pug", "husky", "cat", "dog", "oak"], hypernyms=hypernyms
    )
    assert matrix.distances[0] == pytest.approx([0, 1 - 4 / 6, 1 - 2 / 5, 1 - 4 / 5, 1])


def test_superclasses_stand_in_for_a_taxonomy(tmp_path, caplog):
    groups = {"fish": "fish", "eel": "fish", "oak": "tree"}
    matrix = of_manifest(tmp_path, classes=list(groups), superclasses=groups)
    assert matrix.distances[0].tolist() == [0, 0.5, 1]
    [notice] = caplog.messages
    assert "superclasses" in notice


def test_a_tie_between_ancestors_goes_to_the_first_name(tmp_path):
    def distance(deep, shallow):
        parents = {deep: ["root", "mid"], shallow: ["root"], "mid": ["root"]}
        parents |= {"x": [deep, shallow], "y": [deep, shallow]}
        return of_manifest(tmp_path, classes=["x", "y"], hypernyms=parents).distances[0, 1]

    assert distance(deep="a", shallow="b") == pytest.approx(1 - 6 / 8)
    assert distance(deep="b", shallow="a") == pytest.approx(1 - 4 / 6)


def test_equals_nltk_on_every_pair_of_group_imagenet(wordnet):
    matrix = compute_distances(metric="wu-palmer", dataset="group-imagenet")
    expected = [nltk_distance(wordnet, *pair) for pair in combinations(matrix.classes, 2)]
    np.testing.assert_allclose(matrix.distances[np.triu_indices(100, 1)], expected, atol=1e-12)


def test_equals_nltk_on_5000_pairs_of_imagenet_1k(wordnet):
    matrix = compute_distances(metric="wu-palmer", dataset="imagenet-1k")
    random = np.random.default_rng(0)
    for i, j in (random.choice(1000, 2, replace=False) for _ in range(5000)):
        expected = nltk_distance(wordnet, matrix.classes[i], matrix.classes[j])
        assert abs(matrix.distances[i, j] - expected) < 1e-12


def test_synsets_outside_imagenet_go_through_nltk(wordnet, tmp_path):
    # Several parents, an instance, and classes that are ancestors of others.
    names = ["person.n.01", "einstein.n.01", "dog.n.01", "organism.n.01", "love.n.01", "pug.n.01"]
    synsets = [wordnet.synset(name) for name in names]
    by_name = of_list(tmp_path, *names).distances
    by_id = of_list(tmp_path, *(f"n{synset.offset():08}" for synset in synsets)).distances
    assert (by_name == by_id).all()
    for i, j in combinations(range(len(names)), 2):
        general, specific = sorted([synsets[i], synsets[j]], key=lambda synset: synset.max_depth())
        assert by_name[i, j] == pytest.approx(1 - general.wup_similarity(specific))


@pytest.mark.parametrize("stranger", ["n02084072", "n99999999", "dog.n.99", "dog.n.00", "poodle"])
def test_an_unknown_synset_is_named(wordnet, tmp_path, stranger):
    with pytest.raises(InputError, match=f"'{stranger}'"):
        of_list(tmp_path, "n01440764", stranger)


def test_a_list_of_imagenet_ids_needs_no_wordnet(tmp_path, monkeypatch):
    monkeypatch.delattr("classorder.distances.wu_palmer._from_wordnet")
    assert of_list(tmp_path, "n01440764", "n01443537").distances[0, 1] == pytest.approx(1 / 17)


def test_a_class_outside_the_taxonomy_is_named(tmp_path):
    with pytest.raises(InputError, match=r"does not mention 'huskie'.*Did you mean 'husky'"):
        of_manifest(tmp_path, classes=["pug", "huskie"], hypernyms={"pug": "dog", "husky": "dog"})


@pytest.mark.parametrize("dataset", ["cifar100", "cifar25", "group-inat", "imagenet-subset"])
def test_built_in_hierarchies_have_one_root_and_tell_all_classes_apart(dataset):
    matrix = compute_distances(metric="wu-palmer", dataset=dataset)
    assert matrix.classes == load_manifest(dataset).classes
    apart = matrix.distances[np.triu_indices(len(matrix.classes), 1)]
    assert 0 < apart.min() < apart.max() < 1


@pytest.mark.parametrize(
    ("per_phase", "expected"),
    [
        (10, (14.3747, 38.1551, 15.4457)),
        (20, (12.6050, 32.8424, 13.3045)),
        (50, (7.8597, 17.0150, 7.9255)),
    ],
)
def test_mean_scores_of_he_et_als_published_orders(reference_data, per_phase, expected):
    matrix = compute_distances(metric="wu-palmer", dataset="group-imagenet")

    for family, mean in zip(("even", "group", "random"), expected, strict=True):
        orders = published(reference_data, family)
        found = np.mean([score(matrix.subset(order), per_phase) for order in orders])
        assert found == pytest.approx(mean, abs=5e-5)


def test_the_papers_table_2_follows_from_a_factor_and_a_mismatched_look_up(reference_data):
    matrix = compute_distances(metric="wu-palmer", dataset="group-imagenet")
    shuffles = published(reference_data, "random")
    for family, printed in ("even", [10.0, 8.73, 5.31]), ("group", [13.2, 11.1, 6.34]):
        mismatched = [
            matrix.subset(shuffles[0][shuffle.index(name)] for name in order)
            for order, shuffle in zip(published(reference_data, family), shuffles, strict=True)
        ]
        found = [2 / 3 * np.mean([score(m, size) for m in mismatched]) for size in (10, 20, 50)]
        assert [float(f"{value:.3g}") for value in found] == printed
