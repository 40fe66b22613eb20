"""A table of text cells, written as LaTeX or Markdown. Whatever a cell holds stays text."""

import re
from dataclasses import dataclass

LATEX_PACKAGES = "booktabs,graphicx"
MOST_ROWS = 30  # a float cannot break, and loses the rows that pass the end of its page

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


def latex_text(text: str) -> str:
    escaped = re.sub(r"-(?=-)", "-{}", " ".join(text.split()).translate(_LATEX))
    return re.sub(r"(?<![^\s(])-(?=\d)", "$-$", escaped)


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))


@dataclass(frozen=True)
class Table:
    title: str
    note: str  # how to read it
    columns: list[str]
    rows: list[list[str]]
    names: int = 1  # the leading columns that hold names; the rest hold numbers

    def latex(self) -> str:
        """As many `table` environments as the rows need, none wider than the line."""
        return "\n\n".join(
            self._float(
                f"{self.title}, continued." if start else f"{self.title}. {self.note}",
                self.rows[start : start + MOST_ROWS],
            )
            for start in range(0, len(self.rows), MOST_ROWS)
        )

    def _float(self, caption: str, rows: list[list[str]]) -> str:
        def line(cells: list[str]) -> str:
            return "    " + " & ".join(map(latex_text, cells)) + r" \\"

        alignment = "l" * self.names + "r" * (len(self.columns) - self.names)
        return "\n".join(
            [
                r"\begin{table}[htp]",
                r"  \centering\small",
                rf"  \caption{{{latex_text(caption)}}}",
                r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"  \begin{{tabular}}{{{alignment}}}",
                r"    \toprule",
                line(self.columns),
                r"    \midrule",
                *map(line, rows),
                r"    \bottomrule",
                r"  \end{tabular}}",
                r"\end{table}",
            ]
        )

    def markdown(self) -> str:
        def line(cells: list[str]) -> str:
            return f"| {' | '.join(map(markdown_text, cells))} |"

        rule = "|" + " --- |" * self.names + " ---: |" * (len(self.columns) - self.names)
        return "\n".join([line(self.columns), rule, *map(line, self.rows)])
