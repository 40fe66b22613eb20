"""The syntax of order files: JSON, a pasted Python list, or text with one class a line."""

import ast
import json
import re
import warnings
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ...errors import InputError, some, suggest
from ...progress import log

# The first line of an export, which lets it be read back with its phases.
EXPORT_NOTE = "# classorder export: --entries {entries} --phases {phases}"
_MAMMOTH = "custom_class_order"
UNSURE = "ids or positions"  # under that key, people write both
_EXPORT_NOTE = re.compile(EXPORT_NOTE.format(entries=r"(\w+)", phases=r"([\d,]+)"))
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,9}(\.[0-9]+)?(e\+?[0-9]{1,2})?", re.IGNORECASE)
_SCALAR = re.compile(r"\b(?:np|numpy)\.(?:u?int\d*|str_)\(([^()]*)\)")
# A list opens a line or follows a name. A class such as "(unknown)" opens none.
_LIST = re.compile(
    r"""(?P<start>^|["']?\b(?P<name>[\w.]{1,99}+)["']?\s*[=:]\s*)"""
    r"""(?P<call>[\w.]*(?:array|tensor)\()?(?=[\[(][\[(\s]{0,99}+(["'\d#-]|.*\][,;]?\Z|$))""",
    re.MULTILINE,
)
_TOKEN = re.compile(r"""[][()]|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|#.*""")
_LIST_END = re.compile(r"(\.tolist\(\))?[ \t]*([,;})#]|$)", re.MULTILINE)
MAX_BYTES = 16 << 20
_SEPARATORS = ",;\t "


@dataclass(frozen=True)
class Listing:
    """What a file says, before its entries are read as classes."""

    items: list[Any]
    keys: dict[str, Any] = field(default_factory=dict)
    entries: str | None = None
    phases: str | None = None
    typed: bool = True  # whether the file tells the name "2" from the number 2
    lines: Sequence[str] = ()  # of plain text, whose lines may also be rows of several classes


def whole_number(entry: object) -> int | None:
    """The integer that `entry` spells, also as 3.0 or as numpy.savetxt's 3.000e+00."""
    if _WHOLE_NUMBER.fullmatch(text := str(entry)) and float(text).is_integer():
        return int(float(text))
    return None


def parse_listing(text: str, key: str | None = None) -> Listing:
    lines = [line.strip() for line in text.split("\n")]
    lines = [line for line in lines if line and not _is_comment(line)]
    body = "\n".join(lines)
    if not body:
        raise InputError("is empty. List one class a line.")
    if re.match(r"\{\s*([\"'}]|$)", body):
        return as_listing(_literal(body), key)
    note = _EXPORT_NOTE.search(text)
    entries, phases = note.groups() if note else (None, None)
    if key is None and (mammoth := re.search(rf"--{_MAMMOTH}[= ]+[\"']?([\d, ]+)", body)):
        return Listing(mammoth[1].replace(",", " ").split(), {}, "positions", phases)
    if (items := _from_code(body, key)) is not None:
        return Listing(items, {}, entries or (UNSURE if _MAMMOTH in body else None), phases)
    if key is not None:
        raise InputError(f"has no keys, so #{key} picks nothing. Leave it out.")
    lines = [line for line in lines if line.strip(_SEPARATORS + '"')]
    return Listing(list(map(unquoted, lines)), {}, entries, phases, typed=False, lines=lines)


def as_listing(content: Any, key: str | None, *, foreign: bool = False) -> Listing:
    """The order in a parsed file. A `foreign` one is no JSON, and so is none of our own files."""
    keys: dict[str, Any] = {}
    if isinstance(content, dict) and key is None:
        if not foreign and {"to", "sizes", "text"} <= content.keys():
            return _from_export(content)
        own = "phases" if "phases" in content else "class_order"
        if not foreign and isinstance(content.get(own), list | tuple):
            return Listing(_bounded(content[own]), content)
        if not str(kind := content.get("format", "order"))[:99].endswith("order") and not foreign:
            raise InputError(f"is a {kind!r} file, where an order is needed.")
    if isinstance(content, dict):
        if isinstance(name := content.get("dataset"), str) and name not in ("", "null", "~"):
            keys["dataset"] = name
        key, content = _under_key(content, key)
    elif key is not None or not isinstance(content, list):
        raise InputError('must be a list of classes, or {"phases": [[...], [...]]}.')
    items = _bounded(content)
    if len(items) == 1 and isinstance(items[0], list | tuple) and key != "phases":
        items = list(items[0])  # a list of orders with one in it, as PODNet keeps them
    return Listing(items, keys, UNSURE if str(key).endswith(_MAMMOTH) else None)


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


def _from_export(content: dict[str, Any]) -> Listing:
    """What `export --json` prints."""
    phases = str(content["sizes"])
    if isinstance(content.get("classes"), list):
        return Listing(_bounded(content["classes"]), {}, "names", phases)
    return replace(parse_listing(str(content["text"])), phases=phases)


def _under_key(content: dict[Any, Any], key: str | None) -> tuple[str, Any]:
    """The list under `key` or, without one, under the one key at any depth that says 'order'."""
    lists, tables, seen = {}, [("", content)], set()
    for above, table in tables:
        for name, value in table.items():
            if isinstance(value, str) and re.fullmatch(r"\d+(, ?\d+)+", value):
                value = [int(number[:10]) for number in value.split(",")]
            if isinstance(value, list | tuple):
                lists[f"{above}{name}"] = value
            elif isinstance(value, dict) and id(value) not in seen:  # YAML can repeat a table
                seen.add(id(value))
                tables.append((f"{above}{name}.", value))
    key = _chosen(lists, key)
    return key, lists[key]


def _say_order(names: Iterable[str]) -> list[str]:
    return [name for name in names if re.search(r"(?<![a-z])order|classorder", name.lower())]


def _chosen(lists: Collection[str], key: str | None) -> str:
    fitting = _say_order(lists)
    if key is None and len(fitting) > 1:
        raise InputError(f"has lists under {some(fitting)}. Pick one, as FILE#{fitting[0]}.")
    if (key := key or next(iter(fitting), "phases")) not in lists:
        pick = f" Its lists are {some(lists)}: pick one as FILE#KEY." if lists else ""
        advice = suggest(key, lists) + pick or ' Write {"phases": [[...], [...]]}.'
        raise InputError(f"has no list under {key!r}.{advice}")
    return key


def are_orders(rows: Sequence[Any]) -> bool:
    """Rows of the same classes are several orders, where other rows are phases."""

    def classes(row: Any) -> frozenset[str]:
        phases = (item if isinstance(item, list | tuple) else [item] for item in row)
        return frozenset(str(entry) for phase in phases for entry in phase)

    is_nested = len(rows) > 1 and all(isinstance(row, list | tuple) for row in rows)
    return is_nested and len(set(map(classes, rows))) == 1


def _bounded(items: Sequence[Any]) -> list[Any]:
    """At most orders of phases of classes. With YAML's aliases, a small file holds vast lists."""
    level, size = items, 0
    for _ in range(3):
        lists = [item for item in level if isinstance(item, list | tuple)]
        size += sum(len(item) for item in level if isinstance(item, list | tuple | str))
        if size > MAX_BYTES or any(isinstance(item, dict) for item in level):
            break
        if not lists:
            return list(items)
        level = [item for inner in lists for item in inner]
    raise InputError(f"must hold lists of classes, of at most {MAX_BYTES >> 20} MB in all.")


def _from_code(text: str, key: str | None) -> list[Any] | None:
    """A list as code shows it: alone, or else the one whose name says 'order'. Nothing is run."""
    text, lists, end = _SCALAR.sub(r"\1", text), dict[str, str](), 0
    while found := _LIST.search(text, end):
        depth, end = 0, len(text)
        for token in _TOKEN.finditer(text, found.end("start")):
            depth += (token[0] in "[(") - (token[0] in "])")
            if depth == 0:
                end = token.end()
                break
        name, source = found["name"] or "list", text[found.end() : end]
        source = source[: source.rfind("]") + 1] if found["call"] else source
        if not _LIST_END.match(text, end):  # such as [::-1], which gives another order
            source += text[end:].partition("\n")[0]
        elif key is None and found.start() == 0 and len(text[end:].strip(",;")) == 0:
            return _list(source)
        lists[f"{name}.{len(lists) + 1}" if name in lists else name] = source
    if not lists:
        return None
    if key is None and len(_say_order(lists)) != 1:
        with suppress(InputError):
            orders = [_list(lists[name]) for name in _say_order(lists) or lists]
            if are_orders(orders):
                return orders
    key = _chosen(lists, key)
    log.info("Reading the list under %r as it stands; no code is run.", key)
    return _list(lists[key])


def _list(source: str) -> list[Any]:
    # numpy prints no commas, and Python would join its names into one.
    if re.fullmatch(r"\[[\d\s]*\]", source):
        return source[1:-1].split()
    if re.fullmatch(r"\[(\s*'[^']*')+\s*\]", source):
        return re.findall(r"'([^']*)'", source)
    content = _literal(source)
    return _bounded(content if isinstance(content, list | tuple) else [content])


def unquoted(cell: str) -> str:
    """A cell without the empty columns and quotes that a spreadsheet puts round it."""
    cell = re.sub(r'[,;\t]""(?=[,;\t]|$)', "", cell).strip(_SEPARATORS)
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "\"'":
        return cell[1:-1].replace('""', '"').strip()
    return cell
