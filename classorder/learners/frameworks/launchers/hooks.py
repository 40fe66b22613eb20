"""Reaching into a framework's code from outside, and starting it."""

from __future__ import annotations

import functools
import json
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any, Callable, Dict

from .witness import RefusalError, Witness

Job = Dict[str, Any]  # what framework.py writes


class MissingHookError(RefusalError):
    """The checkout does not work the way that the launcher expects."""


def find(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        raise MissingHookError(f"{getattr(owner, '__name__', type(owner).__name__)} has no {name}")
    return getattr(owner, name)


def load(module: str) -> Any:
    try:
        __import__(module)  # unlike import_module, it keeps importlib out of a traceback
    except ModuleNotFoundError as error:
        if error.name and f"{module}.".startswith(f"{error.name}."):
            raise MissingHookError(f"there is no module {module}") from error
        raise
    return sys.modules[module]


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """The decorated function replaces `owner.name`, and gets the original as its first argument."""
    original = find(owner, name)

    def install(hook: Callable[..., Any]) -> None:
        @functools.wraps(original)
        def hooked(*args: Any, **kwargs: Any) -> Any:
            return hook(original, *args, **kwargs)

        setattr(owner, name, hooked)

    return install


def run_script(script: str, arguments: list[str]) -> None:
    sys.argv = [script, *arguments]
    runpy.run_path(script, run_name="__main__")


def launch(start: Callable[[Job, Witness], None]) -> None:
    job = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    witness = Witness(job)
    try:
        try:
            start(job, witness)
        except RefusalError:
            raise
        except Exception:
            if not witness.finished:
                raise
            traceback.print_exc()
            print("classorder: this crash came after the last test, so the result stands.")
        except SystemExit as stop:
            if stop.code:
                raise
        if not witness.finished:
            raise MissingHookError(
                f"it ended with {witness.phase} of {len(job['phases'])} phases seen to be tested"
            )
    except MissingHookError as error:
        witness.refuse(
            f"Cannot follow this checkout: {error}. The launcher was tested with "
            f"{job['tested']}. Compare your checkout with that commit, or run it as a `command`."
        )
    except RefusalError as error:
        witness.refuse(str(error))
    except ModuleNotFoundError as error:
        traceback.print_exc()
        witness.refuse(
            f"{sys.executable} has no {error.name}. Install it, or set `python` to "
            "the interpreter of the framework's environment."
        )
    except FileNotFoundError as error:
        traceback.print_exc()
        witness.refuse(f"{error}. If that file is in the checkout, list it under `code`.")
    witness.write()
