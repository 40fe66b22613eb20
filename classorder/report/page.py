"""HTML pages: one offline file with no script, whose figures can each be saved."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from ..version import __version__
from .figures import encoded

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


def render(template: str, **values: object) -> str:
    """Fill a template of templates/. It extends base.html, and parts.html has its macros."""
    environment = Environment(
        loader=PackageLoader("classorder.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(version=__version__, **values)
