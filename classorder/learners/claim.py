"""Claiming a folder for one run, and the refusal to mix two runs in one."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..cil.result import RunFolder
from ..errors import InputError, some, validated
from ..files import header, set_aside, write_json
from ..progress import log
from . import legacy
from .learner import Identity, Learner, first_difference
from .reads import LOG


def claim(path: Path, learner: Learner, identity: Identity, *, named: bool = False) -> None:
    """Afterwards the folder is empty or holds this run, finished or not. The caller holds it.

    `named` says that the folder's name was made from the identity, and so vouches for it.
    """
    folder = RunFolder(path)
    if named and is_cut_off(folder.identity):
        set_aside(folder.identity)
    if named and not folder.identity.exists():
        _describe(path, identity)
    has_work = folder.result.exists() or any(path.glob("p*-[0-9]*.pt"))
    recipe = path / "recipe.json"
    stored = folder.read_identity() if folder.identity.exists() else {}
    if "format" not in stored and (has_work or recipe.exists() or folder.identity.exists()):
        raise InputError(f"{path}: holds files of something else. Give another --out.")
    if not has_work:
        _describe(path, identity)
    else:
        if is_cut_off(folder.result):
            set_aside(folder.result)
        earlier = _same_run(folder, stored, learner, identity)
        if "identity" not in stored:  # from now on, all that it was trusted for is checked
            write_json(folder.identity, stored | {"identity": earlier.model_dump(mode="json")})
    for leftover in path.glob(".*.pt.*.partial"):
        leftover.unlink()


def is_finished(folder: Path) -> bool:
    """With a log of reads still there, it was stopped before that was stored."""
    result = folder / "result.json"
    return result.exists() and not is_cut_off(result) and not (folder / LOG).exists()


def error_file(folder: Path) -> Path:
    """Of a run in an experiment: its message, and after an empty line any traceback."""
    return folder.parent.with_name("errors") / f"{folder.name}.txt"


def stored_error(folder: Path) -> str | None:
    try:
        return error_file(folder).read_text(encoding="utf-8").partition("\n\n")[0]
    except FileNotFoundError:
        return None


def is_cut_off(path: Path) -> bool:
    """Whether a JSON file of ours is there, and no longer JSON. A newer version's is not."""
    try:
        json.loads(path.read_bytes())
    except OSError:
        return False
    except (ValueError, RecursionError):
        return True
    return False


def _describe(path: Path, identity: Identity) -> None:
    content = identity.model_dump(mode="json")
    about = {key: content[key] for key in ("method", "seed", "phases")} | identity.described
    write_json(path / "run.json", header("run") | about | {"identity": content})
    if "recipe" in about:
        write_json(path / "recipe.json", header("recipe") | about["recipe"])


def _same_run(
    folder: RunFolder, stored: Mapping[str, Any], learner: Learner, identity: Identity
) -> Identity:
    """The identity of the run in the folder, if it is the one that is asked for."""

    def refusal(difference: str) -> InputError:
        return InputError(
            f"{folder.path}: holds a different run ({difference}). Give another --out, or delete "
            "that folder."
        )

    if "identity" in stored:
        earlier = validated(folder.identity, Identity, stored["identity"])
        if difference := identity.difference(earlier):
            raise refusal(difference)
        if changes := learner.changed_inputs(folder.path, {}):
            raise refusal(f"{some(changes)} has changed")
        if identity.settings_since(earlier) and earlier.request != identity.request:
            wanted = identity.described.get("recipe", identity.settings)
            keys = identity.settings_since(earlier)
            there = stored.get("recipe", earlier.settings)
            raise refusal(first_difference(there, {k: wanted.get(k) for k in keys}) or keys[0])
    else:
        if difference := legacy.difference(stored, identity):
            raise refusal(difference)
        earlier = legacy.adopted(folder.path, stored, identity)
    if reason := learner.outdated(earlier.basis, identity.basis, folder.path):
        if not folder.result.exists():
            raise refusal(f"it is unfinished, and {reason}")
        log.warning("%s is outdated: %s. To repeat it, give another --out.", folder.path, reason)
    return earlier
