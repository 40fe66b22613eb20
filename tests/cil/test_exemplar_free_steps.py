"""The losses of the SPB family and its comparators, against plain numpy."""

import math
from itertools import permutations, product

import numpy as np
import pytest
import torch
from pytest import approx
from scipy.special import log_softmax
from toys import SMALL, colours, order_of, start, vectors

from classorder import InputError, load_model, run_order
from classorder.cil.method import triplet
from classorder.cil.methods.embedding import drift
from classorder.cil.methods.spb import contrastive
from classorder.cil.methods.topic import Topic, learn_gas
from classorder.cil.registry import method_recipe
from classorder.training.feed import Batch
from classorder.training.networks import build_backbone

THREE_AND_ONE = order_of("abc", "d")
TWO_AND_TWO = order_of("ab", "cd")


def unit(values):
    values = np.asarray(values.detach() if torch.is_tensor(values) else values, float)
    return values / np.linalg.norm(values, axis=-1, keepdims=True)


def cosine_loss(head, features, labels, first=0):
    logits = head.eta.item() * unit(features) @ unit(head.rows())[first:].T
    return -log_softmax(logits, axis=1)[np.arange(len(labels)), np.array(labels) - first].mean()


def squared_drift(now, before):
    return ((unit(now) - unit(before)) ** 2).sum(1).mean()


def moved(tmp_path, name, order=THREE_AND_ONE, **settings):
    """Phase 2, with a backbone that has moved away from the previous one, and a batch."""
    method, phase = start(tmp_path, name, colours(noise=60), order, 2, **settings)
    method.before_phase(phase)
    with torch.no_grad():
        for parameter in method.backbone.parameters():
            parameter += 0.03 * torch.randn_like(parameter)
    return method.eval(), phase, Batch(torch.randn(3, 3, 8, 8), torch.tensor([3, 3, 3]))


def turned(model, batch):
    return [model.backbone(batch.inputs.rot90(turns, (2, 3))) for turns in range(4)]


@pytest.mark.parametrize(
    ("weights", "class_weight", "drift_weight"),
    [("reciprocal", 1 / 3, 3), ("none", 1, 1), ("lucir", 1, 5 * math.sqrt(3) / 2)],
)
def test_spb_loss(tmp_path, weights, class_weight, drift_weight):
    method, phase, batch = moved(tmp_path, "spb", weights=weights)
    now, before = method.backbone(batch.inputs), phase.previous.backbone(batch.inputs)
    expected = class_weight * cosine_loss(method.head, now, batch.labels.tolist())
    expected += drift_weight * squared_drift(now, before)
    assert squared_drift(now, before) > 0.01
    assert method.loss(batch, phase).item() == approx(expected, rel=1e-4)


def test_spb_softmax_over_new_classes_only(tmp_path):
    method, _, batch = moved(tmp_path, "spb", TWO_AND_TWO, softmax="new")
    features = method.backbone(batch.inputs)
    expected = cosine_loss(method.head, features, [3, 3, 3], first=2)
    assert method._class_loss(features, batch.labels).item() == approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["spb", "lucir"])
def test_imprinted_rows_point_along_the_mean_of_unit_features(tmp_path, name):
    data = vectors([[1, 0, 0], [-1, 0, 0], [[0, 50, 0], [0, 0, 1]], [0, -3, 4]], 2)
    method, phase = start(tmp_path, name, data, TWO_AND_TWO, 2)
    method.before_phase(phase)
    rows = method.head.rows().detach()
    assert unit(rows[2:]) == approx(unit([[0, 1, 1], [0, -3, 4]]))
    assert rows[2:].norm(dim=1).tolist() == approx([rows[:2].norm(dim=1).mean().item()] * 2)


@pytest.mark.parametrize("frozen", [True, False])
def test_old_prototypes_and_batch_norm_stay_frozen(tmp_path, frozen):
    settings = {} if frozen else {"old_prototypes": "trainable", "freeze_bn": False}
    method, phase = start(tmp_path, "spb", colours(), TWO_AND_TWO, 2, **settings)
    method.before_phase(phase)
    method.train_phase(phase)
    assert torch.equal(method.head.rows()[:2], phase.previous.head.rows()) == frozen
    means = [next(model.backbone.buffers()) for model in (method, phase.previous)]
    assert torch.equal(*means) == frozen


@pytest.mark.parametrize("class_loss_on", ["original", "all"])
def test_spb_i_loss(tmp_path, class_loss_on):
    method, phase, batch = moved(tmp_path, "spb-i", class_loss_on=class_loss_on)
    now, before = turned(method, batch), turned(phase.previous, batch)
    body, rotation_head = method.learner
    maps = torch.cat([method.backbone.maps(batch.inputs.rot90(k, (2, 3))) for k in range(4)])
    instance = cosine_loss(rotation_head, body(maps).mean((2, 3)), np.repeat(range(4), 3))
    classified = now[:1] if class_loss_on == "original" else now
    class_loss = np.mean([cosine_loss(method.head, view, [3, 3, 3]) for view in classified])
    expected = class_loss / 3 + 3 * squared_drift(torch.cat(now), torch.cat(before)) + instance
    assert method.loss(batch, phase).item() == approx(expected, rel=1e-4)


@pytest.mark.parametrize("learner", ["rotation", "contrastive"])
def test_spb_i_makes_one_pass_and_classifies_no_transformed_view(tmp_path, learner):
    method, phase, batch = moved(tmp_path, "spb-i", learner=learner)
    expected, passes, classified = method.backbone(batch.inputs), [], []
    method.backbone.layers.register_forward_pre_hook(lambda _, given: passes.append(len(given[0])))
    method.head.register_forward_pre_hook(lambda _, given: classified.append(given[0]))
    method.loss(batch, phase)
    assert passes == [12]
    torch.testing.assert_close(classified, [expected], atol=1e-4, rtol=1e-4)


def test_contrastive_loss_is_equation_3():
    points = np.random.default_rng(0).normal(size=(3, 4, 5))  # views, images, width
    p, terms = unit(points), []
    for image, (view, other) in product(range(4), permutations(range(3), 2)):
        positive = math.exp(p[view, image] @ p[other, image] / 0.1)
        negatives = np.exp(np.delete(p, image, axis=1) @ p[view, image] / 0.1).sum()
        terms.append(-math.log(positive / (positive + negatives)))
    assert contrastive(torch.tensor(points).flatten(0, 1), 3, 0.1).item() == approx(np.mean(terms))


def test_spb_m_has_a_classifier_for_each_rotation(tmp_path):
    method, phase, batch = moved(tmp_path, "spb-m")
    now, before = turned(method, batch), turned(phase.previous, batch)
    pairs = list(zip(method.head, now, strict=True))
    class_loss = np.mean([cosine_loss(head, view, [3, 3, 3]) for head, view in pairs])
    expected = class_loss / 3 + 3 * squared_drift(torch.cat(now), torch.cat(before))
    assert method.loss(batch, phase).item() == approx(expected, rel=1e-4)
    summed = sum(head.eta.item() * unit(view) @ unit(head.rows()).T for head, view in pairs)
    assert method.predict(batch.inputs).detach().numpy() == approx(summed, abs=1e-3)
    images = Batch(phase.outputs(lambda inputs: inputs, phase.new_rows[0]), None)
    for head, view in zip(method.head, turned(phase.previous, images), strict=True):
        assert unit(head.rows()[3]) == approx(unit(unit(view).mean(0)), abs=1e-5)


def test_lucir_loss(tmp_path):
    method, phase, batch = moved(tmp_path, "lucir", TWO_AND_TWO)
    batch = batch._replace(labels=torch.tensor([0, 3, 1]))
    now, before = method.backbone(batch.inputs), phase.previous.backbone(batch.inputs)
    cos = unit(now) @ unit(method.head.rows()).T
    ranking = [max(0, 0.5 - cos[i, y] + cos[i, k]) for i, y in [(0, 0), (2, 1)] for k in (2, 3)]
    less_forget = 5 * (1 - (unit(now) * unit(before)).sum(1)).mean()
    expected = cosine_loss(method.head, now, [0, 3, 1]) + less_forget + np.mean(ranking)
    assert np.mean(ranking) > 0
    assert method.loss(batch, phase).item() == approx(expected, rel=1e-4)


def test_triplet_by_hand():
    # East and west are one class, north another: the positive is 2 away, the negative sqrt(2).
    points, labels = torch.tensor([[3.0, 0], [-1, 0], [0, 2]]), torch.tensor([0, 0, 1])
    for hardest in (True, False):
        assert triplet(points, labels, 0.1, hardest).item() == approx(2.1 - math.sqrt(2))
        assert triplet(points, torch.zeros(3), 0.1, hardest).item() == 0
    points, labels = torch.cat([points, -points[2:]]), torch.tensor([0, 0, 0, 1])
    assert triplet(points, labels, 0, True).item() == approx(2 * (2 - math.sqrt(2)) / 3)
    assert triplet(points, labels, 0, False).item() == approx(2 * (2 - math.sqrt(2)) / 6)


def test_lwf_e_penalty_sums_over_the_batch(tmp_path):
    method, phase, batch = moved(tmp_path, "lwf-e")  # one class, so no triplet
    now, before = method.embed(batch.inputs), phase.previous.embed(batch.inputs)
    assert method.loss(batch, phase).item() == approx(3 * squared_drift(now, before) / 2, rel=1e-4)


@pytest.mark.parametrize(("name", "g"), [("ewc-e", 1e7), ("mas-e", 1e6)])
def test_importance_penalty(tmp_path, name, g):
    method, phase = start(tmp_path, name, vectors(np.eye(4), 8), THREE_AND_ONE, 2)
    method.state["importance"]["head.projection.bias"][:2] = torch.tensor([2.0, 3.0])
    method.head.projection.bias.data[:2] += torch.tensor([0.5, -1.0])
    batch = Batch(torch.ones(2, 4), torch.tensor([3, 3]))
    assert method.loss(batch, phase).item() == approx(g / 2 * (2 * 0.25 + 3), rel=1e-4)


@pytest.mark.parametrize("name", ["mas-e", "ewc-e"])
def test_importance_is_the_squared_gradient_of_the_signal(tmp_path, name):
    points, settings = np.array([[3.0, 4], [4, 3]]), {"embedding_width": 2, "triplet_margin": 1}
    method, phase = start(tmp_path, name, vectors(points, 8), order_of("ab"), 1, **settings)
    method.head.projection.weight.data, method.head.projection.bias.data[:] = torch.eye(2), 0
    method.after_phase(phase)

    def signal(bias):
        if name == "mas-e":
            return 8 * np.linalg.norm(points + bias, axis=1).sum()
        return 1 - np.linalg.norm(np.subtract(*unit(points + bias)))

    gradient = np.array([(signal(step) - signal(-step)) / 2e-5 for step in 1e-5 * np.eye(2)])
    importance = method.state["importance"]["head.projection.bias"]
    assert importance.numpy() == approx(gradient**2, rel=1e-2)
    assert method.predict(torch.tensor([[0.0, 1], [9, 1]])).argmax(1).tolist() == [0, 1]


def test_sdc_drift_by_hand():
    before, now = torch.tensor([[0.0, 0], [0.2, 0]]), torch.tensor([[0.0, 1], [0.2, 3]])
    far = math.exp(-0.5)
    moves = drift(torch.tensor([[0.0, 0], [9, 0]]), before, now, 0.2)
    assert moves.flatten().tolist() == approx([0, (1 + 3 * far) / (1 + far), 0, 3])


def test_sdc_moves_old_means_and_mas_e_does_not(tmp_path):
    for name in ("sdc", "mas-e"):
        method, phase, _ = moved(tmp_path / name, name)
        method.after_phase(phase)
        assert torch.equal(method.means[:3], phase.previous.means[:3]) == (name == "mas-e")


def test_one_step_of_the_neural_gas():
    nodes = torch.tensor([[0.0], [3], [10]])
    ages = torch.tensor([[0, 7, 200], [7, 0, 4], [200, 4, 0]])
    nodes, ages = learn_gas(torch.tensor([[1.0]]), nodes, ages, fixed=0)
    steps = 0.02 * np.exp([-1, -2, -3]) * [1, -2, -9]
    assert nodes.flatten().tolist() == approx(np.array([0, 3, 10]) + steps)
    assert ages.tolist() == [[0, 1, 0], [1, 0, 4], [0, 4, 0]]


@pytest.mark.parametrize("anchor", ["plain", "variance"])
def test_topic_loss(tmp_path, anchor):
    weights = {"anchor_weight": 2, "min_weight": 3, "max_weight": 5, "margin": 2, "nodes": 4}
    method, phase, batch = moved(tmp_path, "topic", anchor=anchor, **weights)
    state, features = method.state, method.backbone(batch.inputs)
    nodes = unit(method.backbone(method.anchor_images))
    change = (nodes[:4] - state["features"][:4].numpy()) ** 2
    held = change.mean() if anchor == "plain" else (change / state["variances"][:4].numpy()).sum()
    pull = np.linalg.norm(unit(features) - nodes[4], axis=1).mean()
    push = sum(2 - np.linalg.norm(nodes[i] - nodes[4]) for i in range(4) if state["ages"][4, i])
    entropy = -log_softmax(unit(features) @ method.head.weight.detach().numpy().T, axis=1)[
        :, 3
    ].mean()
    assert push > 0
    assert phase.labels(state["rows"][4]) == 3
    expected = entropy + 2 * held + 3 * pull + 5 * push
    assert method.loss(batch, phase).item() == approx(expected, rel=1e-3)


SWITCHES = {
    "spb": [
        *({"extra_views": views} for views in ("rotation", "strong")),
        {"pretext": "rotation"},
        {"triplet_weight": 1, "triplet_margin": 0.5},
        {"learn_eta": False},
        {"imprint_norm": "unit"},
    ],
    "spb-i": [
        {"views": 2},
        {"learner": "contrastive"},
        *({"rotation_head": head} for head in ("unit-map", "mlp")),
        {"reset_learner": True},
    ],
    "spb-m": [{"views": 3}, {"classifiers": "shared"}, {"combine": "probabilities"}],
    "eeil": [{"gradient_noise": 0.01}, {"distill_new": True}, {"jitter": 0.2}],
    "lsil": [{"bias_in_stage_one": False}, {"bias_updates_bn": False}],
    "icarl": [{"readout": "cnn"}, {"mirror_means": True}, {"selection": "herding", "memory": 8}],
}


@pytest.mark.parametrize("name", SWITCHES)
def test_every_switch_changes_the_model(tmp_path, small_network, name):
    inputs, scores = torch.randn(2, 3, 8, 8, generator=torch.Generator().manual_seed(0)), []
    for number, switch in enumerate([{}, *SWITCHES[name]]):
        out, settings = tmp_path / str(number), SMALL | switch
        run_order(TWO_AND_TWO, dataset=colours(noise=60), method=name, settings=settings, out=out)
        scores.append(load_model(out, device="cpu").method.cpu().predict(inputs))
    assert not any(torch.equal(*pair) for pair in permutations(scores, 2))


def test_rotations_refuse_embeddings():
    with pytest.raises(InputError, match="embeddings"):
        run_order(TWO_AND_TWO, dataset=vectors(np.eye(4), 4), method="spb-m")


@pytest.mark.parametrize("network", ["resnet18", "pretrained:resnet18.a1_in1k"])
def test_topic_trains_one_residual_block(network):
    recipe = method_recipe(Topic, None, {"network": network})
    method = Topic(recipe, build_backbone(recipe, (32, 32, 3), weights=False), 4)
    weights = sum(parameter.numel() for parameter in method._last_block().parameters())
    assert weights == 2 * (512 * 512 * 9 + 2 * 512)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("topic", {"network": "pretrained:test_vit"}, "last_block_only=false"),
        ("lwf-e", {"later_batch_size": 8}, "cannot be 8"),
        ("sdc", {"later_batch_size": 20}, "cannot be 20"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_refused(tmp_path, method, settings, message):
    with pytest.raises(InputError, match=message):
        start(tmp_path, method, colours(), order_of("ab", "cd"), 1, **settings)


@pytest.mark.parametrize("name", ["spb", "spb-m", "lucir"])
@pytest.mark.parametrize(("eta", "warnings"), [(1, 1), (10, 0)])
def test_a_run_too_short_to_grow_the_scale_says_so(caplog, name, eta, warnings):
    settings = SMALL | {"epochs": 1, "eta": eta}
    run_order(TWO_AND_TWO, dataset=colours(), method=name, settings=settings, device="cpu")
    assert caplog.text.count("--set eta=10") == warnings


def test_lwf_learns_among_the_new_classes_and_distils_the_old(tmp_path):
    method, phase, batch = moved(tmp_path, "lwf", TWO_AND_TWO, distill_weight=3)
    now, before = (
        model.logits(batch.inputs).detach().numpy() for model in (method, phase.previous)
    )
    kept = -(np.exp(log_softmax(before / 2, axis=1)) * log_softmax(now[:, :2] / 2, axis=1)).sum(1)
    learnt = -log_softmax(now[:, 2:], axis=1)[:, 1]
    assert method.loss(batch, phase).item() == approx((learnt + 3 * kept).mean(), rel=1e-4)


def test_lwf_keeps_no_image_and_leaves_the_old_rows_alone(tmp_path):
    method, phase, _ = moved(tmp_path, "lwf", TWO_AND_TWO, weight_decay=0.1, decay_all=True)
    new_rows = method.head.weight[2:].clone()
    method.train_phase(phase)
    assert set(phase.labels(phase.rows).tolist()) == {2, 3}
    assert torch.equal(method.head.weight[:2], phase.previous.head.weight[:2])
    assert torch.equal(method.head.bias[:2], phase.previous.head.bias[:2])
    assert not torch.equal(method.head.weight[2:], new_rows)
