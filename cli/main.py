"""The `classorder` command. Commands import the library when they run, to keep --help quick."""

from .cache import cache
from .distances import distances
from .experiments import EndsWithCommand, stress, study, work
from .export import export
from .features import features
from .listing import list_names
from .order import order
from .output import Version, new_app
from .plot import plot
from .predict import predict
from .report import report
from .score import score
from .search import search

app = new_app("Choose, stress and report class orders for class-incremental learning.")


@app.callback()
def _options(version: Version = False) -> None:
    pass


app.command(cls=EndsWithCommand)(study)
app.command(cls=EndsWithCommand)(stress)
app.command()(work)
app.command()(predict)
app.command()(features)
app.command()(distances)
app.command()(search)
app.command()(order)
app.command()(score)
app.command()(export)
app.command()(plot)
app.command()(report)
app.command()(cache)
app.command("list")(list_names)
