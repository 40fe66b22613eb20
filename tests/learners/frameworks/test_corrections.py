"""Which runs of release 0.2 are outdated. A script stands in for the launchers."""

import json
import sys
from pathlib import Path

import pytest
from framework_tools import write_noise, write_study

from classorder import InputError, run_study
from classorder.learners.frameworks import framework
from classorder.learners.frameworks.known import KNOWN

# It leaves job.json and logs.pyd as they were then.
LAUNCHER = f"""#!{sys.executable}
import json, os
job = json.load(open("job.json"))
old = {{key: job[key] for key in job.keys() - {{"flip", "words", "given", "mps"}}}}
json.dump(old | {{"config": json.loads(os.environ["CONFIG"])}}, open("job.json", "w"))
open("logs.pyd", "w").write(os.environ["LOGGED"])
json.dump({{"accuracy": [50, 25]}}, open("result.json", "w"))
"""
ACIL = {"model_name": "acil", "configurations": {"cifar100": {"gamma": 0.1}}}
L2P = {"model_name": "l2p", "batchwise_prompt": True}
VOTE = {"args": ["--batchwise_prompt", "1"]}
WORDS, IDS = ["ant", "bee", "cat", "dog"], ["n01616318", "bee", "cat", "dog"]


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("launcher").write_text(LAUNCHER)
    Path("launcher").chmod(0o755)

    def write(name, settings, classes=WORDS, flip=True, **keys):
        for file in (*KNOWN[name].entry, "a.json"):
            Path(name, file).parent.mkdir(parents=True, exist_ok=True)
            Path(name, file).write_text(json.dumps({"dataset": "cifar100"} | settings))
        write_noise("noise.npz", classes, 3, 2)
        Path("noise.json").write_text(json.dumps({"root": "noise.npz", "flip": flip}))
        has_config = name in ("pycil", "pilot")
        env = {"CONFIG": json.dumps(settings if has_config else {})}
        env["LOGGED"] = str(settings) if name == "mammoth" else ""
        entry = {"framework": name, "path": name, "python": "./launcher", "env": env, **keys}
        entry |= {"config": "a.json"} if has_config else {}
        write_study(Path("s.toml"), "noise.json", 2, [entry])

    return write


@pytest.mark.parametrize(
    ("name", "settings", "keys", "outdated"),
    [
        ("pycil", ACIL, {"set": {"gamma": 1}}, True),
        ("pycil", ACIL, {"set": {"gamma": 0.1, "num_workers": 0}}, False),
        ("pilot", L2P, {}, True),
        ("pilot", L2P, {"set": {"batchwise_prompt": True}}, False),
        ("pilot", L2P, {"set": {"batchwise_prompt": False}}, False),
        ("pilot", {"model_name": "dualprompt"}, {"set": {"batchwise_prompt": False}}, True),
        ("mammoth", {"model": "dap", "enable_test_time_majority_voting": 1}, {}, True),
        ("mammoth", {"model": "l2p", "batchwise_prompt": 0}, {}, False),
        ("mammoth", {"model": "er", "fitting_mode": "early_stopping"}, {}, True),
        ("mammoth", {"model": "er", "fitting_mode": "epochs"}, {"classes": IDS}, False),
        ("mammoth", {"model": "clip"}, {"classes": IDS}, True),
        ("mammoth", {"model": "clip"}, {}, False),
        ("mammoth", {"model": "dualprompt", "batchwise_prompt": 1}, VOTE, False),
        ("facil", {}, {"flip": False}, True),
        ("facil", {}, {"flip": False, "set": {"datasets": "svhn"}}, False),
    ],
)
def test_only_the_runs_that_would_change_are_flagged(study, name, settings, keys, outdated):
    study(name, settings, **keys)
    with pytest.MonkeyPatch.context() as release:
        release.setattr(framework, "LAUNCHERS_REVISION", 1)
        run_study("s.toml", device="cpu")
    assert run_study("s.toml", device="cpu")["final_accuracy"].item() == 25
    (run,) = json.loads(Path("s/study.json").read_text())["runs"]
    assert bool(run.get("outdated")) == outdated
    assert len(list(Path("s/runs").iterdir())) == 1


def test_icarl_needs_its_classifier_named(study):
    study("pycil", {"model_name": "icarl"})
    with pytest.raises(InputError, match="nme"):
        run_study("s.toml", device="cpu")
