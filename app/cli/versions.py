"""The commands that list, activate and move versions."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gmat.errors import InputError
from gmat_app.cli.activity import Zone, local_zone
from gmat_app.cli.options import FormatOption, ModelName, VersionOption, Yes, confirm, remote
from gmat_app.cli.output import remark, say, show
from gmat_app.cli.overview import overview_page
from gmat_app.cli.reports import print_additions, print_report

if TYPE_CHECKING:
    from gmat.client import Client
    from gmat.client.replies import Activated

commands = typer.Typer()

Number = Annotated[int, typer.Argument(metavar="VERSION", min=1, help="A version's number.")]
OptionalNumber = Annotated[int | None, typer.Argument(metavar="[VERSION]", min=1, help="A version's number.")]


@commands.command()
@remote
def versions(client: "Client", model: ModelName, form: FormatOption = None) -> None:
    """List a model's versions."""
    rows = [version.model_dump(exclude={"report"}) for version in client.versions(model)]
    show(rows, ["number", "status", "kind", "parent", "prototypes", "created_at", "held_reason"], form)


@commands.command()
@remote
def report(
    client: "Client",
    model: ModelName,
    number: OptionalNumber = None,
    html: Annotated[
        Path | None,
        typer.Option("--html", "-o", metavar="FILE", dir_okay=False, help="Write the Overview to this file."),
    ] = None,
    samples: Annotated[bool, typer.Option(help="In that file, if the key may see them.")] = True,
    zone: Zone = None,
) -> None:
    """Say what a version changed, or write the model's Overview as one HTML file."""
    if html:
        if number is not None:
            raise InputError("The Overview is of the active version. Leave out VERSION, or --html.")
        with_samples = samples and client.me().scope != "read"
        page = overview_page(client, model, zone=zone or local_zone(), with_samples=with_samples)
        html.write_bytes(page.encode())
        held = (
            "It holds some stored samples; --no-samples leaves them out"
            if with_samples
            else "It holds no samples"
        )
        say(f"Wrote {html}. {held}.")
        return
    if zone or not samples:
        raise InputError("--zone and --no-samples are for the Overview. Add --html FILE.")
    version = client.version(model, number)
    say(f"Version {version.number} of {model} ({version.kind}) is {version.status}.")
    if version.batches:
        say(f"Batches: {', '.join(version.batches)}.")
    if version.report:
        print_report(model, version.report)
        if version.status != "pruned":
            print_additions(client, model, version.number, version.report)
    if version.held_reason:
        say(f"Held because: {version.held_reason}")


@commands.command()
@remote
def activate(client: "Client", model: ModelName, number: Number) -> None:
    """Serve a version, even a held one."""
    _announce(client.activate(model, number))


@commands.command()
@remote
def rollback(client: "Client", model: ModelName, number: OptionalNumber = None) -> None:
    """Serve the previous version, or the one given."""
    _announce(client.rollback(model) if number is None else client.activate(model, number))


@commands.command()
@remote
def prune(client: "Client", model: ModelName, number: Number, yes: Yes = False) -> None:
    """Erase an old version, or turn a held one down."""
    version = client.version(model, number)
    confirm(f"Erase version {number} of {model}, which is {version.status}, for good?", yes)
    client.prune(model, number)
    say(f"Version {number} of {model} is pruned.")
    for batch in client.batches(model):
        if batch.status == "pending" and batch.id in version.batches:
            _offer_to_exclude(model, batch.id)


def _offer_to_exclude(model: str, batch: str) -> None:
    say(f"Batch {batch} is pending. To keep the next update from it: gmat exclude {model} {batch}")


def _announce(model: "Activated") -> None:
    say(f"Version {model.active_version} of {model.name} is active.")
    for batch in model.pending_batches:
        _offer_to_exclude(model.name, batch)
    for batch in model.erased_batches:
        say(f"Batch {batch} is erased, and this version never learned it.")


@commands.command()
@remote
def export(
    client: "Client",
    model: ModelName,
    file: Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False, help="The model file to write.")],
    version: VersionOption = None,
    memory: Annotated[bool, typer.Option("--memory", help="Put the remembered samples in the file.")] = False,
) -> None:
    """Save a version as one file."""
    client.export_version(model, file, version=version, memory=memory)
    say(f"Wrote {file}.")


@commands.command("import")
@remote
def import_(
    client: "Client",
    model: ModelName,
    file: Annotated[Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False, help="A model file.")],
    activate: Annotated[bool, typer.Option(help="Serve it at once.")] = True,
) -> None:
    """Add a model file as a new version."""
    version = client.import_version(model, file, activate=activate)
    for note in version.notes:
        remark(f"Note: {note}")
    say(f"Version {version.number} of {model} is {version.status}.")
