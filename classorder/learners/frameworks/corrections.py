"""Which finished runs the corrections of the launchers would change, by what each run wrote."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...files import read_json, read_text
from .flags import flag_names, within_tables
from .launchers.hooks import VOTING

REVISION = 2  # raise it when a change to the launchers can change a result, and say below where
# Release 0.2 did not note whether a model of Mammoth asked for the classes' names.
_READS_NAMES = re.compile("clip|cgil|moe.adapters|zscl|tak|llava|idefics|starprompt")
_NEVER_FLIPS = re.compile("(?<!seq.)svhn|seq.mnist")  # FACIL's and Mammoth's data sets


def correction(out: Path, revision: int, flip: bool, words: Mapping[str, str | None]) -> str | None:
    """Why the run that wrote `out` would be another now, on a data set with this flip and words."""
    if not (out / "job.json").exists():
        return "classorder's launchers have been corrected since" if revision < REVISION else None
    job = read_json(out / "job.json")
    settings = {**job["config"], **job["set"], **_mammoths_settings(out)}
    read_names = revision == 1 and _READS_NAMES.search(str(settings.get("model")))

    if job.get("flip", True) != flip and not _NEVER_FLIPS.search(str(job["args"])):
        return f"it had {'no ' * flip}flips, and the data set has flip = {str(flip).lower()}"
    if read_names or (out / "class_names.json").exists():
        for name in (name for phase in job["phases"] for name in phase):
            if (called := job.get("words", {}).get(name, name)) != words.get(name):
                return f"its prompts called a class {called!r}"
    if revision > 1:
        return None
    if settings.get("fitting_mode") == "early_stopping":
        return "its early stopping chose the epoch on the test images"
    if within_tables(job["config"], job["set"]) != job["config"]:
        return "its `set` did not reach the tables of its config"
    given = {*job["set"], *flag_names(job["args"])}
    votes = {name for name in VOTING if settings.get(name)}
    is_dualprompt = "dualprompt" in (settings.get("model_name"), settings.get("model"))
    if votes - given or (is_dualprompt and not votes and not settings.get("use_permute_fix")):
        return "a test image's prompt depended on the other images of its batch"
    return None


def _mammoths_settings(out: Path) -> dict[str, Any]:
    """Its words and switches, with those from its configuration files. The log is no literal."""
    text = "".join(map(read_text, out.rglob("logs.pyd")))
    found = re.findall(r"'(\w+)': '?([\w-]+)", text)
    return {name: value not in ("0", "False", "None") and value for name, value in found}
