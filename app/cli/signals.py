"""The commands that list emerging groups and incidents."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gmat_app.cli.options import FormatOption, ModelName, remote
from gmat_app.cli.output import remark, show

if TYPE_CHECKING:
    from gmat.client import Client

commands = typer.Typer()

_GROUP = ["id", "status", "samples", "first_seen", "last_seen", "nearest", "became", "suggested_name"]


@commands.command()
@remote
def emerging(
    client: "Client",
    model: ModelName,
    group: Annotated[
        int | None, typer.Argument(metavar="[ID]", min=0, help="List this group's samples.")
    ] = None,
    ended: Annotated[bool, typer.Option("--all", help="Also the groups that have ended.")] = False,
    form: FormatOption = None,
) -> None:
    """List groups of recent samples that are no prototype yet."""
    if group is not None:
        return show(map(dict, client.group_samples(model, group)), ["id", "time", "meta", "sample"], form)
    groups = client.emerging(model, ended=ended)
    rows = (
        each.model_dump() | {"example": each.examples[0].sample if each.examples else None} for each in groups
    )
    show(rows, [*_GROUP, "example"], form)


@commands.command()
@remote
def incidents(
    client: "Client",
    model: ModelName,
    status: Annotated[Literal["open", "closed"] | None, typer.Option(help="By default both.")] = None,
    entity: Annotated[str | None, typer.Option(help="Only this entity's.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="0 lists them all.")] = 100,
    form: FormatOption = None,
) -> None:
    """List a series' runs of novel rows, with the fields at fault."""
    found = client.incidents(model, status=status, entity=entity, limit=limit or None)
    show(map(dict, found), ["id", "entity", "status", "start", "end", "novel_rows", "fields"], form)
    if not found and not (client.model(model).input or {}).get("series"):
        remark(f"Only a series has incidents, and {model} is none. See `gmat learn --series`.")
