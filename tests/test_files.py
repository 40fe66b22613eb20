"""Reading and writing any file: encodings, TOML, full disks and locks."""

import errno
import os
import subprocess
import sys
import tracemalloc

import pytest

from classorder import InputError
from classorder.errors import DiskFullError
from classorder.files import check_outputs, locked, read_text, read_toml, set_aside, written_whole


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_text_is_utf_8_and_never_guessed_at(tmp_path, encoding):
    (tmp_path / "t").write_bytes("chêne\r\n€5\r".encode("utf-8-sig"))
    assert read_text(tmp_path / "t") == "chêne\n€5\n"
    (tmp_path / "t").write_bytes("chêne".encode(encoding))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_text(tmp_path / "t")


@pytest.mark.parametrize(
    "text",
    [
        "a = " + "[" * 5000 + "]" * 5000,
        "a = " + "{b = " * 40 + "1" + "}" * 40,
        "a." * 25_000 + "a = 1",
        "[" + '\'a\' . "\\"".' * 25_000 + "a]",
    ],
    ids=["lists", "tables", "key", "quoted"],
)
def test_deep_toml_is_refused_in_little_memory(tmp_path, text):
    (tmp_path / "t.toml").write_text(text)
    tracemalloc.start()
    with pytest.raises(InputError, match="over 16 deep"):
        read_toml(tmp_path / "t.toml")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 << 20


def test_many_dots_are_not_a_long_key(tmp_path):
    (tmp_path / "t.toml").write_text(f"a.b = {[0.5] * 99}\nc = {['x.json'] * 99}")
    assert read_toml(tmp_path / "t.toml") == {"a": {"b": [0.5] * 99}, "c": ["x.json"] * 99}


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_full_disk_has_its_own_error_and_loses_nothing(tmp_path, monkeypatch, code, wrapped):
    def full(_):
        raise OSError(code, os.strerror(code))

    (tmp_path / "f").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(DiskFullError, match="Free some"), written_whole(tmp_path / "f") as scratch:
        scratch.write_text("new")
        if wrapped:
            raise RuntimeError("unexpected pos 64 vs 0")  # as torch.save words it
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_another_fault_while_writing_stays_what_it_is(tmp_path):
    with pytest.raises(ZeroDivisionError), written_whole(tmp_path / "f"):
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())


def test_no_damaged_file_replaces_an_earlier_one(tmp_path, caplog):
    for text in ("first", "second"):
        (tmp_path / "a.json").write_text(text)
        set_aside(tmp_path / "a.json")
    kept = {file.name: file.read_text() for file in tmp_path.iterdir()}
    assert kept == {"a.json.damaged": "first", "a.json.damaged-2": "second"}
    assert "a.json.damaged-2" in caplog.text


def test_outputs_that_would_do_harm(tmp_path):
    (tmp_path / "in").touch()
    (tmp_path / "link").symlink_to("in")
    check_outputs([None, tmp_path / "new/out"], [tmp_path / "in", None])
    with pytest.raises(InputError, match="replace an input"):
        check_outputs([tmp_path / "in"], [tmp_path / "in#2"])
    for outputs, cause in (
        (["link"], "replace an input"),
        (["out", "out"], "another output"),
        (["."], "is a folder"),
        (["in/out"], "cannot be written"),
    ):
        with pytest.raises(InputError, match=cause):
            check_outputs([tmp_path / name for name in outputs], [tmp_path / "in"])


HOLD = """
import sys, pathlib, classorder.files
with classorder.files.locked(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


def test_a_lock_ends_with_its_process(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="another process"), locked(tmp_path):
            pass
        holder.kill()
    with locked(tmp_path) as held:
        assert held
