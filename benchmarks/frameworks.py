"""Every configuration of PILOT and PyCIL, and methods of FACIL and Mammoth, through the launchers.

Each runs for one epoch a phase on three phases of tinted noise, and its accuracies are compared
with the framework's own files. With --peeking it runs again with most test images replaced: its
answers for the others must stay. Results are kept as they come, so the same command resumes.
That has been run on PILOT's l2p, dualprompt, coda_prompt and ease, whose answers stay.
CHECKOUTS holds pycil, pilot, facil and mammoth. PILOT and PyCIL need timm 0.6.13, easydict, POT and
quadprog; FACIL and Mammoth, tests/learners/frameworks/requirements.txt. See docs/measurements.md.
"""

import argparse
import json
import re
import shutil
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from measuring import OUT, print_markdown

import classorder

TESTS = Path(__file__).resolve().parents[1] / "tests"
STAND_INS = {"PYTHONPATH": str(TESTS / "learners" / "frameworks" / "stand_ins")}
sys.path.append(str(TESTS))
from framework_tools import logged, write_noise, write_study  # noqa: E402

CLASSES, PER_PHASE, TRAIN, TEST, KEPT = 15, 5, 12, 6, 2  # KEPT: test images that are not replaced
MEMORY = PER_PHASE * TRAIN
SMALL = {"memory_size": MEMORY, "memory_per_class": 4, "M": 500, "buffer_size": 256}
SMALL |= {"split_ratio": 0.4, "batch_size": 12, "init_batch_size": 12}
# More and gentler steps, or a ResNet would give all images one answer.
FROM_SCRATCH = {"batch_size": 6, "init_batch_size": 6, "init_lr": 0.005, "lrate": 0.005}
FACIL = {
    **dict.fromkeys(["finetuning", "freezing", "lwf", "ewc", "mas", "path_integral"], False),
    **dict.fromkeys(["r_walk", "icarl", "eeil", "bic", "lucir", "il2m"], True),
}  # whether it keeps exemplars
RESNET, REPLAY = {"backbone": "resnet18", "num_filters": 4}, {"buffer_size": MEMORY}
VIT = {"dataset": "seq-cifar100-224"}
MAMMOTH = {
    "l2p": VIT,
    "dualprompt": VIT,
    "coda_prompt": VIT | {"n_epochs": 2},
    "sgd": RESNET,
    "er": RESNET | REPLAY,
    "er_ace": RESNET | REPLAY,
    "derpp": RESNET | REPLAY | {"alpha": 0.1, "beta": 0.5},
    "icarl": RESNET | REPLAY,
    "bic": RESNET | REPLAY | {"bic_epochs": 1},
    "agem": RESNET | REPLAY,
    "lwf_mc": RESNET,
    "ewc_on": RESNET | {"e_lambda": 10, "gamma": 1},
}


def methods(checkouts):
    """A name and the keys of a study's entry. PILOT's twins for ImageNet-R come last."""
    configs = [
        *sorted(checkouts.glob("pilot/exps/*.json")),
        *sorted(checkouts.glob("pycil/exps/*")),
    ]
    yield from (from_config(file) for file in configs if not file.stem.endswith("_inr"))
    for name, replays in FACIL.items():
        settings = {"approach": name, "nepochs": 1, "lr": 0.01, "batch_size": 12, "num_workers": 0}
        settings |= {"num_exemplars": MEMORY - 10} if replays else {}  # it holds images out
        settings |= {"nepochs_finetuning": 1} if name == "eeil" else {}
        settings |= {"num_bias_epochs": 1, "val_exemplar_percentage": 0.3} if name == "bic" else {}
        yield f"facil-{name}", {"set": settings}
    for name, own in MAMMOTH.items():
        settings = {"model": name, "n_epochs": 1, "lr": 0.03, "batch_size": 12, "num_workers": 0}
        yield f"mammoth-{name}", {"set": settings | own}
    yield from (from_config(file) for file in configs if file.stem.endswith("_inr"))


def from_config(file):
    """The schedule and the memory are cut, wherever the config or the method's module has them."""
    checkout, text = file.parents[1], file.read_text()
    name = json.loads(text)["model_name"]
    is_icarl, name = name == "icarl", name.removeprefix("rmm-").replace("-", "")
    name = {"beefiso": "beef_iso", "pass": "pa2s"}.get(name, name)
    source = (checkout / "models" / f"{name}.py").read_text()
    source += (checkout / "models/base.py").read_text()
    source += (checkout / "models/acil.py").read_text() if name == "dsal" else ""
    keys = re.findall(r'"(\w+)" *: *(?:[1-9]|0\.)', text) + re.findall(
        r"^(\w+) = [\d.]", source, re.M
    )
    keys = [key for key in keys if re.search(rf"\b{key}\b", source)]
    settings = {key: 1 for key in keys if re.search("epoch|epc_", key)}
    small = SMALL | (FROM_SCRATCH if checkout.name == "pycil" else {})
    settings |= {key: small[key] for key in keys if key in small}
    if name in ("acil", "dsal", "aper_finetune") and checkout.name == "pycil":
        del settings["batch_size"]  # only models/base.py has it
    if name == "coda_prompt":
        settings["tuned_epoch"] = 2  # its cosine schedule divides by one less
    keys = {"config": f"exps/{file.name}", "set": settings | {"num_workers": 0}}
    return f"{checkout.name}-{file.stem}", keys | ({"classifier": "nme"} if is_icarl else {})


def run(folder, entry, kept=None):
    """The run's folder, and why it failed."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    write_noise(folder / "noise.npz", range(CLASSES), TRAIN, TEST, kept)
    write_study(folder / "study.toml", "noise.npz", PER_PHASE, [entry])
    error = classorder.run_study(folder / "study.toml", out=folder / "study", device="cpu")["error"]
    (ran,) = folder.glob("study/runs/*/")
    for weights in [*ran.rglob("*.pkl"), *ran.rglob("*.pth")]:
        weights.unlink()
    if error.item() is None:
        return ran, None
    errors = re.findall(r"^(?:[\w.]*Error|classorder): .*", (ran / "output.txt").read_text(), re.M)
    return ran, (errors or [error.item()])[-1][:300]


def check(folder, entry):
    ran, cause = run(folder, entry)
    # CODA-Prompt adds to a tensor in place, which only its copy on a GPU allows.
    needs_gpu = bool(cause and re.search("CUDA|NVIDIA|a leaf Variable", cause))
    if needs_gpu:
        ran, cause = run(folder, on_any_device(entry))
    if cause:
        return {"needs_gpu": needs_gpu, "fails": cause}
    ours = json.loads((ran / "result.json").read_text())["accuracy"]
    theirs = list(logged(entry["framework"], ran, entry.get("classifier", "cnn")))
    row = {
        "needs_gpu": needs_gpu,
        "ours": ours,
        "theirs": theirs,
        "answers": answers(ran),
    }
    return row | {"equal": len(ours) == len(theirs) and np.allclose(ours, theirs, 0, 0.0051)}


def on_any_device(entry):
    return entry | {"env": STAND_INS | {"CUDA_IS_CPU": "1"}}


def answers(ran):
    predicted = np.load(ran / "predictions.npz")["predicted"]
    return predicted[:, np.arange(predicted.shape[1]) % TEST < KEPT].tolist()


def verdict(row):
    words = "equals its log" if row.get("equal") else row.get("fails", "DIFFERS FROM ITS LOG")
    if "peeks" in row:
        words += "; PEEKS" if row["peeks"] else "; does not peek"
    return "needs a GPU; kept on the CPU: " * row["needs_gpu"] + words


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path, help="holds pycil/, pilot/, facil/ and mammoth/")
    parser.add_argument("--python", required=True, help="for FACIL and Mammoth")
    parser.add_argument("--pilot-python", required=True, help="for PILOT and PyCIL")
    parser.add_argument("--only", default="", help="a pattern for names such as pilot-l2p")
    parser.add_argument("--again", action="store_true", help="also those that have a result")
    parser.add_argument("--peeking", action="store_true")
    options = parser.parse_args()

    out, table = OUT / "frameworks", defaultdict(list)
    for name, keys in methods(options.checkouts):
        if not re.search(options.only, name):
            continue
        framework, file = name.partition("-")[0], out / f"{name}.json"
        python = options.pilot_python if "config" in keys else options.python
        entry = {"label": name, "framework": framework, "timeout": 600, **keys}
        entry |= {"path": str((options.checkouts / framework).absolute())}
        entry |= {"python": str(Path(python).absolute())}
        if framework in ("pilot", "mammoth"):
            entry["env"] = STAND_INS
        known = file.exists() and not options.again
        row = json.loads(file.read_text()) if known else check(out / name, entry)
        if options.peeking and "answers" in row and "peeks" not in row:
            again = on_any_device(entry) if row["needs_gpu"] else entry
            ran, cause = run(out / f"{name}-replaced", again, KEPT)
            row["peeks"] = bool(cause) or answers(ran) != row["answers"]
        file.write_text(json.dumps(row))
        print(f"{name}: {verdict(row)} {np.round(row.get('ours', []), 2)}", flush=True)
        table[framework, verdict(row)].append(name.partition("-")[2])
    print_markdown(
        [
            {"framework": framework, "result": words, "methods": ", ".join(names)}
            for (framework, words), names in sorted(table.items())
        ]
    )


if __name__ == "__main__":
    main()
