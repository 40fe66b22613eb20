"""The parent of a user's program. It is run as a script, and imports nothing of ours.

One line of stdin says what to start. When stdin closes, as it does however classorder ends, or
when the program ends, everything that the program started is ended too.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import psutil

GRACE_SECONDS = 3
PR_SET_CHILD_SUBREAPER = 36


def main() -> int:
    if sys.platform == "linux":  # orphans then become our children, even if they left the group
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    over = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: over.set())
    request = json.loads(sys.stdin.readline())
    try:
        program = subprocess.Popen(**request, stdin=subprocess.DEVNULL)
    except (OSError, ValueError) as error:
        print(f"{request['args'][0]} cannot be started: {error}")
        return 127

    def watch_stdin() -> None:
        os.read(sys.stdin.fileno(), 1)
        over.set()

    threading.Thread(target=watch_stdin, daemon=True).start()
    while program.poll() is None and not over.wait(0.02):
        pass
    code = -signal.SIGTERM if program.returncode is None else program.returncode
    _end_descendants()
    return code if code >= 0 else 128 - code  # as a shell reports a signal


def _end_descendants() -> None:
    for end in (psutil.Process.terminate, psutil.Process.kill):
        descendants = psutil.Process().children(recursive=True)
        for process in descendants:
            with suppress(psutil.Error):
                end(process)
        psutil.wait_procs(descendants, GRACE_SECONDS)
    if sys.platform == "darwin":  # there an orphan is known only by its group
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(0, signal.SIGTERM)


if __name__ == "__main__":
    sys.exit(main())
