"""Tiny data sets whose pixels say which class, and which image, they are."""

from itertools import product

import numpy as np
import torch

from classorder import Order
from classorder.cil.checkpoints import Stages, read_tensors
from classorder.cil.result import RunFolder
from classorder.datasets.dataset import Dataset, DatasetRef, Split
from classorder.learners.learner import Trial
from classorder.learners.trained import Trained

COLOURS = np.array([*product((20, 235), repeat=3), (128, 128, 128), (235, 128, 20)])
SMALL = {"epochs": 2, "batch_size": 16, "padding": 1}


def dataset_of(images_of, names, counts, test_count=5):
    """`images_of(label, count, random)` gives one class's inputs. Rows are shuffled."""
    random = np.random.default_rng(0)

    def split(sizes):
        labels = np.repeat(np.arange(len(names)), sizes)
        inputs = np.concatenate([images_of(c, size, random) for c, size in enumerate(sizes)])
        shuffle = random.permutation(len(labels))
        return Split(inputs[shuffle], labels[shuffle])

    train, test = split(np.broadcast_to(counts, len(names))), split([test_count] * len(names))
    return Dataset(DatasetRef(name="toy"), tuple(names), train, test, repr((names, counts)))


def colours(names="abcd", counts=12, noise=8):
    def images_of(label, count, random):
        pixels = COLOURS[label] + random.normal(0, noise, (count, 8, 8, 3))
        return pixels.clip(0, 255).astype(np.uint8)

    return dataset_of(images_of, list(names), counts)


def numbered(names, counts):
    """Red is the class's label id, and green the image's number within its class."""

    def images_of(label, count, random):
        images = np.zeros((count, 8, 8, 3), np.uint8)
        images[..., 0], images[..., 1] = label, np.arange(count)[:, None, None]
        return images

    return dataset_of(images_of, list(names), counts)


def vectors(points, counts):
    """Embeddings: every sample of a class is its point, or its points are given one by one."""

    def inputs_of(label, count, random):
        return np.resize(np.array(points[label], np.float32), (count, np.shape(points[label])[-1]))

    return dataset_of(inputs_of, list("abcdefgh"[: len(points)]), counts)


def order_of(*phases):
    return Order([list(phase) for phase in phases])


def start(folder, method, data, order, number, distances=None, **settings):
    """The method and its phase `number`, about to begin, after real training of earlier phases."""
    learner = Trained(method=method, dataset=data, settings=SMALL | settings, distances=distances)
    run = learner.prepare(Trial(order, 0), "cpu")
    saved, folder = None, RunFolder(folder)
    if number > 1:
        run.execute(folder.path)
        saved = read_tensors(folder.checkpoint(number - 1), "checkpoint")["method"]
    torch.manual_seed(0)
    train, _ = run.curriculum.feeds(run.recipe, run.device)
    return run.start_phase(number, saved, train, Stages(folder.progress(number), None, None))


def numbers(result):
    """Everything in a result but its timings."""
    content = result.to_dict()
    for phase in content["phases"]:
        del phase["seconds"]
    return content


def same_weights(first, second, phase):
    one, other = (
        read_tensors(RunFolder(path).checkpoint(phase), "checkpoint")["method"]["weights"]
        for path in (first, second)
    )
    return one.keys() == other.keys() and all(torch.equal(one[key], other[key]) for key in one)


def brief(method):
    """Settings that cut a method's extra stages down to toy size."""
    return {
        "eeil": {"balanced_epochs": 4},
        "lsil": {"bias_epochs": 20},
        "topic": {"nodes": 6},
    }.get(method, {})
