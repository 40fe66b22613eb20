"""A table of text cells, written as LaTeX or Markdown. Whatever a cell holds stays text."""

import re
import unicodedata
from dataclasses import dataclass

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
            return f"**{markdown_text(text)}**" if isinstance(text, Bold) else markdown_text(text)

        def line(cells: list[str]) -> str:
            if spare := len(self.columns) - len(cells):
                return f"| *{cell(cells[0])}* |" + " |" * spare
            return f"| {' | '.join(map(cell, cells))} |"

        rule = "|" + " --- |" * self.names + " ---: |" * (len(self.columns) - self.names)
        return "\n".join([line(self.columns), rule, *map(line, self.rows)])
