"""Teaches a running service a dated stream and handwritten digits through its API, and tells how it went."""

import html
import json
import os
import shlex
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

from gmat.errors import GmatError
from gmat_app.cli.activity import local_zone
from gmat_app.cli.output import counted, remark, say

if TYPE_CHECKING:
    from gmat.client import Client
    from gmat_app.settings import ServiceSettings

STREAM, MODEL = "pumps-demo", "digits-demo"


def run_demo(settings: "ServiceSettings", url: str, key: str) -> None:
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    from gmat.client import Client

    digits = load_digits()
    split = train_test_split(
        digits.images, digits.target, test_size=0.25, random_state=0, stratify=digits.target
    )
    try:
        with Client(url, key) as client:
            replay(client, datetime.now(ZoneInfo(local_zone())))
            say()
            _teach(client, *split)
        _invite(settings, url, key, split[1][0].astype(int).tolist())
    except (GmatError, OSError) as error:
        remark(f"The demo failed: {error}")


def replay(client: "Client", now: datetime) -> None:
    """Every event comes from the service: the demo sends nothing but readings."""
    from gmat_app.cli import demo_stream

    batches = demo_stream.batches(now)
    if any(model.name == STREAM for model in client.models()):
        if sum(batch.status == "learned" for batch in client.batches(STREAM)) >= len(batches):
            say(f"{STREAM} is here from an earlier run, with the dates that it had then.")
            say(f"For a stream that ends today, run `gmat delete {STREAM}` and restart.")
            return
        client.delete(STREAM)  # what an interrupted run left

    rows = counted(sum(map(len, batches)), "made-up reading")
    say(f"Sending the model {STREAM} {rows} of six pumps: the last {demo_stream.DAYS} days, with no labels.")
    client.create(STREAM, input=demo_stream.INPUT)
    for batch in batches:
        client.learn(STREAM, batch)
        client.events(STREAM)  # waits until the service has judged them
    for event in sorted(client.events(STREAM), key=lambda event: event.time):
        if event.type.startswith("kind"):
            say(f"  {event.time.astimezone(now.tzinfo):%a %d %b}: {event.summary}")
    for incident in client.incidents(STREAM, status="open"):
        say(f"  Now: {incident.entity} has an open incident, with {', '.join(incident.fields)} at fault.")


def _teach(client: "Client", images: Any, fresh: Any, labels: Any, truth: Any) -> None:
    def score(rows: Any, version: int | None) -> tuple[float, float]:
        """The shares of these held-out digits that are labelled right, and flagged as novel."""
        results = client.assign(MODEL, fresh[rows], version=version).results
        right = sum(result.label == str(digit) for result, digit in zip(results, truth[rows], strict=True))
        return right / len(results), sum(result.is_novel for result in results) / len(results)

    if any(model.name == MODEL for model in client.models()):
        if len(client.versions(MODEL)) >= 2:
            right, _ = score(truth >= 0, None)
            say(f"{MODEL} is here from an earlier run, and labels {right:.1%} of held-out digits right.")
            say(f"To see it learn again, run `gmat delete {MODEL}` and restart.")
            return
        client.delete(MODEL)  # what an interrupted run left

    say(f"Teaching the model {MODEL} the handwritten digits 0-4.")
    first = client.learn(MODEL, images[labels < 5], labels[labels < 5])
    (right, false_alarms), (_, flagged) = score(truth < 5, first.version), score(truth >= 5, first.version)
    grown = counted(len(client.prototypes(MODEL, version=first.version)), "prototype")
    say(f"  It grew {grown} from {sum(labels < 5)} images, and labels {right:.1%} of held-out ones right.")
    say(f"  It flags as novel {flagged:.0%} of the digits 5-9, and {false_alarms:.0%} of those it knows.")

    say("Erasing those images, then teaching it 5-9 by update.")
    for batch in client.batches(MODEL):
        client.erase(MODEL, batch.id)
    second = client.learn(MODEL, images[labels >= 5], labels[labels >= 5])
    if not second.activated or second.report is None:
        raise GmatError(f"the update was not activated. `gmat versions {MODEL}` says why.")
    (kept, _), (_, flagged) = score(truth < 5, second.version), score(truth >= 5, second.version)
    right, _ = score(truth >= 0, second.version)
    added = counted(len(second.report.added), "prototype")
    say(f"  It added {added}, and now flags {flagged:.0%} of the digits 5-9.")
    say(f"  It labels {right:.1%} of all held-out digits right, and still {kept:.1%} of 0-4.")


def _invite(settings: "ServiceSettings", url: str, key: str, image: list[list[int]]) -> None:
    link = f"{url}/#key={quote(key, safe='')}"  # a browser never sends a fragment, so no server logs it
    say()
    say(f"Open the console, signed in, and start with {STREAM}:")
    say(f"  {link if sys.stdout.isatty() else _redirect_page(settings.make_data_dir(), link).as_uri()}")

    secret = (
        "$GMAT_ADMIN_KEY"
        if settings.admin_key
        else f"$(cat {shlex.quote(str(settings.admin_key_file.resolve()))})"
    )
    body = json.dumps({"samples": [image]}, separators=(",", ":"))
    say()
    say(f"The service is at {url} until you press Ctrl-C. Score a digit from another terminal:")
    say(
        f'  curl -sS {shlex.quote(f"{url}/v1/models/{MODEL}/assign")} -H "Authorization: Bearer {secret}"'
        f" -H 'Content-Type: application/json' -d '{body}'"
    )


def _redirect_page(folder: Path, link: str) -> Path:
    """Output that is not a terminal is probably a log. It gets this private page in place of the key."""
    page = folder.resolve() / "console.html"
    page.unlink(missing_ok=True)
    with open(os.open(page, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(link)}">\n')
    return page
