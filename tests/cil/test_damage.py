"""Damaged checkpoints, progress and shared stages."""

import pytest
import torch
from toys import SMALL, colours, numbers, order_of

from classorder import InputError, run_order
from classorder.cil.checkpoints import DamagedError, read_tensors, write_tensors
from classorder.training import fit


def run(**places):
    data, order = colours(noise=120), order_of("ab", "cd")
    return numbers(run_order(order, dataset=data, settings=SMALL, device="cpu", **places))


def flip_a_weight(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    torch.load(path, weights_only=True)  # torch alone sees nothing wrong


def test_no_changed_or_missing_byte_gives_other_numbers(tmp_path):
    path, weights = tmp_path / "stage.pt", torch.arange(20.0)
    write_tensors(path, "stage", {"weights": weights})
    sound, caught = path.read_bytes(), 0
    for place, byte in enumerate(sound):
        path.write_bytes(sound[:place] + bytes([byte ^ 0xFF]) + sound[place + 1 :])
        try:
            assert torch.equal(read_tensors(path, "stage")["weights"], weights)
        except DamagedError:
            caught += 1
    assert caught > len(sound) / 2
    for length in (0, 10, len(sound) - 30):
        path.write_bytes(sound[:length])
        with pytest.raises(DamagedError):
            read_tensors(path, "stage")


def test_a_sound_file_that_is_not_ours_is_refused_but_not_called_damaged(tmp_path):
    torch.save({"path": tmp_path}, tmp_path / "other.pt")
    with pytest.raises(InputError, match="more than tensors") as refusal:
        read_tensors(tmp_path / "other.pt", "stage")
    assert not isinstance(refusal.value, DamagedError)


def test_a_damaged_shared_stage_is_set_aside_and_trained_again(tmp_path, caplog):
    expected = run(shared=tmp_path)
    stage = min(tmp_path.glob("*.pt"))
    flip_a_weight(stage)
    assert run(shared=tmp_path) == expected
    assert "set aside" in caplog.text and stage.with_suffix(".pt.damaged").exists()
    assert read_tensors(stage, "stage")


def test_damaged_progress_is_set_aside_and_trained_again(tmp_path, monkeypatch, caplog):
    progress, step = tmp_path / "progress-2.pt", fit.step

    def stop_once_saved(*arguments):
        if progress.exists():
            raise KeyboardInterrupt
        return step(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fit, "SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(fit, "step", stop_once_saved)
        run(out=tmp_path)
    flip_a_weight(progress)
    assert run(out=tmp_path) == run()
    assert "set aside" in caplog.text and progress.with_suffix(".pt.damaged").exists()
