"""The syntax of order files: JSON, a pasted Python list, or text with one class a line."""

import ast
import json
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from ...errors import InputError

HEADINGS = re.compile(
    r"(class|label|synset|category)?[ _-]?(es|s|names?|ids?|order|index)?|wnids?", re.IGNORECASE
)
# The first line of an export, which lets it be read back with its phases.
EXPORT_NOTE = "# classorder export: --entries {entries} --phases {phases}"
_EXPORT_NOTE = re.compile(EXPORT_NOTE.format(entries=r"(\w+)", phases=r"([\d,]+)"))
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,9}(\.[0-9]+)?(e\+?[0-9]{1,2})?", re.IGNORECASE)
_SEPARATORS = ",;\t "


@dataclass(frozen=True)
class Listing:
    """What a file says, before its entries are read as classes."""

    items: list[Any]
    keys: dict[str, Any] = field(default_factory=dict)
    entries: str | None = None
    phases: str | None = None


def whole_number(entry: object) -> int | None:
    """The integer that `entry` spells, also as 3.0 or as numpy.savetxt's 3.000e+00."""
    if _WHOLE_NUMBER.fullmatch(text := str(entry)) and float(text).is_integer():
        return int(float(text))
    return None


def parse_listing(text: str) -> Listing:
    lines = [line.strip() for line in text.split("\n")]
    lines = [line for line in lines if line and not _is_comment(line)]
    body = "\n".join(lines)
    if not body:
        raise InputError("is empty. List one class a line.")
    if re.match(r"\{\s*([\"'}]|$)", body):
        return _from_object(body)
    note = _EXPORT_NOTE.search(text)
    entries, phases = note.groups() if note else (None, None)
    if mammoth := re.search(r"--custom_class_order[= ]+[\"']?([\d, ]+)", body):
        return Listing(mammoth[1].replace(",", " ").split(), {}, "positions", phases)
    items = _from_brackets(body)
    return Listing(_from_lines(lines) if items is None else items, {}, entries, phases)


def _is_comment(line: str) -> bool:
    # "#1" can be a class; a comment has a space after its sign.
    return re.match(r"(#+|//)(\s|$)|```\w*$", line) is not None


def _literal(text: str) -> Any:
    """A JSON or Python literal. Nothing in it is run."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(text)
        except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
            raise InputError(
                f"is not valid JSON or a plain Python list ({error}). Check its brackets, commas "
                "and quotes, or list one class a line."
            ) from error


def _from_object(text: str) -> Listing:
    content = _literal(text)
    if not isinstance(content, dict):
        raise InputError('must be a list of classes, or {"phases": [[...], [...]]}.')
    key = "phases" if "phases" in content else "class_order"
    items = content.get(key)
    if isinstance(items, list | tuple):
        return Listing(list(items), content)
    if str(content.get("format", "classorder-order")) != "classorder-order":
        raise InputError(f"is a {content['format']!r} file, where an order is needed.")
    raise InputError("has no list under 'phases'. Write {\"phases\": [[...], [...]]}.")


def _from_brackets(text: str) -> list[Any] | None:
    """A list as code shows it: bare, assigned to a name, or as numpy and torch print it."""
    text = re.sub(r"\b(?:np|numpy)\.(?:u?int\d*|str_)\(([^()]*)\)", r"\1", text)
    start = re.match(
        r"""(?:["']?[\w.]+["']?\s*[=:]\s*)?(?:[\w.]*(?:array|tensor)\()?(?=[\[(])""", text
    )
    if start is None:
        return None
    listed = text[start.end() :]
    if "(" in start[0]:
        listed = listed[: listed.rfind("]") + 1]
    elif start[0]:
        # Further assignments, such as an export's phase sizes, are no part of the list.
        listed, *rest = re.split(r"\n(?=\w+ = )", listed)
        if rest and "order" not in start[0].lower():
            raise InputError("holds several assignments. Keep only the list of classes.")
    elif not re.match(r"""[\[(\s]*(["'\d-]|$)""", listed) and "]" not in listed.rstrip(",;")[-1:]:
        return None  # A first class such as "(unknown)".
    listed = listed.rstrip(",;")
    if re.fullmatch(r"\[[\d\s]*\]", listed):
        return listed[1:-1].split()
    # numpy prints names without commas too, and Python would join them into one.
    if re.fullmatch(r"\[(\s*'[^']*')+\s*\]", listed):
        return re.findall(r"'([^']*)'", listed)
    content = _literal(listed)
    return list(content) if isinstance(content, list | tuple) else [content]


def _from_lines(lines: list[str]) -> list[str]:
    lines = [line for line in lines if line.strip(_SEPARATORS + '"')]
    if len(lines) > 2 and all(
        re.fullmatch(rf"{k}[,;\s]+\d+", line) for k, line in enumerate(lines)
    ):
        raise InputError("has row numbers in its first column. Save the classes alone.")
    cells = [_unquoted(line) for line in lines]
    words = " ".join(cells).replace(",", " ").replace(";", " ").split()
    if all(whole_number(word) is not None for word in words):
        return words
    if len(lines) == 1:
        return [_unquoted(cell) for cell in re.split(r"[,;\t]", lines[0]) if cell.strip()]
    return cells


def _unquoted(cell: str) -> str:
    """A cell without the empty columns and quotes that a spreadsheet puts round it."""
    cell = re.sub(r'[,;\t]""(?=[,;\t]|$)', "", cell).strip(_SEPARATORS)
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "\"'":
        return cell[1:-1].replace('""', '"').strip()
    return cell
