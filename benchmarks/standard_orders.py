"""What the standard orders and the guided search achieve, on CIFAR-100's 100 classes.

    python benchmarks/standard_orders.py PART... --root DATA --published ORDERS

table      the methods of standard-orders.toml on the standard orders
he         He et al.'s six baselines on three even and three group orders
published  the published orders in --published, and the lowest of them with two new seeds
search     the worst order by four guided runs and by eight from shuffles, trained on test
base       a first phase of 50 classes
folder     the same images as a user's folder, with the proxy as the guide
sets       more balanced sets; interval_coverage.py reads OUT/sets
frozen     nearest mean on two transformers, where an order costs nothing
blend      what each half of the fitted model earns on the table's runs
speed      `classorder order standard`, stored and from embeddings of 1,000 classes

Learners get the first 200 training images of each class. Each part keeps its runs under --out, so
it resumes, and writes its rows to results/standard-orders/.
"""

import argparse
import json
import pickle
import resource
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from measuring import OUT
from PIL import Image
from searching import run_command

import classorder as co
from classorder.cil.registry import CLOSED_FORM
from classorder.datasets.dataset import Split
from classorder.datasets.load import load_dataset
from classorder.experiments.work import work_on
from classorder.features.backbone import FrozenBackbone
from classorder.learners.frozen.class_means import Ncm
from classorder.learners.frozen.classifier import Settings
from classorder.learners.outcome import Outcome
from classorder.orders.constraints.space import OrderSpace
from classorder.surrogate.fitted.classwise import Layout, Observed
from classorder.surrogate.fitted.harms import Harms
from classorder.surrogate.fitted.target import Target
from classorder.surrogate.guide import Guide
from classorder.surrogate.guide_sources import nearest_mean_guide

HERE = Path(__file__).parent
STUDY = HERE / "standard-orders.toml"
RESULTS = HERE / "results" / "standard-orders"
SETTINGS = tomllib.loads(STUDY.read_text())["set"]
HE = ["post-scaling", "icarl", "eeil", "lsil", "il2m", "wa"]
TWO = ["lwf", "post-scaling"]
# With the side of their input, and the images of each class that they learn from and are tested on.
BACKBONES = [("facebook/dinov2-small", 112, 20), ("google/vit-base-patch16-224", 96, 15)]
COLUMNS = ["protocol", "method", "family", "order", "seed", "average_accuracy", "final_accuracy"]


def last_rows(labels, count):
    return [np.flatnonzero(labels == c)[-count:] for c in range(100)]


def first_rows(labels, count):
    return np.sort(np.concatenate([np.flatnonzero(labels == c)[:count] for c in range(100)]))


def small_root(options):
    """A copy of the download with 200 training images a class."""
    folder = options.out / "small" / "cifar-100-python"
    if not folder.exists():
        data = load_dataset("cifar100", options.root)
        rows = first_rows(data.train.labels, 200)
        planes = data.train.read(rows).transpose(0, 3, 1, 2).reshape(len(rows), -1)
        shutil.copytree(options.root / folder.name, folder)
        batch = {"data": planes, "fine_labels": data.train.labels[rows].tolist()}
        (folder / "train").write_bytes(pickle.dumps(batch, protocol=2))
    return folder.parent


def keep(name, rows):
    rows[COLUMNS].round(2).to_csv(RESULTS / f"{name}.csv", index=False)


def study(options, name, folder=None, **more):
    more = {"root": small_root(options), "out": options.out / (folder or name)} | more
    keep(name, rows := co.run_study(STUDY, **more))
    return rows


def table(options):
    study(options, "table")


def he(options):
    study(options, "he", "table", method=HE, orders=["even", "group"], draws=3)


def published(options):
    for method in options.methods:
        orders = sorted(options.published.glob("*.txt"))
        rows = study(options, f"published-{method}", "published", method=method, orders=orders)
        lowest = rows.set_index("order")[COLUMNS[-2:]].idxmin().unique()
        again = {"orders": [options.published / f"{name}.txt" for name in lowest], "seeds": [1, 2]}
        study(options, f"published-lowest-{method}", "published", method=method, **again)


def base(options):
    study(options, "base", method=options.methods, orders="standard", base=50, per_phase=10)


def sets(options):
    """The standard set, and more. Each run has its own seed."""
    drawn = ", ".join(
        f'{{ family = "balanced", seed = {seed}, label = "set-{seed}" }}'
        for seed in range(options.sets)
    )
    text = STUDY.read_text().replace('["icarl", "standard"]', f"[{drawn}]")
    (path := options.out / "sets.toml").write_text(text)
    common = {"root": small_root(options), "out": options.out / "sets"}
    keep("sets", co.run_study(path, method=options.methods[0], **common))


def frozen(options):
    """Nearest mean, on each order exactly. Its search sees its training images alone."""
    data, rows = load_dataset("cifar100", options.root), []
    for name, pixels, images in BACKBONES:
        path = options.out / f"{Path(name).name}-{pixels}-{images}.npz"
        if not path.exists():
            embed, _ = FrozenBackbone.named(name, pixels).start(torch.device("cpu"))
            # From the end, since the shipped guide was made from each class's first images.
            train, test = (
                embed(split.read(np.concatenate(last_rows(split.labels, images))))
                for split in (data.train, data.test)
            )
            np.savez(path, train=train, test=test)
        train, test = (np.load(path)[split] for split in ("train", "test"))
        by_class = np.arange(100 * images).reshape(100, images)
        vectors = Split(train, np.repeat(np.arange(100), images))
        own = nearest_mean_guide(name, data.classes, vectors, by_class)
        scores = Ncm(Settings(), vectors, by_class, 0).scores(range(100), [], test)
        truth = Guide.of(name, data.classes, scores[by_class])
        for protocol, sizes in ("10x10", [10] * 10), ("50+10x5", [50] + [10] * 5):
            space = OrderSpace(data.classes, sizes, None)
            shuffles = [truth.accuracy(space.names(one)) for one in space.shuffles(1000, 0)]
            row = {"backbone": name, "protocol": protocol}
            row |= {"shuffles": np.mean(shuffles), "lowest shuffle": min(shuffles)}
            row["search"] = truth.accuracy(own.phases("hard-first", space))
            for family in ("hard-first", "clumped"):
                row[family] = truth.accuracy(co.make_order(family, "cifar100", phases=sizes).phases)
            files = options.published.glob("*.txt")
            orders = (co.Order.load(file, dataset="cifar100", phases=sizes) for file in files)
            rows.append(row | {"lowest published": min(truth.accuracy(o.phases) for o in orders)})
    pd.DataFrame(rows).round(2).to_csv(RESULTS / "frozen.csv", index=False)


def blend(options):
    """The share that `Harms` earns in the model of each trained method's runs in the table."""
    by_method, rows = {}, []
    for result in sorted((options.out / "table" / "runs").glob("*/result.json")):
        method = result.parent.name.split("-seed")[0]
        by_method.setdefault(method, []).append(Outcome.load(result.parent))
    for method, runs in by_method.items():
        if method not in CLOSED_FORM:
            observed = [Observed(run) for run in runs]
            parts = Target.fit(Layout.of(runs[0]), observed, "average_accuracy", None).parts
            share = sum(weight for weight, model in parts if isinstance(model, Harms))
            rows.append({"method": method, "runs": len(runs), "harms": share})
    pd.DataFrame(rows).to_csv(RESULTS / "blend.csv", index=False)


def speed(options):
    """Of whole commands, with 100 embeddings of 512 numbers for each of 1,000 classes."""
    random, labels = np.random.default_rng(0), np.repeat(np.arange(1000), 100)
    centres = (
        random.normal(size=(50, 512))[np.arange(1000) % 50] + random.normal(size=(1000, 512)) / 2
    )
    features = centres[labels] + 3.5 * random.standard_normal((len(labels), 512), np.float32)
    names = [f"class{label}" for label in range(1000)]
    np.savez(
        options.out / "large.npz", features=features.astype("f4"), labels=np.array(names)[labels]
    )
    (options.out / "large.txt").write_text("\n".join(names))
    rows = []
    for arguments in ("--dataset cifar100", "--dataset large.txt --guide large.npz"):
        _, times = run_command(f"order standard {arguments} --out orders", options.out)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
        rows.append({"arguments": arguments, **times, "peak GB so far": peak})
    pd.DataFrame(rows).round(2).to_csv(RESULTS / "speed.csv", index=False)


def folder(options):
    photos = options.out / "photos"
    if not photos.exists():
        data = load_dataset("cifar100", small_root(options))
        for name, split in ("train", data.train), ("test", data.test):
            for row, label in enumerate(split.labels):
                (own := photos / name / data.classes[label]).mkdir(parents=True, exist_ok=True)
                Image.fromarray(split.inputs[row]).save(own / f"{row:05}.png")
    text = STUDY.read_text().replace('dataset = "cifar100"', 'dataset = "photos"')
    (path := options.out / "folder.toml").write_text(f"{text}\n[features]\nepochs = 8\n")
    guided = {"orders": ["hard-first", "clumped"], "per_phase": 10}
    keep("folder", co.run_study(path, method=options.methods, out=options.out / "folder", **guided))


def worst_order(options, method, measure, guide):
    """The search of `stress`, as jobs, up to its confirmation of six runs."""
    out = options.out / f"search-{method}"
    if not (path := out.with_name(f"worst-{method}-{measure}-{guide}.json")).exists():
        asked = {"root": small_root(options), "method": method, "measure": measure, "confirm": 2}
        while (
            len(tasks := co.stress_test(STUDY, guide=guide, plan=True, out=out, **asked)["pending"])
            < 6
        ):
            for task in tasks:
                assert not work_on(out, task=task, device="auto")["failed"]
        worst, _ = list(json.loads((out / "stress.json").read_text())["choices"].values())[-1]
        co.Order(worst["phases"]).save(path)
    return co.Order.load(path)


def search(options):
    for method in options.methods:
        folder, orders = options.out / f"found-{method}", []
        folder.mkdir(exist_ok=True)
        for measure in ("average_accuracy", "final_accuracy"):
            for name, guide in ("guided", None), ("shuffled", "none"):
                orders.append(folder / f"{name}-{measure}.json")
                worst_order(options, method, measure, guide).save(orders[-1])
        asked = {"method": method, "orders": [*orders, "hard-first", "clumped"], "seeds": [0, 1, 2]}
        study(options, f"search-{method}", f"confirm-{method}", **asked)


PARTS = {
    part.__name__: part
    for part in (table, he, published, search, base, folder, sets, frozen, blend, speed)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--published", type=Path)
    parser.add_argument("--methods", nargs="+", default=TWO, help="but for table and he")
    parser.add_argument("--out", type=Path, default=OUT / "standard-orders")
    parser.add_argument("--sets", type=int, default=8)
    options = parser.parse_args()
    RESULTS.mkdir(exist_ok=True)
    options.out.mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        PARTS[part](options)
