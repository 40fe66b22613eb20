"""Plain text: a list of classes, or of images with labels as FACIL and PODNet keep them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ...errors import InputError, some
from ...progress import log, warn_once
from ...tables import TableRow, parse_rows
from ..manifest import Manifest, builtin_manifest, parse_manifest
from ..names import unnumbered
from ..source import SPLIT_NAMES, SUFFIXES
from .data_table import CLASS_HEADINGS, heading_key
from .folders import subfolders

_SYNSET_ID = re.compile(r"(n\d{8})(?:[\s,;:]+(.*))?", re.IGNORECASE)
_SYNSET_NAME = re.compile(r"\S+\.n\.\d\d")
_QUOTED = re.compile(r"""[\[(]?(["']).*\1[,\])]*""")

_IMAGE_END = re.compile(
    rf"""({"|".join(map(re.escape, SUFFIXES))})"?(?= *[\t,;|]|$| )""", re.IGNORECASE
)


def read_class_list(path: Path, rows: Sequence[TableRow], root: Path | None) -> Manifest:
    """One class a row. A synset id may be followed by a title, as in ImageNet's own lists."""
    numbered = [(row.line, row[0]) for row in rows if not row[0].startswith("#")]
    lines = _without_title(path, numbered)
    # A folder of that very name shows that the number belongs to it.
    if (names := unnumbered(lines)) and not (root and _has_folder(root, lines[0])):
        warn_once(
            f"{path}: its lines are numbered, so the first class is {names[0]!r}. To keep the "
            "numbers in the names, write a JSON list."
        )
        lines = names
    ids = [match for line in lines if (match := _SYNSET_ID.fullmatch(line))]
    if len(ids) * 2 <= len(lines):
        quoted = sum(bool(_QUOTED.fullmatch(line)) for line in lines) * 2 > len(lines)
        if quoted or any("\t" in line for line in lines) or (len(lines) == 1 and "," in lines[0]):
            raise InputError(
                f"{path}: needs one class on each line, without quotes or other columns. Name a "
                "table .csv or .tsv, and a JSON list .json."
            )
        return with_synsets(parse_manifest({"name": path.stem, "classes": lines}, path))
    if others := [line for line in lines if not _SYNSET_ID.fullmatch(line)]:
        raise InputError(
            f"{path}: lists synset ids, but also {some(others)}. An id is an n and eight digits; "
            "start a title or a comment with #."
        )
    classes = [match[1].lower() for match in ids]
    titles = {match[1].lower(): match[2] for match in ids if match[2]}
    fields = {"name": path.stem, "classes": classes, "titles": titles}
    return with_synsets(parse_manifest(fields, path))


def with_synsets(manifest: Manifest) -> Manifest:
    """Classes named by synset are their own synsets. ImageNet's come with their hypernyms."""
    names = manifest.classes
    if manifest.synsets or manifest.hypernyms:
        return manifest
    if not all(re.fullmatch(r"n\d{8}", name) or _SYNSET_NAME.fullmatch(name) for name in names):
        return manifest
    imagenet = builtin_manifest("imagenet-1k")
    if not imagenet.synsets.keys() >= set(names):
        return manifest.model_copy(update={"synsets": {name: name for name in names}})
    known = {
        "titles": {name: imagenet.titles[name] for name in names} | manifest.titles,
        "synsets": {name: imagenet.synsets[name] for name in names},
        "hypernyms": imagenet.hypernyms,
    }
    return manifest.model_copy(update=known)


def image_list(path: Path, text: str) -> list[TableRow] | None:
    """The rows, if most of the first lines name an image."""
    top = [line for line in text.split("\n", 50)[:50] if line.strip(' \t,;|"')]
    if sum(bool(_IMAGE_END.search(line)) for line in top) * 2 <= len(top):
        return None
    if sum(bool(re.search(r"[\t,;|]", line)) for line in top) * 2 > len(top):
        return parse_rows(text, path)

    rows: list[TableRow] = []
    started = False
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        end = _IMAGE_END.search(line)
        if not line or line.startswith("# "):
            continue
        if end is None and not started:  # a title, or the header
            is_header = any(heading_key(word) in CLASS_HEADINGS for word in line.split())
            rows = [TableRow(line.split(), number)] if is_header else []
            continue
        started = True
        if end is None or len(line.split()) < 2:
            raise InputError(f"{path}, line {number}: needs an image file, a space and its label.")
        image, words = line[: end.end()].strip('"'), line[end.end() :].split()
        if not words:  # the label comes first
            rows.append(TableRow(image.split(maxsplit=1), number))
        elif words[0].isdecimal() or words[-1].lower() in SPLIT_NAMES:
            rows.append(TableRow([image, *words], number))
        else:  # a name may hold spaces
            rows.append(TableRow([image, " ".join(words).strip('"')], number))
    return rows


def _has_folder(root: Path, name: str) -> bool:
    return root.is_dir() and any(os.path.isdir(place / name) for place in (root, *subfolders(root)))  # noqa: PTH112 (a line may be too long for a name)


def _without_title(path: Path, lines: Sequence[tuple[int, str]]) -> list[str]:
    """Taking a title for a class, or a class for a title, would shift every label id."""
    texts = [text for _, text in lines]
    for place, text in enumerate(texts[:5]):
        if heading_key(text) in CLASS_HEADINGS or text.endswith(":"):
            log.info("%s: reading the classes below %r.", path, text)
            return texts[place + 1 :]
    gaps = [place for place in range(1, len(lines)) if lines[place][0] > lines[place - 1][0] + 1]
    if len(gaps) == 1 and gaps[0] <= 2 < len(lines) - gaps[0]:
        raise InputError(
            f"{path}: {texts[0]!r} stands apart from the other lines. If it is a title, start it "
            "with #; if it is a class, remove the empty line below."
        )
    return texts
