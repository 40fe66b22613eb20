"""Stopped, repeated, mixed-up and shared runs."""

import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
import torch
from toys import SMALL, brief, colours, numbers, order_of, same_weights

from classorder import InputError, Method, run_order
from classorder.cil.registry import METHODS
from classorder.files import held
from classorder.training import fit

ORDER, DATA = order_of("ab", "cd", "ef"), colours("abcdef", 17, noise=120)


class Stop(BaseException):
    pass


def run(out, method="post-scaling", order=ORDER, data=DATA, seed=0, shared=None, **settings):
    settings = SMALL | brief(method) | settings
    options = {"seed": seed, "device": "cpu", "out": out, "shared": shared}
    return run_order(order, dataset=data, method=method, settings=settings, **options)


@pytest.fixture
def steps(monkeypatch):
    """The training steps taken so far; `stop_every` interrupts them."""

    class Steps:
        taken, stop_every, step = 0, None, staticmethod(fit.step)
        calls = count(1)

    def counted(*arguments):
        if Steps.stop_every and next(Steps.calls) % Steps.stop_every == 0:
            raise Stop
        Steps.taken += 1
        return Steps.step(*arguments)

    monkeypatch.setattr(fit, "step", counted)
    return Steps


@pytest.mark.parametrize("method", METHODS)
def test_a_run_stopped_again_and_again_ends_as_if_never_stopped(
    tmp_path, monkeypatch, steps, small_network, method
):
    whole, needed = run(tmp_path / "whole", method), steps.taken
    monkeypatch.setattr(fit, "SECONDS_BETWEEN_SAVES", 0)
    steps.stop_every, stops = 5, 0
    while not (tmp_path / "stopped" / "result.json").exists():
        try:
            resumed = run(tmp_path / "stopped", method)
        except Stop:
            stops += 1
    assert stops >= 3
    assert steps.taken == 2 * needed
    assert numbers(resumed) == numbers(whole)
    assert same_weights(tmp_path / "whole", tmp_path / "stopped", 3)


KILLED_WHILE_WRITING = """
import os, signal, sys, torch
from toys import SMALL, colours, order_of
from classorder import run_order
from classorder.files import held
from classorder.training import fit

def save(content, file, real=torch.save):
    real(content, file)
    if "phase-2" in file.name:
        file.truncate(file.tell() // 2)
        os.kill(os.getpid(), signal.SIGKILL)

torch.save, fit.SECONDS_BETWEEN_SAVES = save, 0
run_order(order_of("ab", "cd", "ef"), dataset=colours("abcdef", 17, noise=120), settings=SMALL,
          device="cpu", out=sys.argv[1])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_sigkill_in_the_middle_of_a_write(tmp_path):
    killed, tests = tmp_path / "killed", Path(__file__).parents[1]
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    command = [sys.executable, "-c", KILLED_WHILE_WRITING, killed]
    assert subprocess.run(command, cwd=tests, env=environment).returncode == -9
    assert len(list(killed.glob(".phase-2.pt.*.partial"))) == 1
    assert numbers(run(killed)) == numbers(run(tmp_path / "whole"))
    assert same_weights(killed, tmp_path / "whole", 3)
    assert not list(killed.glob("*.partial")) + list(killed.glob("progress*"))


def test_a_finished_run_is_not_repeated(tmp_path, steps):
    first, taken = run(tmp_path), steps.taken
    assert run(tmp_path) == first
    assert steps.taken == taken
    for checkpoint in tmp_path.glob("*.pt"):
        assert torch.load(checkpoint, weights_only=True)["format"] == "classorder-checkpoint"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"method": "wa"}, "method is 'post-scaling' there and 'wa' here"),
        ({"seed": 1}, "seed"),
        ({"epochs": 3}, "epochs is 2 there and 3 here"),
        ({"order": order_of("ab", "ce", "df")}, "another order"),
        ({"data": colours("abcdef", 18)}, "other data"),
    ],
)
def test_a_folder_with_a_different_run_is_refused_and_kept(tmp_path, change, cause):
    run(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.glob("[!.]*")}
    with pytest.raises(InputError, match=cause):
        run(tmp_path, **change)
    assert {path: path.read_bytes() for path in tmp_path.glob("[!.]*")} == before


def test_someone_elses_files_and_a_busy_folder_are_refused(tmp_path):
    with held(tmp_path), pytest.raises(InputError, match="another process"):
        run(tmp_path)
    for name in ("result.json", "run.json"):
        (tmp_path / name / name).parent.mkdir()
        (tmp_path / name / name).write_text("{}")
        with pytest.raises(InputError, match="something else"):
            run(tmp_path / name)
        assert (tmp_path / name / name).read_text() == "{}"


def test_the_seed_changes_training_and_leaves_the_callers_generator_alone(tmp_path):
    state = torch.get_rng_state()
    results = [run(tmp_path / str(seed), seed=seed) for seed in (0, 1)]
    assert not same_weights(tmp_path / "0", tmp_path / "1", 1)
    assert results[0].order_id == results[1].order_id == ORDER.id
    assert torch.equal(torch.get_rng_state(), state)


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    class Diverges(Method):
        def loss(self, batch, phase):
            return super().loss(batch, phase) * (torch.nan if phase.number == 2 else 1)

    monkeypatch.setattr(fit, "SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(InputError, match=r"Phase 2: .* NaN"):
        run(tmp_path, Diverges)
    assert [path.name for path in tmp_path.glob("*.pt")] == ["phase-1.pt"]
    weights = torch.load(tmp_path / "phase-1.pt", weights_only=True)["method"]["weights"]
    assert all(weight.isfinite().all() for weight in weights.values())
    assert not (tmp_path / "result.json").exists()


def test_shared_training_gives_what_separate_training_gives(tmp_path, small_network):
    variants = [
        *((method, {}) for method in METHODS),
        *(("replay", {key: False}) for key in ("distill", "finetune", "flip", "last_relu")),
        ("replay", {"temperature": 3}),
        ("replay", {"memory": 12}),
        ("replay", {"crop_area": 0.5}),
        ("spb", {"weights": "none"}),
        ("spb", {"learn_eta": False}),
        ("lwf-e", {"triplet_margin": 1}),
    ]
    for number, (method, settings) in enumerate(variants):
        alone, together = tmp_path / f"alone{number}", tmp_path / f"together{number}"
        settings = settings | {"epochs": 1}
        expected = numbers(run(alone, method, **settings))
        assert numbers(run(together, method, shared=tmp_path / "shared", **settings)) == expected
        assert same_weights(alone, together, 3), (method, settings)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("replay", {"distill": False}), ("il2m", {})),
        (("icarl", {}), ("icarl", {"readout": "cnn"})),
    ],
)
def test_read_outs_of_one_training_share_all_of_it(tmp_path, steps, first, second):
    run(None, first[0], shared=tmp_path, **first[1])
    taken = steps.taken
    run(None, second[0], shared=tmp_path, **second[1])
    assert steps.taken == taken
