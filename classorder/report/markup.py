"""Numbers, lists and tables as text, LaTeX or Markdown. Whatever a name holds stays text."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from ..results.intervals import Interval
from ..results.over_orders import Estimate, OverOrders
from ..results.result_set import ResultSet

NOTHING = "-"
MOST_NAMED = 4
LATEX_PACKAGES = "booktabs,graphicx"
MOST_ROWS = 30  # a float cannot break, and loses the rows that pass the end of its page
COLUMN_CHARACTERS = 55  # in a table that fits one column of two

# pdflatex stops at these, and people name settings with them.
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi mathit{o} pi rho "
    "varsigma sigma tau upsilon phi chi psi omega"
)
_MATH = {chr(code): name for code, name in enumerate(_GREEK.split(), 0x3B1)}
_MATH |= {letter: _MATH[letter.lower()].capitalize() for letter in "ΓΔΘΛΞΠΣΦΨΩ"}
_MATH |= {"±": "pm", "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty", "ℓ": "ell"}  # noqa: RUF001

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After \\, a bracket or a star would be read as an argument; "--" and "!`" are ligatures.
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {character: f"$\\{name}$" for character, name in _MATH.items()}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\N{MINUS SIGN}": "$-$",
    }
)


_NEED_T1 = "«»‹›„‚ÐðÞþĐđŊŋĄąĘęĮįŲų"  # noqa: RUF001
# pdflatex stops at a character that its fonts lack. This prints the character's number instead.
_CHARACTER = r"\classorderchar"
_DEFINITION = (
    rf"\providecommand{{{_CHARACTER}}}[2]{{\ifdefined\Umathcode#1\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname#1\else{[U+#2]}\fi\fi}"
)


def latex_text(text: str) -> str:
    printable = "".join(c if c.isprintable() else " " for c in unicodedata.normalize("NFC", text))
    escaped = re.sub(r"-(?=-)", "-{}", " ".join(printable.split()).translate(_LATEX))
    escaped = re.sub(r"(?<![^\s(])-(?=\d)", "$-$", escaped)
    return re.sub(r"[^\x00-\x7f]", lambda found: _character(found[0]), escaped)


def _character(character: str) -> str:
    if character in _NEED_T1:
        return rf"{{\ifdefined\Umathcode\else\fontencoding{{T1}}\selectfont\fi {character}}}"
    if ord(character) < 0x180 and unicodedata.normalize("NFD", character)[0].isascii():
        return character
    return rf"\protect{_CHARACTER}{{{character}}}{{{ord(character):04X}}}"


def latex_file(text: str) -> str:
    """The text, after the definition that it needs, if any."""
    return f"{_DEFINITION}%\n{text}" if _CHARACTER in text else text


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))


class Bold(str):
    """A cell in bold."""

    bold = True


class Starred(str):
    """A number with a star after it, which hangs outside its column."""

    starred = True


@dataclass(frozen=True)
class Table:
    title: str
    note: str  # how to read it
    columns: list[str]
    rows: list[list[str]]  # one with a single cell, of several columns, heads those below
    names: int = 1  # the leading columns that hold names; the rest hold numbers
    label: str = ""  # for \ref. Such a table is for a paper, and may take both its columns.

    def latex(self) -> str:
        """As many `table` environments as the rows need, none wider than the line."""
        most = MOST_ROWS * 3 // 2 if self.label else MOST_ROWS
        starts = range(0, len(self.rows), most)
        return latex_file("\n\n".join(self._float(k, self.rows[k : k + most]) for k in starts))

    def _float(self, start: int, rows: list[list[str]]) -> str:
        def cell(text: str) -> str:
            if isinstance(text, Starred):
                return latex_text(text) + r"\rlap{*}"
            bold = isinstance(text, Bold)
            return rf"\textbf{{\boldmath {latex_text(text)}}}" if bold else latex_text(text)

        def line(cells: list[str]) -> str:
            if len(cells) < len(self.columns):
                span = rf"\multicolumn{{{len(self.columns)}}}{{l}}"
                return rf"    \addlinespace {span}{{\emph{{{cell(cells[0])}}}}} \\"
            return "    " + " & ".join(map(cell, cells)) + r" \\"

        caption = f"{self.title}, continued." if start else f"{self.title}. {self.note}"
        alignment = "l" * self.names + "r" * (len(self.columns) - self.names)
        kind, place = ("table*", "tp") if self.label and self._is_wide() else ("table", "htp")
        return "\n".join(
            [
                rf"\begin{{{kind}}}[{place}]",
                r"  \centering\small",
                rf"  \caption{{{latex_text(caption)}}}",
                *([rf"  \label{{{self.label}}}"] if self.label and not start else []),
                r"  \smallskip",
                r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"  \begin{{tabular}}{{{alignment}}}",
                r"    \toprule",
                line(self.columns),
                r"    \midrule",
                *map(line, rows),
                r"    \bottomrule",
                r"  \end{tabular}}",
                rf"\end{{{kind}}}",
            ]
        )

    def _is_wide(self) -> bool:
        whole = [row for row in self.rows if len(row) == len(self.columns)]
        columns = zip(self.columns, *whole, strict=True)
        return sum(2 + max(map(len, cells)) for cells in columns) > COLUMN_CHARACTERS

    def markdown(self) -> str:
        def cell(text: str) -> str:
            if isinstance(text, Starred):
                return markdown_text(f"{text}*")
            return f"**{markdown_text(text)}**" if isinstance(text, Bold) else markdown_text(text)

        def line(cells: list[str]) -> str:
            if spare := len(self.columns) - len(cells):
                return f"| *{cell(cells[0])}* |" + " |" * spare
            return f"| {' | '.join(map(cell, cells))} |"

        rule = "|" + " --- |" * self.names + " ---: |" * (len(self.columns) - self.names)
        return "\n".join([line(self.columns), rule, *map(line, self.rows)])

    def text(self) -> str:
        """For a terminal: no number is ever cut or wrapped."""
        whole = [self.columns, *(row for row in self.rows if len(row) == len(self.columns))]
        widths = [max(map(len, cells)) for cells in zip(*whole, strict=True)]

        def cell(place: int, text: str) -> str:
            aligned = (text.ljust if place < self.names else text.rjust)(widths[place])
            return aligned + ("*" if isinstance(text, Starred) else " ")

        lines = ("  ".join(map(cell, range(len(row)), row)) for row in [self.columns, *self.rows])
        return "\n".join(line.rstrip() for line in lines)


def number(value: float | None, form: str = ".2f") -> str:
    return NOTHING if value is None or math.isnan(value) else format(value, form)


def ends(interval: tuple[float, float], sign: str = "+") -> tuple[str, str]:
    """With two decimals, or as many more as keep the ends apart, and each from zero."""
    low, high = interval
    marks = {low, high, 0}
    digits = next((k for k in range(2, 5) if len({round(x, k) for x in marks}) == len(marks)), 2)
    return f"{low:{sign}.{digits}f}", f"{high:{sign}.{digits}f}"


def percent(level: float) -> str:
    return f"{100 * level:.4g}%"


def in_cell(found: Interval | None, sign: str = "+") -> str:
    if found is None:
        return NOTHING
    text = f"{found.mean:{sign}z.2f}"
    if found.ends is None:
        return text + " (identical)" * (isinstance(found, Estimate) and found.identical)
    return f"{text} ({', '.join(ends(found.ends, sign))})"


def in_words(
    found: Interval, unit: str = "", sign: str = "+", level: float = 0.95, over: str = ""
) -> str:
    text = f"{found.mean:{sign}z.2f}{unit}"
    if found.ends is None:
        return text
    interval = f"{percent(level)} interval {over}".strip()
    return f"{text}, {interval} {' to '.join(ends(found.ends, sign))}"


def lowest_order(results: ResultSet, values: OverOrders) -> str:
    """Which order has the lowest value. Of orders that tie, none is named."""
    first, *tied = values.lowest_orders
    return f"{len(tied) + 1} orders alike" if tied else results.labels[first]


def listed(names: Sequence[str], comma: str = ", ", rest: str = "more in the table") -> str:
    if len(names) > MOST_NAMED + 1:
        names = [*names[:MOST_NAMED], f"{len(names) - MOST_NAMED} {rest}"]
    if len(names) == 1:
        return names[0]
    return comma.join(names[:-1]) + (" and " if comma == ", " else comma) + names[-1]


def every_run(results: ResultSet) -> str:
    """Those that a mean or a gain takes. The table may show others beside them."""
    return "every run" + " of the mean" * (results.pooled != list(results.families))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def setting(results: ResultSet) -> str:
    """Such as "on cifar100 in 10 phases (tasks) of 10 classes"."""
    protocol = f"under the protocol {results.protocol}" if results.protocol else ""
    if len(sizes := {order.sizes for order in results.orders.values()}) == 1:
        first, *rest = sizes.pop()
        if len(set(rest)) == 1:
            each = (
                f"{first} and then " * (first != rest[0]) + f"{rest[0]} class{'es' * (rest[0] > 1)}"
            )
            protocol = f"in {1 + len(rest)} phases (tasks) of {each}"
    return f"on {results.dataset} {protocol}".strip() if results.dataset else protocol


def mix(results: ResultSet) -> str:
    """The orders that the means are over, such as "6 class orders (3 even and 3 group)"."""
    runs = results.runs[results.runs["family"].isin(results.pooled)]
    counts = runs.groupby("family", sort=False)["order_id"].nunique()
    total = runs["order_id"].nunique()
    if results.kind:
        return counted(total, f"{results.kind} class order")
    if not 1 < len(counts) <= MOST_NAMED + 1 or counts.max() == 1:
        return counted(total, "class order")
    return f"{total} class orders ({listed([f'{n} {family}' for family, n in counts.items()])})"
