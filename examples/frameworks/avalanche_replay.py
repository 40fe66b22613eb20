"""Avalanche's Replay on scikit-learn's digits, as a command learner. See avalanche.toml.

It reads an order file and writes a result file, and does not import classorder.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import torch
from avalanche.benchmarks import nc_benchmark
from avalanche.models import SimpleMLP
from avalanche.training import Replay
from avalanche.training.determinism.rng_manager import RNGManager
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch.utils.data import TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--order", type=Path, required=True)
parser.add_argument("--result", type=Path, required=True)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--split", choices=["val", "test"], default="test")
args = parser.parse_args()


def hold_out(images, labels):
    """A fixed fifth, whatever the seed."""
    return train_test_split(images, labels, test_size=0.2, stratify=labels, random_state=0)


def as_dataset(images, labels):
    dataset = TensorDataset(torch.tensor(images / 16).float(), torch.tensor(labels))
    dataset.targets = labels.tolist()
    return dataset


digits = load_digits()
names = [str(name) for name in digits.target_names]
train_x, test_x, train_y, test_y = hold_out(digits.data, digits.target)
if args.split == "val":  # an order is chosen on training samples, never on the test set
    train_x, test_x, train_y, test_y = hold_out(train_x, train_y)
train, test = as_dataset(train_x, train_y), as_dataset(test_x, test_y)

phases = json.loads(args.order.read_text(encoding="utf-8"))["phases"]
benchmark = nc_benchmark(
    train,
    test,
    n_experiences=len(phases),
    task_labels=False,
    fixed_class_order=[names.index(name) for phase in phases for name in phase],
    per_exp_classes={number: len(phase) for number, phase in enumerate(phases)},
)

RNGManager.set_random_seeds(args.seed)
model = SimpleMLP(num_classes=len(names), input_size=64, hidden_size=64, drop_rate=0)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
strategy = Replay(
    model=model,
    optimizer=optimizer,
    criterion=torch.nn.CrossEntropyLoss(),
    mem_size=50,
    train_mb_size=32,
    train_epochs=10,
)

accuracy, per_class, seen = [], [], []
for experience in benchmark.train_stream:
    strategy.train(experience)
    # The classes come from Avalanche, so classorder notices if they are not the order's.
    seen += experience.classes_in_this_experience
    rows = torch.isin(test.tensors[1], torch.tensor(seen))
    images, labels = test[rows]
    with torch.no_grad():
        guesses = torch.tensor(seen)[model.eval()(images)[:, seen].argmax(1)]
    hits = 100.0 * (guesses == labels)
    accuracy.append(hits.mean().item())
    per_class.append({names[label]: hits[labels == label].mean().item() for label in seen})

confusion = {
    names[label]: Counter(names[guess] for guess in guesses[labels == label].tolist())
    for label in seen
}
result = {"accuracy": accuracy, "per_class": per_class, "confusion": confusion}
args.result.write_text(json.dumps(result))
