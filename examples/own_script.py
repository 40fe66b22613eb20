"""Replay on scikit-learn's digits, in plain PyTorch. It imports nothing of classorder.

own_script.toml runs it in a study. A script needs only to read the order and write the result.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--order", type=Path, required=True)
parser.add_argument("--result", type=Path, required=True)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--split", choices=["val", "test"], default="test")
parser.add_argument("--exemplars", type=int, default=5, help="of each old class")
args = parser.parse_args()
torch.manual_seed(args.seed)

digits = load_digits()
images, labels = torch.tensor(digits.data / 16).float(), torch.tensor(digits.target)
train, measured = {}, {}
for digit in range(10):
    # The test images are classorder's: one in each five. `val` comes out of the rest.
    rows = (labels == digit).nonzero().flatten()
    place = torch.arange(len(rows))
    held = place % 5 == (place // 5 + 1) % 5
    if args.split == "val":
        rows = rows[~held]
        held = torch.arange(len(rows)) % 10 == 0
    train[str(digit)], measured[str(digit)] = rows[~held], rows[held]

network = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
seen, memory, result = [], [], {"accuracy": [], "per_class": []}
for new in json.loads(args.order.read_text(encoding="utf-8"))["phases"]:  # lists of class names
    seen += new
    unseen = torch.tensor([str(digit) not in seen for digit in range(10)])
    rows = torch.cat(memory + [train[name] for name in new])
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(10):
        for batch in rows[torch.randperm(len(rows))].split(32):
            logits = network(images[batch]).masked_fill(unseen, -torch.inf)
            optimizer.zero_grad()
            nn.functional.cross_entropy(logits, labels[batch]).backward()
            optimizer.step()
    memory += [train[name][torch.randperm(len(train[name]))[: args.exemplars]] for name in new]

    guesses = network(images).masked_fill(unseen, -torch.inf).argmax(1)
    confusion = {name: Counter(map(str, guesses[measured[name]].tolist())) for name in seen}
    right, total = ({c: confusion[c][c] for c in seen}, {c: len(measured[c]) for c in seen})
    result["accuracy"].append(100 * sum(right.values()) / sum(total.values()))
    result["per_class"].append({name: 100 * right[name] / total[name] for name in seen})
    print(f"{len(seen)} classes: {result['accuracy'][-1]:.1f}%")

args.result.write_text(json.dumps(result | {"confusion": confusion}))
