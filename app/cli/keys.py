"""The commands that hand out and revoke keys."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gmat_app.cli.options import FormatOption, remote
from gmat_app.cli.output import remark, say, show

if TYPE_CHECKING:
    from gmat.client import Client

commands = typer.Typer(help="List, create and revoke keys.")


@commands.command("list")
@remote
def list_(client: "Client", form: FormatOption = None) -> None:
    """List the keys, without their secrets."""
    show(
        [key.model_dump() for key in client.list_keys()],
        ["id", "scope", "models", "created_at", "name"],
        form,
    )


@commands.command()
@remote
def create(
    client: "Client",
    name: Annotated[str, typer.Argument(metavar="NAME", help="Who or what will use it.")],
    scope: Annotated[Literal["read", "write", "admin"], typer.Option(help="What it may do.")] = "read",
    models: Annotated[
        list[str] | None, typer.Option("--model", help="Limit it to this model. Repeat it for more.")
    ] = None,
) -> None:
    """Make a key, and print it this once."""
    key = client.create_key(name, scope, models=models)
    for note in key.notes:
        remark(note)
    limit = f", for {', '.join(key.models)}" if key.models else ""
    remark(f"Key {key.id} has the {scope} scope{limit}. It is not shown again:")
    say(key.key)


@commands.command()
@remote
def revoke(
    client: "Client", key_id: Annotated[str, typer.Argument(metavar="ID", help="The key's id.")]
) -> None:
    """Stop a key from working."""
    client.revoke_key(key_id)
    say(f"Revoked key {key_id}.")
