"""The commands that show volumes over time, and the samples behind them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from gmat_app.cli.files import Data, reads_files
from gmat_app.cli.options import FormatOption, ModelName, remote
from gmat_app.cli.output import Row, counted, remark, show

if TYPE_CHECKING:
    from gmat.client import Client
    from gmat.client.activity import Placed

commands = typer.Typer()

Start = Annotated[str | None, typer.Option("--from", metavar="TIME", help="Such as 2026-03-01, in --zone.")]
End = Annotated[str | None, typer.Option("--to", metavar="TIME", help="The first moment that is left out.")]
Zone = Annotated[str | None, typer.Option(help="Such as Europe/Berlin. By default this machine's.")]
Top = Annotated[int, typer.Option(min=1, help="Neighbours for each sample.")]
Seconds = Annotated[
    float,
    typer.Option("--wait", min=0, metavar="SECONDS", help="For the service to place its stored samples."),
]

WAIT_SECONDS = 30
_MEMBER = ["id", "time", "prototype", "novelty_score", "is_novel", "label", "meta", "sample"]


@commands.command()
@remote
def activity(
    client: "Client",
    model: ModelName,
    step: Annotated[Literal["hour", "day", "week"], typer.Option(help="Weeks begin on Monday.")] = "day",
    start: Start = None,
    end: End = None,
    prototype: Annotated[int | None, typer.Option(metavar="ID", help="Only this prototype.")] = None,
    zone: Zone = None,
    wait: Seconds = WAIT_SECONDS,
    form: FormatOption = None,
) -> None:
    """Count each prototype's samples over time."""
    counts = client.activity(
        model, step=step, start=start, end=end, prototype=prototype, zone=zone or local_zone(), wait=wait
    )
    names = {node.id: node.name or node.suggested_name for node in client.tree(model)}
    # As text, since a table would show a time by this machine's clock.
    rows = (
        dict(each) | {"start": each.start.isoformat(), "name": names.get(each.prototype)} for each in counts
    )
    show(rows, ["start", "prototype", "count", "novel", "name"], form)
    _warn_if_behind(counts)


@commands.command()
@remote
def members(
    client: "Client",
    model: ModelName,
    prototype: Annotated[
        int | None, typer.Argument(metavar="[ID]", help="By default all prototypes.")
    ] = None,
    by: Annotated[
        Literal["time", "typical"], typer.Option(help="The newest, or the most typical, come first.")
    ] = "time",
    reverse: Annotated[bool, typer.Option("--reverse", help="The oldest, or the strangest, first.")] = False,
    start: Start = None,
    end: End = None,
    zone: Zone = None,
    novel: Annotated[
        bool | None, typer.Option("--novel/--familiar", help="Only those that were so when they came.")
    ] = None,
    search: Annotated[str | None, typer.Option(help="Text in a sample, its meta or its id.")] = None,
    entity: Annotated[str | None, typer.Option(help="In a series: only this one's rows.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="0 lists them all.")] = 100,
    wait: Seconds = WAIT_SECONDS,
    form: FormatOption = None,
) -> None:
    """List a prototype's stored samples."""
    found = client.members(
        model,
        prototype,
        by=by,
        order="desc" if (by == "time") != reverse else "asc",
        start=start,
        end=end,
        zone=zone or local_zone(),
        novel=novel,
        search=search,
        entity=entity,
        limit=limit or None,
        wait=wait,
    )
    show(map(dict, found), _MEMBER, form)
    if found.total is not None and found.total > len(found):
        remark(f"These are {len(found):,} of {counted(found.total, 'sample')}. For more, raise --limit.")
    _warn_if_behind(found)


@commands.command()
@remote
@reads_files
def similar(
    client: "Client",
    model: ModelName,
    data: Data,
    top: Top = 10,
    wait: Seconds = WAIT_SECONDS,
    form: FormatOption = None,
) -> None:
    """Find the stored samples nearest to those in files."""
    from gmat.client import parts_of

    def rows() -> Iterator[Row]:
        for part in parts_of(client, model, data.files, None, data.set_aside, **data.options):
            if len(part.rows):
                found = client.similar(model, part.rows.samples, top=top, wait=wait)
                _warn_if_behind(found)
                for result, file, row in zip(found, part.files, part.rows.numbers.tolist(), strict=True):
                    asker = {"file": file, "row": row, "similar_to": result.id}
                    yield from (asker | dict(neighbour) for neighbour in result.neighbours)

    show(rows(), ["file", "row", "similar_to", "distance", *_MEMBER], form)
    data.write_bad_rows()


@commands.command()
@remote
def neighbours(
    client: "Client",
    model: ModelName,
    sample_id: Annotated[str, typer.Argument(metavar="SAMPLE", help="A stored sample's id.")],
    top: Top = 10,
    wait: Seconds = WAIT_SECONDS,
    form: FormatOption = None,
) -> None:
    """Find the stored samples nearest to a stored one."""
    found = client.similar(model, sample_id=sample_id, top=top, wait=wait)
    show(map(dict, found[0].neighbours), ["distance", *_MEMBER], form)
    _warn_if_behind(found)


def local_zone() -> str:
    """This machine's IANA name, or UTC if it has none."""
    from tzlocal import get_localzone_name

    try:
        return get_localzone_name() or "UTC"
    except (LookupError, ValueError):
        return "UTC"


def _warn_if_behind(found: "Placed[Any]") -> None:
    if found.behind:
        why = found.stalled or "Try again, or raise --wait."
        remark(f"Warning: version {found.version} has not placed all stored samples yet. {why}")
