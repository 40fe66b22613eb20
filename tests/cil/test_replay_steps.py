"""Each replay method's defining step, on cases small enough to work out on paper."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from toys import colours, order_of, start, vectors

from classorder import DistanceMatrix, InputError, run_order
from classorder.cil.curriculum import novelties
from classorder.cil.methods.replay import herd
from classorder.cil.result import Guesses
from classorder.measures import forgetting
from classorder.training.feed import Batch

AXES = np.eye(4)
TWO_AND_TWO = order_of("ab", "cd")


@torch.no_grad()
def set_head(method, weight, bias=0.0):
    method.head.weight.copy_(torch.as_tensor(weight))
    method.head.bias[:] = torch.as_tensor(bias)


def record_fits(monkeypatch, phase):
    calls = []
    monkeypatch.setattr(phase, "fit", lambda loss, rows, *a, **k: calls.append((loss, rows, *a)))
    return calls


def test_herding_by_hand():
    # The mean is 4. First 3; then 6 (mean 4.5); then 1 (3.33); then 10 (5) before 0 (2.5).
    assert herd(torch.tensor([[0.0], [1], [3], [6], [10]]), 9).tolist() == [2, 3, 1, 4, 0]


@given(st.integers(0, 1000))
def test_herding_is_the_naive_rule(seed):
    points, chosen = np.random.default_rng(seed).normal(size=(12, 3)), []
    for _ in range(6):
        unused = [i for i in range(12) if i not in chosen]
        errors = [np.linalg.norm(points[[*chosen, i]].mean(0) - points.mean(0)) for i in unused]
        chosen.append(unused[np.argmin(errors)])
    assert herd(torch.tensor(points), 6).tolist() == chosen


@pytest.mark.parametrize(
    ("method", "settings", "class_weight", "distill_weight"),
    [
        ("replay", {}, 1, 1),
        ("wa", {}, 1 / 4, 3 / 4),
        ("lsil", {}, 1 / 4, 3 / 4),
        ("wa", {"distill": False}, 1, 0),
        ("il2m", {}, 1, 0),
    ],
)
def test_the_loss_is_cross_entropy_and_distillation(
    tmp_path, method, settings, class_weight, distill_weight
):
    method, phase = start(tmp_path, method, vectors(AXES, 12), order_of("abc", "d"), 2, **settings)
    set_head(method, AXES)
    set_head(phase.previous, 2 * AXES)
    phase.previous.head.shift[0] = 1  # the teacher includes its correction
    x = np.array([1.0, 2.0, 0.5, 3.0])
    distilled = -(softmax((2 * x[:3] + [1, 0, 0]) / 2) * log_softmax(x[:3] / 2)).sum()
    expected = class_weight * -log_softmax(x)[3] + distill_weight * distilled
    batch = Batch(torch.tensor(x).float()[None], torch.tensor([3]))
    assert method.loss(batch, phase).item() == approx(expected)


def test_adaptive_distillation_follows_the_phases_score(tmp_path):
    # Twins are 1 apart and others 4. A shuffle's second phase scores 2 (2/3 of the time) or 8.
    matrix = DistanceMatrix([*"abcd"], [[0, 1, 4, 4], [1, 0, 4, 4], [4, 4, 0, 1], [4, 4, 1, 0]])
    assert novelties(TWO_AND_TWO, matrix) == approx([1, 8 / 4], rel=0.1)
    assert novelties(order_of("ac", "bd"), matrix) == approx([1, 2 / 4], rel=0.1)
    method, phase = start(
        tmp_path, "replay", vectors(AXES, 4), TWO_AND_TWO, 2, matrix, adaptive_distill=True
    )
    assert method._loss_weights(phase) == (1, novelties(TWO_AND_TWO, matrix)[1])


@pytest.mark.parametrize("finetune", [True, False])
@pytest.mark.parametrize("head", ["reset", "keep"])
def test_what_a_new_phase_keeps(tmp_path, finetune, head):
    method, phase = start(tmp_path, "wa", colours(), TWO_AND_TWO, 2, finetune=finetune, head=head)
    method.before_phase(phase)
    first_weights = [next(model.backbone.parameters()) for model in (method, phase.previous)]
    assert torch.equal(*first_weights) == finetune
    keeps_rows = torch.equal(method.head.weight[:2], phase.previous.head.weight[:2])
    assert keeps_rows == (finetune and head == "keep")


def test_post_scaling_divides_the_prior_out(tmp_path):
    data = vectors(AXES, [9, 9, 12, 4])
    method, phase = start(tmp_path, "post-scaling", data, TWO_AND_TWO, 2, memory=4)
    set_head(method, 0 * AXES)
    method.after_phase(phase)
    # Trained on 2, 2, 12 and 4 images of 20, where a uniform prior would have 5 each.
    assert method.predict(torch.ones(1, 4))[0].tolist() == approx(np.log([2.5, 2.5, 5 / 12, 1.25]))


@pytest.mark.parametrize(("align_bias", "bias"), [(True, 0.25), (False, 1)])
def test_wa_scales_new_rows_by_the_ratio_of_mean_norms(tmp_path, align_bias, bias):
    method, phase = start(tmp_path, "wa", vectors(AXES, 4), TWO_AND_TWO, 2, align_bias=align_bias)
    set_head(method, [[1, 0, 0, 0], [0, 3, 4, 0], [0, 0, 10, 0], [0, 0, 0, 14]], 1)
    method.after_phase(phase)  # (1 + 5) / (10 + 14)
    assert method.head.weight.norm(dim=1).tolist() == approx([1, 5, 2.5, 3.5])
    assert method.head.bias.tolist() == approx([1, 1, bias, bias])


def test_wa_can_clip_its_weights(tmp_path):
    method, phase = start(tmp_path, "wa", vectors(AXES, 4), TWO_AND_TWO, 1, clip_weights=True)
    method.train_phase(phase)
    assert method.head.weight.min() == 0


def test_icarl_predicts_the_nearest_mean_of_unit_features(tmp_path):
    # Class a's unit vectors average to 45 degrees; its raw vectors would average to 0.6.
    data = vectors([[[100, 0], [0, 1]], [[1, -0.2], [2, -0.4]]], 2)
    method, phase = start(tmp_path, "icarl", data, order_of("ab"), 1)
    method.after_phase(phase)
    assert method.means[0].tolist() == approx([math.sqrt(0.5)] * 2)
    assert method.predict(torch.tensor([[5, 0.05], [1, 0.5]])).argmax(1).tolist() == [1, 0]


def test_icarls_sigmoid_loss(tmp_path):
    order = order_of("ab", "c", "d")
    method, phase = start(tmp_path, "icarl", vectors(AXES, 4), order, 2, loss="sigmoid")
    set_head(method, AXES)
    set_head(phase.previous, 2 * AXES)
    x = np.array([1.0, -1.0, 0.5, 2.0])
    p, targets = 1 / (1 + np.exp(-x)), np.array([*(1 / (1 + np.exp(-2 * x[:2]))), 1, 0])
    expected = -(targets * np.log(p) + (1 - targets) * np.log(1 - p)).mean()
    batch = Batch(torch.tensor(x).float()[None], torch.tensor([2]))
    assert method.loss(batch, phase).item() == approx(expected)


@pytest.mark.parametrize(("rectify", "third"), [("always", 4), ("if-new", 1)])
def test_il2m_rectifies_old_logits(tmp_path, rectify, third):
    method, phase = start(tmp_path, "il2m", vectors(AXES, 4), TWO_AND_TWO, 1, rectify=rectify)
    set_head(method, np.diag([6, 2, 0, 0]))
    method.after_phase(phase)  # means 6 and 2, confidence 4
    first = method
    method, phase = start(tmp_path, "il2m", vectors(AXES, 4), TWO_AND_TWO, 2, rectify=rectify)
    method.load_state_dict(first.state_dict())
    set_head(method, np.diag([3, -1, 7, 9]))
    method.after_phase(phase)  # a: 6/3 * 8/4. b's mean is negative, so it is left alone.
    scores = method.predict(torch.tensor([[1.0, 1, 1, 1], [1, 0, 0, 0]]))
    assert scores.flatten().tolist() == approx([12, -1, 7, 9, 3 * third, 0, 0, 0])


def test_eeil_fine_tunes_on_a_balanced_set(tmp_path, monkeypatch):
    data = vectors(AXES, [20, 20, 20, 3])
    method, phase = start(tmp_path, "eeil", data, TWO_AND_TWO, 2, memory=10)
    calls = record_fits(monkeypatch, phase)
    method.train_phase(phase)
    (_, first), (_, second, schedule, _) = calls
    assert phase.labels(first).bincount().tolist() == [5, 5, 20, 3]
    assert phase.labels(second.unique()).bincount().tolist() == [5, 5, 5, 3]
    assert (schedule.lr, schedule.head_lr) == (5e-4, 5e-4)


def test_eeil_can_distil_each_old_phase_apart(tmp_path):
    data, order = vectors(np.eye(5), 4), order_of("ab", "cd", "e")
    method, _ = start(tmp_path, "eeil", data, order, 3, distill_per_phase=True)
    student, teacher = torch.zeros(1, 4), torch.tensor([[1.0, 2, 30, 40]])
    assert method._distillation(student, teacher).item() == approx(2 * math.log(2))


def test_lsil_holds_out_a_tenth_of_an_old_class_from_every_class(tmp_path, monkeypatch):
    method, phase = start(tmp_path, "lsil", vectors(AXES, 50), TWO_AND_TWO, 2, memory=50)
    calls = record_fits(monkeypatch, phase)
    method.train_phase(phase)
    kept, held_out = calls[0][1], calls[1][1]
    assert phase.labels(held_out).bincount().tolist() == [2, 2, 2, 2]
    assert sorted([*kept.tolist(), *held_out.tolist()]) == sorted(phase.rows.tolist())


def test_lsil_finds_the_two_parameters_that_scipy_finds(tmp_path):
    logits = np.array([[2, 0, 3, 1], [0, 1, 4, 2], [1, 0, 5, 2], [0, 2, 2, 3]], float)
    settings = {"epochs": 0, "head": "keep", "bias_epochs": 600}
    method, phase = start(tmp_path, "lsil", vectors(logits, 10), TWO_AND_TWO, 2, **settings)
    set_head(method, AXES)
    method.train_phase(phase)

    def objective(pair):
        corrected = np.hstack([logits[:, :2], pair[0] * logits[:, 2:] + pair[1]])
        return -np.diag(log_softmax(corrected, axis=1)).mean() + 0.05 * pair[1] ** 2

    a, b = minimize(objective, [1, 0]).x
    assert torch.equal(method.head.weight, torch.eye(4))
    assert method.predict(torch.ones(1, 4))[0].tolist() == approx([1, 1, a + b, a + b], abs=1e-3)
    assert [method.a.item(), method.b.item()] == approx([a, b], abs=1e-3)


def test_metrics_by_hand():
    labels = torch.tensor([0, 0, 0, 1, 2, 2])
    best = torch.tensor([[0, 1], [0, 1], [2, 0], [2, 0], [2, 0], [2, 1]])
    guesses = Guesses(labels.numpy(), best.numpy())
    metrics = guesses.metrics([["x", "y"], ["z"]])
    assert metrics.pop("per_class") == approx({"x": 200 / 3, "y": 0, "z": 100})
    assert metrics.pop("phase_accuracies") == [50, 100]
    assert metrics == approx(
        {
            "accuracy": 400 / 6,
            "balanced_accuracy": 500 / 9,
            "old_accuracy": 50,
            "new_accuracy": 100,
            "top5_accuracy": 500 / 6,
        }
    )
    assert guesses.confusion("xyz") == {"x": {"x": 2, "z": 1}, "y": {"z": 1}, "z": {"z": 2}}


def test_forgetting_by_hand():
    assert forgetting([[80], [90, 70], [60, 75, 99]]) == (30 - 5) / 2
    assert forgetting([[80]]) is None


def test_lsil_keeps_frozen_batch_norm_frozen(tmp_path):
    method, phase = start(tmp_path, "lsil", colours(), TWO_AND_TWO, 2, freeze_bn=True)
    method.train_phase(phase)
    now, before = (dict(each.backbone.named_buffers()) for each in (method, phase.previous))
    torch.testing.assert_close(now, before, rtol=0, atol=0)


def test_eeil_weighs_its_new_class_distillation_too(tmp_path, monkeypatch):
    settings = {"distill_new": True, "distill_weight": 0}
    method, phase = start(tmp_path, "eeil", vectors(AXES, 4), TWO_AND_TWO, 2, **settings)
    calls = record_fits(monkeypatch, phase)
    method.train_phase(phase)
    set_head(method, np.zeros((4, 4)))
    assert calls[1][0](Batch(torch.eye(4), torch.arange(4)), phase).item() == approx(math.log(4))


def test_lsil_names_a_class_with_too_few_images():
    with pytest.raises(InputError, match="only one of 'c'"):
        run_order(order_of("ab", "cd"), dataset=colours(counts=[12, 12, 1, 12]), method="lsil")
