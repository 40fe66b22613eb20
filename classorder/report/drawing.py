"""What all figures share: style, marks and legends. They leave a notebook's pyplot state alone."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

Mark = dict[str, Any]  # how a line's points look

WIDTH = 9.5  # inches
COLUMN = 3.15  # the narrowest of the usual two-column styles
MOST_LEGEND_ENTRIES = 40
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a "$" in a name is a dollar sign
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "classorder",
    "pdf.fonttype": 42,  # conferences refuse Type 3 fonts
}
# A colour means the same in every figure of results. Black is a mean; hollow is a prediction.
FAMILIES = {
    "worst": ("#c0392b", "<"),
    "best": ("#1f6fb2", ">"),
    "random": ("#7f7f7f", "o"),
    "balanced": ("#7f7f7f", "h"),
    "hard-first": ("#c0392b", "v"),
    "clumped": ("#ee8a1a", "P"),
    "even": ("#2a9d4b", "s"),
    "group": ("#ee8a1a", "^"),
    "given": ("#8e5bb5", "D"),
}
SPARE_COLOURS = ("#17becf", "#8c564b", "#e377c2", "#bcbd22", "#00695c", "#f2c14e", "#4a148c")
MEAN: Mark = {"color": "black", "marker": "|", "ms": 6, "mew": 1.6, "lw": 1.2}
MEDIA = {"pdf": "application/pdf", "svg": "image/svg+xml", "png": "image/png"}


@dataclass
class Picture:
    caption: str
    draw: Callable[[], Figure]  # later, since only the HTML report has figures
    _files: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def _figure(self) -> Figure:
        return self.draw()

    def file(self, kind: str) -> bytes:
        if kind not in self._files:
            self._files[kind] = encoded(self._figure, kind)
            self._figure.set_layout_engine(None)  # laying it out takes as long as drawing it
        return self._files[kind]

    def urls(self) -> dict[str, str]:
        """The figure as a data URL of each kind."""
        return {
            kind: f"data:{media};base64,{base64.b64encode(self.file(kind)).decode()}"
            for kind, media in MEDIA.items()
        }


@rc_context(STYLE)
def encoded(figure: Figure, kind: str) -> bytes:
    """The figure as a png, svg or pdf file."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw an SVG
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
        figure.savefig(file, format=kind, dpi=200, metadata=undated.get(kind))
    return file.getvalue()


def marks(names: Iterable[str]) -> dict[str, Mark]:
    """A colour and a shape for each name, so that they can be told apart in grey."""
    spare = zip(cycle(SPARE_COLOURS), cycle("X*dp8"))
    found = {name: FAMILIES.get(name) or next(spare) for name in dict.fromkeys(names)}
    return {
        name: {"color": colour, "marker": shape, "ms": 4.5, "mec": "white", "mew": 0.3}
        for name, (colour, shape) in found.items()
    }


def whole_ticks(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def new_figure(height: float, width: float = WIDTH) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def legend(figure: Figure, looks: Mapping[str, Mark], size: float = 9) -> None:
    if not 0 < len(looks) <= MOST_LEGEND_ENTRIES:
        return
    # The space keeps matplotlib from hiding a label that starts with "_".
    labels = [f" {short(name, 40)}" for name in looks]
    inches = [0.3 + 0.0075 * size * len(label) for label in labels]

    def fits(columns: int) -> bool:
        widths = (max(part) for part in np.array_split(inches, columns))
        return bool(sum(widths) <= figure.get_figwidth())

    figure.legend(
        handles=[Line2D([], [], label=a, **b) for a, b in zip(labels, looks.values(), strict=True)],
        loc="outside upper center",
        ncols=max(filter(fits, range(1, len(labels) + 1)), default=1),
        fontsize=size,
        handlelength=1.2,
        handletextpad=0.1,
        columnspacing=1,
        borderpad=0,
    )


def short(name: str, length: int = 32) -> str:
    """One line that fits, without the control characters that SVG forbids."""
    text = "".join(character if character.isprintable() else " " for character in name)
    return text if len(text) <= length else text[: length - 1] + "…"
