"""HTML pages: one offline file with no script, whose figures can each be saved."""

import base64
from collections.abc import Callable
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from ..version import __version__
from .figures import encoded

MEDIA = {"pdf": "application/pdf", "svg": "image/svg+xml", "png": "image/png"}


@dataclass(frozen=True)
class Picture:
    caption: str
    draw: Callable[[], Figure]  # later, since only the HTML report has figures

    def urls(self) -> dict[str, str]:
        """The figure as a data URL of each kind."""
        figure, urls = self.draw(), {}
        for kind, media in MEDIA.items():
            content = base64.b64encode(encoded(figure, kind)).decode()
            urls[kind] = f"data:{media};base64,{content}"
            figure.set_layout_engine(None)  # laying it out takes as long as drawing it
        return urls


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
