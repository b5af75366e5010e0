"""The commands that set up webhooks and look after their deliveries."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gmat.errors import GmatError
from gmat_app.cli.events import Types
from gmat_app.cli.options import FormatOption, Yes, confirm, remote
from gmat_app.cli.output import counted, remark, say, show

if TYPE_CHECKING:
    from gmat.client import Client

commands = typer.Typer(help="Send events to other services.")

WebhookId = Annotated[str, typer.Argument(metavar="ID", help="The webhook's id.")]


@commands.command("list")
@remote
def list_(client: "Client", form: FormatOption = None) -> None:
    """List the webhooks, without their secrets. No model, or no types, means all."""
    rows = [webhook.model_dump() for webhook in client.webhooks()]
    show(rows, ["id", "model", "types", "pending", "failed", "url"], form)


@commands.command()
@remote
def create(
    client: "Client",
    receiver: Annotated[str, typer.Argument(metavar="URL", help="Where to POST each event.")],
    types: Types = None,
    model: Annotated[str | None, typer.Option(help="Only this model's events.")] = None,
) -> None:
    """Make a webhook, and print the secret that signs its messages, this once."""
    webhook = client.create_webhook(receiver, types=types, model=model)
    remark(f"Try it with `gmat webhooks test {webhook.id}`. Its secret is not shown again:")
    say(webhook.secret)


@commands.command()
@remote
def test(client: "Client", webhook_id: WebhookId) -> None:
    """Send one test message. Fails unless the receiver accepts it."""
    attempt = client.test_webhook(webhook_id).log[-1]
    if attempt.error:
        raise GmatError(attempt.error)
    say(f"The receiver answered {attempt.status_code} in {attempt.seconds:.2f} s.")


@commands.command()
@remote
def deliveries(
    client: "Client",
    webhook_id: WebhookId,
    status: Annotated[Literal["pending", "delivered", "failed"] | None, typer.Option()] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to list.")] = 20,
    form: FormatOption = None,
) -> None:
    """List what was sent and what waits, newest first, each with its last attempt's error."""
    rows = [
        delivery.model_dump() | {"error": delivery.log[-1].error if delivery.log else None}
        for delivery in client.deliveries(webhook_id, status=status, limit=limit)
    ]
    show(rows, ["id", "event", "type", "status", "attempts", "next_attempt_at", "error"], form)


@commands.command()
@remote
def retry(
    client: "Client",
    webhook_id: WebhookId,
    delivery: Annotated[str | None, typer.Argument(metavar="[DELIVERY]", help="Only this one.")] = None,
) -> None:
    """Send the events that have failed or are waiting, at once."""
    if delivery is None:
        say(f"Queued {counted(client.retry_deliveries(webhook_id), 'event')}.")
    else:
        say(f"Queued delivery {client.retry_delivery(webhook_id, delivery).id}.")


@commands.command()
@remote
def delete(client: "Client", webhook_id: WebhookId, yes: Yes = False) -> None:
    """Remove a webhook and the log of its deliveries."""
    if pending := client.webhook(webhook_id).pending:
        confirm(f"It has {counted(pending, 'event')} still to deliver. Delete it?", yes)
    client.delete_webhook(webhook_id)
    say(f"Deleted webhook {webhook_id}.")
