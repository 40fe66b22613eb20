"""Reaching into a framework's code from outside, and starting it."""

from __future__ import annotations

import functools
import json
import runpy
import sys
import traceback
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import Any, Callable, Dict, Iterator
from unittest.mock import patch

from .witness import RefusalError, Witness

Job = Dict[str, Any]  # what framework.py writes
VOTING = ("batchwise_prompt", "enable_test_time_majority_voting")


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


@contextmanager
def without_voting(network: Any, job: Job) -> Iterator[None]:
    """Each image chooses its own prompt, unless the user has asked for the vote of its batch.

    A test batch holds one phase, so its vote tells the model the phase.
    """
    with ExitStack() as stack:
        for module, name in product(network.modules(), VOTING):
            if hasattr(module, name) and not (name in job["given"] and getattr(module, name)):
                stack.enter_context(patch.object(module, name, False))
                if hasattr(module, "use_prefix_tune_for_e_prompt"):
                    stack.enter_context(module.register_forward_hook(_own_prompts))
        yield


def _own_prompts(pool: Any, inputs: Any, found: Any) -> None:
    """DualPrompt's reshape hands an image the prompts of others, unless all have chosen alike."""
    chosen = found["prompt_idx"]
    for choice in chosen.unique(dim=0):
        rows = (chosen == choice).all(1)
        alike = pool.forward(inputs[0], prompt_mask=choice.expand_as(chosen))
        found["batched_prompt"][:, rows] = alike["batched_prompt"][:, rows]


def _stop_flips() -> None:
    transforms = load("torchvision.transforms")
    transforms.functional.hflip = lambda image: image

    @around(transforms.RandomHorizontalFlip, "__init__")  # Mammoth copies `p` into kornia's flip
    def make(original: Any, flip: Any, p: float = 0.5) -> None:
        original(flip, 0.0)


def run_script(script: str, arguments: list[str]) -> None:
    sys.argv = [script, *arguments]
    runpy.run_path(script, run_name="__main__")


def launch(start: Callable[[Job, Witness], None]) -> None:
    job = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    witness = Witness(job)
    try:
        try:
            if not job["flip"]:
                _stop_flips()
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
