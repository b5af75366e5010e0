"""Labelling in the terminal."""

import base64
import io
import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gmat.errors import GmatError
from gmat_app.cli.labels import Labeller, user_name
from gmat_app.cli.options import ModelName, remote
from gmat_app.cli.output import counted, in_words, say
from gmat_app.cli.profiles import time_and_meta
from gmat_app.cli.reports import finish

if TYPE_CHECKING:
    from gmat.client import Client
    from gmat.records import Query

commands = typer.Typer()

_HELP = "Type a label (Tab completes), nothing to skip, /x if not relevant, /b to go back, or /q to stop."
_PICTURE_SIDE = 48
_SHADES = " .:-=+*#%@"
_VALUES_SHOWN = 12
_LABELS_SHOWN = 20


@commands.command()
@remote
def label(
    client: "Client",
    model: ModelName,
    budget: Annotated[int, typer.Option(min=1, help="How many samples to ask about.")] = 20,
    strategy: Annotated[str, typer.Option(help="How they are chosen.")] = "auto",
    update: Annotated[bool, typer.Option(help="Learn the answers at the end.")] = True,
    labeller: Labeller = None,
) -> None:
    """Label the samples most worth it.

    Each answer is stored as you give it. Those that you leave come first the next time.
    """
    from gmat.client import ApiError

    labeller = labeller or user_name()
    queries = client.open_queries(model, labeller=labeller)[:budget] if strategy == "auto" else []
    if len(queries) < budget:
        queries += client.query(model, budget - len(queries), strategy=strategy, labeller=labeller)
    if not queries:
        say(f"{model} stores no sample that needs a label.")
        return
    about = client.model(model)
    known = {each.label for each in client.labels(model)}
    _complete_from(known)
    say(_HELP)
    if 0 < len(known) <= _LABELS_SHOWN:
        say(f"Labels so far: {', '.join(sorted(known))}")

    answers: dict[int, str] = {}
    generated: dict[int, str] = {}  # the batch that holds a generated sample's label
    seen: dict[int, str | None] = {}  # the label that this person knows each sample to have
    position = 0
    while position < len(queries):
        say()
        say(f"[{position + 1}/{len(queries)}] {queries[position].reason}")
        if time := queries[position].time:
            say(f"  ({time_and_meta(time, queries[position].meta)})")
        _print_sample(queries[position].sample, about.input or {})
        answer = _ask()
        if answer == "/q":
            break
        if answer == "/b":
            position = max(0, position - 1)
        elif len(answer) == 2 and answer.startswith("/") and answer != "/x":
            say(_HELP)
        else:
            try:
                if position in generated:
                    client.erase(model, generated.pop(position))
                if batch := _record(client, model, queries[position], answer, seen.get(position), labeller):
                    generated[position] = batch
            except GmatError as error:
                if isinstance(error, ApiError) and error.status in (404, 410):  # erased meanwhile
                    position += 1
                elif error.code == "label_changed":  # now they know, and may answer again
                    seen[position] = client.sample(model, queries[position].sample_id or "").label
                elif not isinstance(error, ValueError):
                    raise
                say(str(error))
                continue
            answers[position] = answer
            if answer:
                seen[position] = None if answer == "/x" else answer
            known.update({answer} - {"", "/x"})
            position += 1

    given = [answer for answer in answers.values() if answer]
    say()
    say(f"Stored {counted(len(given), 'answer')}, and skipped {len(answers) - len(given)}.")
    if given and update:
        try:
            finish(client, client.update(model, wait=False))
        except ApiError as error:
            if error.status != 403:
                raise
            say("The next update learns them. Starting one takes an admin key.")


def _ask() -> str:
    try:
        return input("label> ").strip()
    except EOFError:
        return "/q"


def _record(
    client: "Client", model: str, query: "Query", answer: str, seen: str | None, labeller: str | None
) -> str | None:
    """Store an answer. A generated sample has no id to label, so it becomes a batch, whose id is returned."""
    if query.sample_id is None:
        return None if answer in ("", "/x") else client.upload(model, [query.sample], [answer])[0].id
    send = partial(client.label, model, labeller=labeller)
    if answer == "":
        send(skip=[query.sample_id])
    elif answer == "/x":
        send(irrelevant=[query.sample_id], expected={query.sample_id: seen})
    else:
        send({query.sample_id: answer}, expected={query.sample_id: seen})
    return None


def _complete_from(labels: set[str]) -> None:
    def complete(text: str, index: int) -> str | None:
        matches = sorted(label for label in labels if label.startswith(text) and label.isprintable())
        return matches[index] if index < len(matches) else None

    if sys.stdin.isatty():
        with suppress(ImportError):  # Windows has no readline
            import readline

            readline.set_completer(complete)
            readline.set_completer_delims("")
            readline.parse_and_bind(
                "bind ^I rl_complete" if "libedit" in str(readline.__doc__) else "tab: complete"
            )


def _print_sample(sample: Any, spec: dict[str, Any]) -> None:
    if isinstance(sample, dict):
        for name, value in sample.items():
            say(f"  {name}: {'-' if value is None else value}")
    elif spec.get("kind") == "image" and (isinstance(sample, str) or isinstance(sample[0], list)):
        _print_picture(sample, spec)
    elif isinstance(sample, list):
        say(
            f"  [{', '.join(map(in_words, sample[:_VALUES_SHOWN]))}{', ...' * (len(sample) > _VALUES_SHOWN)}]"
        )
    else:
        for line in str(sample).splitlines():
            say(f"  {line}")


def _print_picture(sample: Any, spec: dict[str, Any]) -> None:
    """Two pixels to a character in a colour terminal, and shades of type elsewhere."""
    import numpy as np
    from PIL import Image, ImageOps
    from rich.console import Console
    from rich.text import Text

    picture: Image.Image
    if isinstance(sample, str):
        picture = ImageOps.exif_transpose(Image.open(io.BytesIO(base64.b64decode(sample.partition(",")[2]))))
    else:
        levels = np.interp(sample, [spec.get("offset") or 0, spec.get("scale") or 255], [0, 255])
        picture = Image.fromarray(levels.astype(np.uint8))
    side = min(_PICTURE_SIDE, max(16, *picture.size))
    scale = side / max(picture.size)
    size = max(1, round(picture.width * scale)), 2 * max(1, round(picture.height * scale / 2))
    pixels = np.asarray(picture.convert("RGB").resize(size, Image.Resampling.BOX))

    console = Console()
    for upper, lower in zip(pixels[::2], pixels[1::2], strict=True):
        if console.color_system is None or console.no_color:
            grey = (upper.mean(axis=1) + lower.mean(axis=1)) / 512
            say("  " + "".join(_SHADES[int(level * len(_SHADES))] for level in grey))
        else:
            styles = (
                f"#{a.tobytes().hex()} on #{b.tobytes().hex()}" for a, b in zip(upper, lower, strict=True)
            )
            console.print(Text.assemble("  ", *(("▀", style) for style in styles)))
