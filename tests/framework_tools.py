"""What tests/learners/frameworks and benchmarks/frameworks.py share."""

import ast
import json
import re

import numpy as np


def logged(framework, folder, classifier="cnn"):
    """The accuracy after each phase, from the framework's own files."""
    if framework == "facil":
        return 100 * np.loadtxt(next(folder.glob("out/results/*/results/wavg_accs_tag-*.txt")))
    if framework == "mammoth":
        text = next(folder.glob("out/data/results/class-il/*/*/logs.pyd")).read_text()
        return [float(x) for x in re.findall(r"'accmean_task\d+': (?:np.float64\()?([\d.]+)", text)]
    text = "".join(file.read_text() for file in folder.glob("out/logs/**/*.log"))
    curve = re.findall(f"{classifier.upper()} top1 curve: (.*)", text)[-1]
    return ast.literal_eval(curve.replace("np.float64", ""))


def write_noise(file, classes, train, test, kept=None):
    """Tinted noise. After the first `kept` of a class, its test images show another class."""
    rng = np.random.default_rng(0)
    tints, arrays = rng.uniform(40, 215, (len(classes), 2, 2, 3)), {}
    for split, count in (("train", train), ("test", test)):
        shown = labels = np.repeat(np.arange(len(classes)), count)
        if kept and split == "test":
            others = (labels + len(classes) // 2) % len(classes)
            shown = np.where(np.arange(len(labels)) % count < kept, labels, others)
        quarters = tints[shown] + rng.normal(0, 40, (len(labels), 2, 2, 3))
        pixels = quarters.repeat(16, 1).repeat(16, 2) + rng.normal(0, 20, (len(labels), 32, 32, 3))
        arrays[f"{split}_images"] = pixels.clip(0, 255).astype(np.uint8)
        arrays[f"{split}_labels"] = np.array(classes)[labels]
    np.savez(file, **arrays)


def write_study(file, dataset, per_phase, methods):
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
        return json.dumps(value)

    file.write_text(
        f'dataset = "{dataset}"\norders = ["random"]\ndraws = 1\nper_phase = {per_phase}\n'
        f"methods = [{', '.join(map(toml, methods))}]\n"
    )
