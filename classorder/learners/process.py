"""Running someone else's program so that it, and all that it starts, ends when we do."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import InputError

TAIL_LINES, TAIL_BYTES = 10, 2000


def run_process(
    arguments: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float | None,
    log: Path,
) -> None:
    """Run without a shell, with `env` added to ours and both output streams going to `log`."""
    environment = os.environ | {"PYTHONUNBUFFERED": "1"} | dict(env)
    request = json.dumps({"args": list(arguments), "cwd": str(cwd), "env": environment})
    guard = [sys.executable, "-P", str(Path(__file__).with_name("guard.py"))]
    started, code = time.monotonic(), None
    with log.open("wb") as output:
        # In a session of its own, the guard outlives a signal to our group, and then cleans up.
        process = subprocess.Popen(
            guard, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
        )
    assert process.stdin is not None
    try:
        process.stdin.write(request.encode() + b"\n")
        process.stdin.flush()
        while code is None and (timeout is None or time.monotonic() - started < timeout):
            time.sleep(0.02)  # a blocking wait could not be interrupted in a Dask worker's thread
            code = process.poll()
    finally:
        process.stdin.close()
        process.wait()
    if code is None:
        raise failure(f"The command was ended after its timeout of {timeout:g} s.", log)
    if code:
        raise failure(f"The command exited with code {code}.", log)


def failure(cause: str, log: Path) -> InputError:
    """The error for a program's run, with the end of its output."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - TAIL_BYTES))
        lines = [line for line in file.read().decode(errors="replace").splitlines() if line.strip()]
    if not lines:
        return InputError(f"{cause} It printed nothing.")
    shown = ("".join(filter(str.isprintable, line)) for line in lines[-TAIL_LINES:])
    return InputError("\n  ".join([f"{cause} The end of {log}:", *shown]))


def visible_gpu(device: str, environment: Mapping[str, str]) -> str:
    """The run's GPU as CUDA_VISIBLE_DEVICES names it: programs often assume device 0."""
    kind, _, index = device.partition(":")
    if kind != "cuda":
        return ""
    visible = environment.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[int(index or 0)].strip() if visible else index or "0"
