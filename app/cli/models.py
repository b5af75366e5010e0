"""The commands that look after models, their prototypes and their batches."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from gmat_app.cli.columns import print_columns
from gmat_app.cli.labels import print_losses
from gmat_app.cli.options import FormatOption, ModelName, VersionOption, Yes, confirm, parse_settings, remote
from gmat_app.cli.output import counted, remark, say, show
from gmat_app.cli.reports import print_prototypes

if TYPE_CHECKING:
    from gmat.client import Client

commands = typer.Typer()

_BATCHES_PER_DRY_RUN = 500  # so that the address stays short

PrototypeId = Annotated[int, typer.Argument(metavar="ID", help="The prototype's id.")]


@commands.command()
@remote
def models(client: "Client", form: FormatOption = None) -> None:
    """List the models."""
    rows = [model.model_dump() | {"kind": (model.input or {}).get("kind")} for model in client.models()]
    show(rows, ["name", "kind", "active_version", "prototypes", "stored_rows", "pending_rows"], form)


@commands.command()
@remote
def settings(
    client: "Client",
    model: ModelName,
    changes: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="What to change.")
    ] = None,
    form: FormatOption = None,
) -> None:
    """Show or change a model's settings."""
    shown = client.configure(model, settings=parse_settings(changes)) if changes else client.model(model)
    show(
        [{"setting": name, "value": value} for name, value in shown.settings.items()],
        ["setting", "value"],
        form,
    )


@commands.command()
@remote
def columns(client: "Client", model: ModelName, form: FormatOption = None) -> None:
    """Show how a table's columns were read."""
    print_columns(client.model(model).columns or [], form)


@commands.command()
@remote
def delete(client: "Client", model: ModelName, yes: Yes = False) -> None:
    """Erase a model and all that it holds."""
    stored = counted(client.model(model).stored_rows, "stored sample")
    confirm(f"Erase {model}, with its versions and {stored}?", yes)
    client.delete(model)
    say(f"Erased {model}.")


@commands.command()
@remote
def prototypes(
    client: "Client", model: ModelName, version: VersionOption = None, form: FormatOption = None
) -> None:
    """List a model's prototypes."""
    print_prototypes(client, model, version, form)


@commands.command()
@remote
def rename(
    client: "Client",
    model: ModelName,
    prototype: PrototypeId,
    name: Annotated[str, typer.Argument(metavar="NAME", help='Its name, or "" for none.')],
) -> None:
    """Name a prototype."""
    renamed = client.rename(model, prototype, name or None)
    say(f"Prototype {prototype} is now {name or 'unnamed'}.")
    if heirs := renamed.replaced_by:
        remark(f"It is retired, so answers won't show this. It was replaced by {', '.join(map(str, heirs))}.")


@commands.command()
@remote
def batches(client: "Client", model: ModelName, form: FormatOption = None) -> None:
    """List a model's batches."""
    rows = [batch.model_dump() for batch in client.batches(model)]
    if form != "json":
        rows = [row | {"created_at": datetime.fromisoformat(row["created_at"])} for row in rows]
    show(rows, ["id", "rows", "labelled", "status", "created_at", "filename"], form)


@commands.command()
@remote
def exclude(
    client: "Client",
    model: ModelName,
    batch: Annotated[str, typer.Argument(metavar="BATCH", help="The batch's id.")],
    undo: Annotated[bool, typer.Option("--undo", help="Let it be learned again.")] = False,
) -> None:
    """Keep jobs from learning a batch."""
    say(f"Batch {batch} is {client.exclude(model, batch, not undo).status}.")


@commands.command()
@remote
def erase(
    client: "Client",
    model: ModelName,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[BATCH]...", help="By default every learned batch.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Erase samples, and keep what they taught."""
    ids = ids or [batch.id for batch in client.batches(model) if batch.status == "learned"]
    if not ids:
        say(f"{model} stores no learned batch.")
        return
    for start in range(0, len(ids), _BATCHES_PER_DRY_RUN):
        print_losses(client.losses(model, "erase", batches=ids[start : start + _BATCHES_PER_DRY_RUN]))
    confirm(f"Erase the samples of {counted(len(ids), 'batch')} for good?", yes)
    for batch in ids:
        unlearned = client.erase(model, batch)
        say(f"Erased batch {batch}." + f" Never learned: {counted(unlearned, 'row')}." * bool(unlearned))
