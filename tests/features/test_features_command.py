import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist, squareform
from typer.testing import CliRunner

from classorder import ClassStatistics, DistanceMatrix, compute_statistics
from classorder.cli.main import app

NAMES = np.array(["oak", "cat", "eel"])


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, code=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def write_embeddings(labels=None, **more):
    labels = np.tile(NAMES, 10) if labels is None else np.asarray(labels)
    features = np.random.default_rng(0).normal(size=(len(labels), 4)).astype(np.float32)
    features += 10 * np.unique(labels, return_inverse=True)[1][:, None]
    np.savez("e.npz", **{"features": features, "labels": labels} | more)
    return features.astype(np.float64), labels


def write_images(brightness=0):
    """A class is a colour, and every image is lit from the top."""
    labels = np.tile([0, 1, 2], 20)
    noise = np.random.default_rng(0).integers(0, 20, size=(60, 16, 16, 3))
    light = np.linspace(100, 0, 16)[:, None, None]
    images = noise + light + 100 * np.eye(3)[labels][:, None, None] + brightness
    np.savez("images.npz", images=images.astype(np.uint8), labels=NAMES[labels])


TINY = "features --dataset images.npz --set batch_size=8 --set padding=1"


def test_embeddings_without_a_split_use_every_row():
    features, labels = write_embeddings()
    printed = json.loads(run("features --embeddings e.npz --json").stdout)
    assert (printed["classes"], printed["samples"], printed["accuracy"]) == (3, 30, None)
    with np.load("stats.npz") as stored:
        assert stored["classes"].tolist() == ["cat", "eel", "oak"]
        np.testing.assert_allclose(stored["means"][2], features[labels == "oak"].mean(0))
        np.testing.assert_allclose(stored["covariances"][2], np.cov(features[labels == "oak"].T))


def test_test_rows_are_kept_out_of_the_statistics_and_give_the_accuracy():
    features, labels = write_embeddings()
    features[-1] = features[0]  # the last eel looks like an oak
    write_embeddings(features=features, split=["train"] * 24 + ["test"] * 6)
    assert "test accuracy 83.3%" in run("features --embeddings e.npz --dims 4").stdout
    statistics = ClassStatistics.load("stats.npz")
    means = [features[:24][labels[:24] == name].mean(0) for name in statistics.classes]
    np.testing.assert_allclose(pdist(statistics.means), pdist(means))


def test_label_ids_become_the_names_of_the_given_data_set():
    features, labels = write_embeddings(np.tile(np.arange(100), 2))
    result = run("features --embeddings e.npz --dataset cifar100 --root .")
    assert "label ids" in result.stderr
    statistics = ClassStatistics.load("stats.npz")
    assert statistics.dataset.name == "cifar100"
    np.testing.assert_allclose(statistics.subset(["bowl"]).means[0], features[labels == 10].mean(0))

    run("distances --dataset cifar25 --metric cosine")
    matrix = DistanceMatrix.load("distances.npz")
    assert (len(matrix.classes), matrix.dataset.name) == (25, "cifar25")
    assert matrix.dataset.root == str(Path.cwd())
    run("distances --metric wu-palmer")
    assert DistanceMatrix.load("distances.npz").nearest("oak_tree")[0][0].endswith("_tree")


def test_text_embeddings_in_a_csv_give_cosine_distances_in_a_csv():
    Path("text.csv").write_text("label;f1;f2\ncat;1;0\ndog;1;1,5\neel;0;2\n")
    assert "--metric cosine" in run("features --embeddings text.csv --means-only").stdout
    assert "--means-only" in run("distances", code=2).stderr
    result = run("distances --metric cosine --out d.csv")
    assert "dog (0.4453), eel (1)" in result.stdout and "--distances d.csv" in result.stdout
    expected = squareform(pdist([[1, 0], [1, 1.5], [0, 2]], "cosine"))
    np.testing.assert_allclose(DistanceMatrix.load("d.csv").distances, expected)


def test_the_supervised_proxy_learns_and_its_embeddings_give_the_same_statistics():
    write_images()
    assert "test accuracy 100.0%" in run(f"{TINY} --epochs 8 --save-embeddings e.npz").stdout
    run(f"{TINY} --epochs 8 --out streamed.npz")
    run("features --embeddings e.npz --out again.npz")
    first = ClassStatistics.load("stats.npz")
    assert (first.confusion == np.eye(3)).all() and first.counts.tolist() == [16] * 3
    for other in map(ClassStatistics.load, ["streamed.npz", "again.npz"]):
        assert other.classes == first.classes
        np.testing.assert_allclose(other.covariances, first.covariances, atol=1e-6)


def test_the_rotation_proxy_learns_which_way_is_up():
    write_images()
    printed = json.loads(run(f"{TINY} --proxy rotation --epochs 8 --dims 5 --json").stdout)
    assert printed["accuracy"] > 90 and printed["dims"] == 5
    assert "supervised proxy" in run("distances --metric confusion", code=2).stderr


def test_the_default_proxy_passes_90_percent_on_digits():
    result = run("features --epochs 3 --set batch_size=32 --json")
    assert "digits" in result.stderr and json.loads(result.stdout)["accuracy"] > 90


def test_the_same_call_reuses_the_file_and_nothing_else_does():
    def reused(line):
        return "Reusing stats.npz" in run(line).stderr

    write_images()
    line = f"{TINY} --epochs 1"
    assert not reused(line)
    for change in "--seed 1", "--proxy rotation", "--dims 3", "--means-only", "--set lr=0.1":
        assert reused(line)
        assert not reused(f"{line} {change}")
        assert not reused(line)
    assert not reused(f"{line} --save-embeddings e.npz")
    assert reused(f"{line} --save-embeddings e.npz")
    Path("images.npz").rename("moved.npz")
    assert reused(line.replace("images", "moved"))
    assert ClassStatistics.load("stats.npz").dataset.name.endswith("moved.npz")
    write_images(brightness=1)
    assert not reused(line)
    Path("stats.npz").write_bytes(b"cut short")
    assert not reused(line)


@pytest.mark.parametrize(
    ("arrays", "line", "message"),
    [
        ({"labels": ["a", "a", "b"]}, "--embeddings e.npz", "Class 'b' has only one training"),
        ({"labels": ["a", "a"]}, "--embeddings e.npz", "has one class"),
        ({"features": np.full((30, 2), np.nan)}, "--embeddings e.npz", "NaN"),
        ({"features": np.zeros((30, 30_000))}, "--embeddings e.npz", "Pass --dims"),
        ({}, "--embeddings missing.npz", "missing.npz: no such file"),
        ({}, "--embeddings e.npz --dims 5", "only 4 dimensions"),
        ({}, "--embeddings e.npz --dims 0", "--dims must be"),
        ({}, "--embeddings e.npz --proxy rotation", "--embeddings are ready features, so --proxy"),
        ({}, "--embeddings e.npz --dataset cifar100", "unknown class 'cat'"),
        ({}, "--embeddings e.npz --out e.npz", "Choose another name"),
        ({}, "--out e.npz/stats.npz", "cannot be written"),
        ({}, "--out stats.csv", "is an .npz file"),
        ({}, "--proxy rotate", "Did you mean 'rotation'"),
        ({}, "--proxy pretrained:resnet18 --epochs 3", "--epochs"),
        ({}, "--set later_lr=0.1", "--set later_lr has no effect"),
        ({}, "--root somewhere", "--dataset"),
        ({}, "--dims 97 --epochs 1000000", "only 96 dimensions"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(arrays, line, message):
    write_embeddings(**arrays)
    assert message in run(f"features {line}", code=2).stderr
    assert [path.name for path in Path().iterdir()] == ["e.npz"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Run 'classorder features' first"),
        ("--stats e.npz", "--embeddings"),
        ("--stats s.npz --out s.npz", "would replace an input"),
        ("--stats s.npz --out d.json", ".npz or .csv"),
        ("--stats s.npz --dataset digits", "unknown class '0'"),
        ("--metric wu-palmer --dataset digits", "no WordNet synsets"),
    ],
)
def test_distances_refuses_bad_input_and_writes_nothing(line, message):
    write_embeddings()
    run("features --embeddings e.npz --out s.npz")
    assert message in run(f"distances {line}", code=2).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["e.npz", "s.npz"]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_gives_the_statistics_of_the_cpu():
    write_embeddings()
    write_images()
    # The network is in float32; the accumulation itself is float64.
    for line, tolerance in (
        ("features --embeddings e.npz --dims 3", 1e-9),
        (f"{TINY} --epochs 0", 1e-4),
    ):
        for device in "cpu", "cuda":
            run(f"{line} --device {device} --out {device}.npz")
        cpu, cuda = ClassStatistics.load("cpu.npz"), ClassStatistics.load("cuda.npz")
        for key in "means", "covariances":
            expected = getattr(cpu, key)
            assert np.linalg.norm(getattr(cuda, key) - expected) < tolerance * np.linalg.norm(
                expected
            )
    assert "test accuracy 100.0%" in run(f"{TINY} --epochs 8 --device cuda").stdout


def test_float64_embeddings_keep_their_digits(tmp_path):
    path, spread = tmp_path / "far.npz", np.array([[0.0], [1e-3], [0], [3e-3]])
    np.savez(path, features=1e6 + spread, labels=["a", "a", "b", "b"])
    statistics = compute_statistics(embeddings=path)
    assert statistics.covariances.ravel() == pytest.approx([0.5e-6, 4.5e-6], rel=1e-5)
