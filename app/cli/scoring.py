"""The commands that ask a model about samples."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gmat_app.cli.options import DataFile, FormatOption, ModelName, VersionOption, reads_file, remote
from gmat_app.cli.output import counted, remark, show

if TYPE_CHECKING:
    from gmat.client import Client

commands = typer.Typer()

Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", dir_okay=False, help="Write this file: CSV, or JSON by its name."),
]
_FINDINGS_SHOWN = 3


@commands.command()
@remote
@reads_file
def assign(
    client: "Client",
    model: ModelName,
    file: DataFile,
    novel: Annotated[bool, typer.Option("--novel", help="List only the samples flagged as novel.")] = False,
    false_alarm_rate: Annotated[float | None, typer.Option(help="By default the model's setting.")] = None,
    version: VersionOption = None,
    form: FormatOption = None,
    output: Output = None,
) -> None:
    """Score a file: prototype, label and novelty.

    With --label-column, it also says how many of the labels it got right.
    """
    _refuse_to_overwrite(file.path, output)
    reply = client.assign(
        model, file.path, version=version, false_alarm_rate=false_alarm_rate, **file.options
    )
    rows = [{"row": number, **result.model_dump()} for number, result in enumerate(reply.results)]
    flagged = [row for row in rows if row["is_novel"]]
    summary = f"Version {reply.version} flags {len(flagged):,} of {counted(len(rows), 'sample')} as novel."

    for name, values in _own_columns(client, model, file).items():
        for row, value in zip(rows, values, strict=True):
            row[name] = value
    if right := [row["label"] == row["given_label"] for row in rows if row.get("given_label") is not None]:
        summary += f" Accuracy: {sum(right) / len(right):.1%} of {counted(len(right), 'label')}."

    columns = [
        "row",
        *["id"] * (rows[0]["id"] is not None),
        "prototype",
        "name",
        "weight",
        "label",
        "confidence",
    ]
    columns += ["novelty_score", "is_novel", *(name for name in ("given_label", "text") if name in rows[0])]
    show(flagged if novel else rows, columns, form, output)
    remark(summary)


def _own_columns(client: "Client", model: str, file: DataFile) -> dict[str, list[Any]]:
    """The file's texts and labels, to stand beside the answers."""
    from gmat.inputs import ReadOptions, read_path

    spec = client.model(model).input_spec
    is_text = spec is not None and spec.kind == "text"
    columns: dict[str, list[Any]] = {}
    if is_text or file.options["label_column"]:
        # The file has been scored, so it is within every limit that applies to it.
        options = ReadOptions(**file.options, max_rows=sys.maxsize, max_bytes=sys.maxsize)
        for chunk in read_path(file.path, options, spec):
            if file.options["label_column"]:
                columns.setdefault("given_label", []).extend(chunk.labels or [None] * len(chunk))
            if is_text:
                columns.setdefault("text", []).extend(chunk.data)
    return columns


@commands.command()
@remote
@reads_file
def explain(
    client: "Client",
    model: ModelName,
    file: DataFile,
    version: VersionOption = None,
    form: FormatOption = None,
    output: Output = None,
) -> None:
    """Say what is strange about each sample."""
    _refuse_to_overwrite(file.path, output)
    rows = [
        {
            "row": number,
            **result.weights[0].model_dump(),
            "deviating": "; ".join(finding.text for finding in result.features.deviating[:_FINDINGS_SHOWN]),
            **result.model_dump(),
        }
        for number, result in enumerate(
            client.explain(model, file.path, version=version, top=3, **file.options).results
        )
    ]
    show(rows, ["row", "prototype", "weight", "distance", "deviating"], form, output)


def _refuse_to_overwrite(file: Path, output: Path | None) -> None:
    if output is not None and output.exists() and output.samefile(file):
        raise typer.BadParameter("that is the file being scored. Choose another.", param_hint="--output")
