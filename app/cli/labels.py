"""The commands that list, correct and confirm labels, and say which ones an action would take."""

import getpass
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gmat_app.cli.options import FormatOption, ModelName, remote
from gmat_app.cli.output import counted, remark, say, show

if TYPE_CHECKING:
    from gmat.client import Client
    from gmat.client.replies import Losses

commands = typer.Typer()

Labeller = Annotated[str | None, typer.Option(help="Who you are to the others. Default: your user name.")]


def user_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return None


def print_losses(losses: "Losses") -> None:
    if losses.summary:
        remark(losses.summary)
    for each in losses.labels:
        target = f"prototype {each['prototype']}" if each["sample_id"] is None else repr(each["sample_id"])
        remark(f"  The label of {target}: {'withdrawn' if each['label'] is None else repr(each['label'])}")


@commands.command()
@remote
def labels(client: "Client", model: ModelName, form: FormatOption = None) -> None:
    """List the learned and the pending labels."""
    show([each.model_dump() for each in client.labels(model)], ["label", "learned", "pending"], form)


@commands.command()
@remote
def doubts(
    client: "Client",
    model: ModelName,
    stored: Annotated[bool, typer.Option("--stored", help="What is left of the last search.")] = False,
    form: FormatOption = None,
) -> None:
    """List labels that other samples contradict."""
    found = client.open_doubts(model) if stored else client.doubts(model)
    show([doubt.model_dump() for doubt in found], ["sample_id", "label", "suggested", "confidence"], form)


@commands.command()
@remote
def relabel(
    client: "Client",
    model: ModelName,
    target: Annotated[str, typer.Argument(metavar="ID", help="A stored sample's id.")],
    label: Annotated[str, typer.Argument(metavar="LABEL", help='Its label, or "" for none.')],
    whole: Annotated[bool, typer.Option("--prototype", help="The id is a prototype's.")] = False,
    labeller: Labeller = None,
) -> None:
    """Change or withdraw one label."""
    if whole and not target.isdecimal():
        raise typer.BadParameter("a prototype's id is a number.", param_hint="ID")
    samples, prototypes = ({}, {int(target): label}) if whole else ({target: label}, {})
    client.label(model, samples, prototypes=prototypes, labeller=labeller or user_name())
    say(f"Stored. `gmat update {model}` learns it.")


@commands.command()
@remote
def keep(
    client: "Client",
    model: ModelName,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Stored samples' ids.")],
    labeller: Labeller = None,
) -> None:
    """Confirm doubted labels."""
    client.label(model, keep=ids, labeller=labeller or user_name())
    say(f"Kept {counted(len(ids), 'label')}.")


@commands.command()
@remote
def losses(
    client: "Client",
    model: ModelName,
    action: Annotated[Literal["merge", "grow", "train", "erase"], typer.Argument(help="What you would do.")],
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Prototypes or batches.")] = None,
) -> None:
    """Say which names and labels an action would take."""
    batches, prototypes = (ids or [], []) if action == "erase" else ([], ids or [])
    if not all(map(str.isdecimal, prototypes)):
        raise typer.BadParameter("a prototype's id is a number.", param_hint="ID")
    found = client.losses(model, action, prototypes=map(int, prototypes), batches=batches)
    for each in found.names:
        say(f"The name of prototype {each['prototype']}, {each['name']!r}: {each['fate']}")
    print_losses(found)
    if not found.summary:
        say("Nothing would be lost.")
