"""Text whose lines name images: a table, or a `path label` list as FACIL and PODNet keep them."""

import re
from pathlib import Path

from ...errors import InputError
from ...tables import Row, parse_rows
from ..images import SUFFIXES
from ..source import SPLIT_NAMES
from .table import CLASS_HEADINGS, heading_key

_IMAGE_END = re.compile(
    rf"""({"|".join(map(re.escape, SUFFIXES))})"?(?= *[\t,;|]|$| )""", re.IGNORECASE
)


def image_list(path: Path, text: str) -> list[Row] | None:
    """The rows, if most of the first lines name an image."""
    top = [line for line in text.split("\n", 50)[:50] if line.strip(' \t,;|"')]
    if sum(bool(_IMAGE_END.search(line)) for line in top) * 2 <= len(top):
        return None
    if sum(bool(re.search(r"[\t,;|]", line)) for line in top) * 2 > len(top):
        return parse_rows(text, path)

    rows: list[Row] = []
    started = False
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        end = _IMAGE_END.search(line)
        if not line or line.startswith("# "):
            continue
        if end is None and not started:  # a title, or the header
            is_header = any(heading_key(word) in CLASS_HEADINGS for word in line.split())
            rows = [Row(line.split(), number)] if is_header else []
            continue
        started = True
        if end is None or len(line.split()) < 2:
            raise InputError(f"{path}, line {number}: needs an image file, a space and its label.")
        image, words = line[: end.end()].strip('"'), line[end.end() :].split()
        if not words:  # the label comes first
            rows.append(Row(image.split(maxsplit=1), number))
        elif words[0].isdecimal() or words[-1].lower() in SPLIT_NAMES:
            rows.append(Row([image, *words], number))
        else:  # a name may hold spaces
            rows.append(Row([image, " ".join(words).strip('"')], number))
    return rows
