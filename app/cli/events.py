"""The command that lists and follows events."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from gmat_app.cli.activity import End, Start, Zone, local_zone
from gmat_app.cli.options import FormatOption, remote
from gmat_app.cli.output import Format, Row, in_words, say, show

if TYPE_CHECKING:
    from gmat.client import Client
    from gmat.client.replies import Event

commands = typer.Typer()

COLUMNS = ["id", "time", "model", "type", "summary"]

Types = Annotated[
    list[str] | None, typer.Option("--type", help="Only this type, such as kind_added. Repeat it for more.")
]


@commands.command()
@remote
def events(
    client: "Client",
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="Only this model's.")] = None,
    types: Types = None,
    prototype: Annotated[int | None, typer.Option(min=0, help="Only this prototype's.")] = None,
    start: Start = None,
    end: End = None,
    zone: Zone = None,
    after: Annotated[
        str | None, typer.Option(metavar="ID", help="All that came after this one, oldest first. 0 for all.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=0, help="The most to list; 20 without --after.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Then print each new one.")] = False,
    form: FormatOption = None,
) -> None:
    """List what has happened: new, surging and fading kinds, incidents, held versions and failed jobs."""
    if follow and (start or end):
        raise typer.BadParameter("use --after rather than --from or --to.", param_hint="--follow")
    limit = 20 if limit is None and not after else limit
    zone = zone or local_zone()
    found = client.events(
        model, types=types, prototype=prototype, start=start, end=end, zone=zone, after=after, limit=limit
    )
    if not follow:
        return show((event.model_dump() for event in found), COLUMNS, form)
    found.sort(key=lambda event: event.id)
    last = found[-1].id if found else after or (None if limit == 0 else "0")
    with suppress(KeyboardInterrupt):
        _stream(chain(found, client.follow_events(model, types=types, prototype=prototype, after=last)), form)


def _stream(endless: Iterable["Event"], form: Format | None) -> None:
    """A line for each as it comes. So JSON is JSON Lines, and a table's columns aren't aligned."""

    def rows() -> Iterator[Row]:
        for event in endless:
            yield event.model_dump()
            sys.stdout.flush()

    if form == "json":
        for event in endless:
            print(event.model_dump_json(ensure_ascii=True), flush=True)
    elif form == "table" or (form is None and sys.stdout.isatty()):
        for row in rows():
            say("  ".join(in_words(row[column]) for column in COLUMNS))
    else:
        show(rows(), COLUMNS, "csv")
