"""How `set` reaches a framework: as options of FACIL and Mammoth, or in a JSON config."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any


def as_flags(settings: Mapping[str, Any], *, facil: bool) -> list[str]:
    """FACIL has hyphens in its names, and bare switches where Mammoth takes 1 and 0."""
    flags = []
    for key, value in settings.items():
        name = key.replace("_", "-") if facil else key
        if isinstance(value, bool):
            flags += [f"--{name}"] * value if facil else [f"--{name}={value:d}"]
        elif isinstance(value, list | tuple):
            flags += [f"--{name}", *map(str, value)]
        else:
            flags.append(f"--{name}={value}")
    return flags


def flag_names(arguments: Sequence[str]) -> set[str]:
    return {word[2:].partition("=")[0].replace("-", "_") for word in arguments if word[:2] == "--"}


def flag_values(arguments: Sequence[str], name: str) -> list[str]:
    """What follows the last `--name`."""
    words = [part for word in arguments for part in word.split("=", 1)]
    after = words[len(words) - words[::-1].index(f"--{name}") :]
    return list(takewhile(lambda word: not word.startswith("-"), after))


def within_tables(config: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """A setting that the config has only in tables, as ACIL's has, is replaced there."""
    below = {key: value for key, value in settings.items() if key not in config}
    return {
        key: within_tables(value, below) | {name: below[name] for name in below if name in value}
        if isinstance(value, dict)
        else value
        for key, value in config.items()
    }
