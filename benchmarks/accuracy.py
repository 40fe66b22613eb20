"""Accuracy of the methods: on cifar25 with the quick recipe, and on CIFAR-100 at full size.

    python benchmarks/accuracy.py replay --root DATA
    python benchmarks/accuracy.py exemplar-free --root DATA
    python benchmarks/accuracy.py published --root DATA
    python benchmarks/accuracy.py cifar100-k6 --root DATA --minutes 9

`published` is four runs that a CPU can do, in hours. It puts each result.json in
benchmarks/results/. The cifar100 tables need a GPU.

Runs are kept under --out, so the script resumes, and processes with other --seeds can share it.

Targets on a GPU: in cifar100-k6, SPB, SPB-I and SPB-M within 1.5 points of Wu et al.'s figures; in
cifar100-10x10, iCaRL at 48% or more, and LSIL and WA at 50% or more.
"""

import argparse
import signal
import sys
from pathlib import Path
from statistics import fmean, stdev

from measuring import OUT

from classorder import make_order, run_order
from classorder.files import write_json

RESULTS = Path(__file__).parent / "results"
FULL_SIZE = "cifar100-resnet32"
THREE, ONE = (0, 1, 2), (0,)
# Label: method, settings, training seeds.
TABLES = {
    "replay": {
        name: (name, {}, THREE)
        for name in "replay post-scaling wa lsil icarl il2m eeil finetune joint".split()  # noqa: SIM905
    }
    | {
        "replay, distill=false": ("replay", {"distill": False}, THREE),
        "wa, clip_weights=true": ("wa", {"clip_weights": True}, ONE),
    },
    "exemplar-free": {
        "spb": ("spb", {}, THREE),
        "spb, weights=none": ("spb", {"weights": "none"}, THREE),
        "spb, later_epochs=0": ("spb", {"later_epochs": 0}, THREE),
        "spb-m": ("spb-m", {}, THREE),
        "spb-i": ("spb-i", {}, THREE),
        "lwf-e": ("lwf-e", {}, ONE),
        "ewc-e": ("ewc-e", {}, ONE),
        "mas-e": ("mas-e", {}, ONE),
        "sdc": ("sdc", {}, ONE),
        "lucir": ("lucir", {}, ONE),
        "lucir, memory=0": ("lucir", {"memory": 0}, ONE),
        "icarl": ("icarl", {"memory_per_class": 20}, ONE),
        "icarl, readout=cnn": ("icarl", {"memory_per_class": 20, "readout": "cnn"}, ONE),
        "topic": ("topic", {}, ONE),
        "finetune": ("finetune", {}, ONE),
        "spb, weights=lucir": ("spb", {"weights": "lucir"}, ONE),
        "joint": ("joint", {}, ONE),
    },
    "cifar100-k6": {name: (name, {}, THREE) for name in ("spb", "spb-i", "spb-m")}
    | {"spb, weights=none": ("spb", {"weights": "none"}, THREE)},
    "cifar100-10x10": {name: (name, {}, ONE) for name in ("icarl", "lsil", "wa")},
}
ORDERS = {
    "replay": lambda: make_order("even", "cifar25", seed=0),
    "exemplar-free": lambda: make_order("icarl", "cifar25", base=15, per_phase=2),
    "cifar100-k6": lambda: make_order("icarl", "cifar100", base=50, per_phase=10),
    "cifar100-10x10": lambda: make_order("icarl", "cifar100", per_phase=10),
}
# Name: order, method, settings, and the figure to compare with. The first two share phase 1.
PUBLISHED = {
    "spb-k6": ("cifar100-k6", "spb", {}, "average 60.9 (Wu et al.)"),
    "spb-k6-imprint": ("cifar100-k6", "spb", {"later_epochs": 0}, "none"),
    "icarl-10x10": ("cifar100-10x10", "icarl", {"memory": 2000}, "final 49.7 (Mammoth)"),
    "icarl-10x10-half": (
        "cifar100-10x10",
        "icarl",
        {"memory": 2000, "epochs": 35},
        "final 49.7 (Mammoth, 70 epochs)",
    ),
}


def published(args):
    print("| run | final | average | published |\n" + "|---" * 4 + "|")
    for name in args.only or PUBLISHED:
        order, method, settings, figure = PUBLISHED[name]
        result = run_order(
            ORDERS[order](),
            root=args.root,
            method=method,
            recipe=FULL_SIZE,
            settings=settings,
            out=args.out / name,
            shared=args.out / "shared",
        )
        content = result.to_dict()
        content["dataset"]["root"] = None
        content["command"] = f"python benchmarks/accuracy.py published --root DATA --only {name}"
        write_json(RESULTS / f"{name}.json", content)
        accuracies = f"{result.final_accuracy:.1f} | {result.average_accuracy:.1f}"
        print(f"| {name} | {accuracies} | {figure} |", flush=True)


def table(args):
    order = ORDERS[args.table]()
    print("| method | seeds | final | average | old | new | forgetting |\n" + "|---" * 7 + "|")
    for label in args.only or TABLES[args.table]:
        method, settings, seeds = TABLES[args.table][label]
        figures = []
        for seed in sorted(set(seeds) & set(args.seeds)):
            result = run_order(
                order,
                root=args.root,
                method=method,
                recipe=FULL_SIZE if args.table.startswith("cifar100") else "quick",
                settings=settings | ({"precision": args.precision} if args.precision else {}),
                seed=seed,
                out=args.out / args.table / f"{label.replace(', ', '-')}-seed{seed}",
                shared=args.out / "shared",
            )
            last, overall = result.phases[-1], (result.final_accuracy, result.average_accuracy)
            figures.append((*overall, last.old_accuracy, last.new_accuracy, result.forgetting))
        if figures:
            cells = " | ".join(spread(column) for column in zip(*figures, strict=True))
            print(f"| {label} | {len(figures)} | {cells} |", flush=True)


def spread(values):
    return f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", choices=[*TABLES, "published"])
    parser.add_argument("--root", type=Path, required=True, help="the folder of CIFAR-100")
    parser.add_argument("--out", type=Path, default=OUT / "accuracy")
    parser.add_argument("--only", nargs="+", metavar="LABEL", help="these rows of the table")
    parser.add_argument("--seeds", nargs="+", type=int, default=THREE)
    parser.add_argument("--precision", help="such as float32; by default the recipe's")
    parser.add_argument("--minutes", type=int, help="stop after this long; run again to go on")
    args = parser.parse_args()
    if args.table == "published" and (args.precision or args.seeds != THREE):
        parser.error("the published runs have the recipe's precision, and seed 0")
    if args.minutes:
        signal.signal(signal.SIGALRM, lambda *_: sys.exit("Time is up. Run it again to go on."))
        signal.alarm(60 * args.minutes)
    (published if args.table == "published" else table)(args)


if __name__ == "__main__":
    main()
