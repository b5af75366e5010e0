"""The commands that ask a model about samples."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gmat_app.cli.files import Data, reads_files
from gmat_app.cli.options import FormatOption, ModelName, VersionOption, remote
from gmat_app.cli.output import counted, remark
from gmat_app.cli.overlays import Overlays
from gmat_app.cli.scored import ScoredTable
from gmat_app.cli.sheets import Sheet

if TYPE_CHECKING:
    from gmat.client import Client, Part, Past
    from gmat.client.replies import Explained

commands = typer.Typer()

Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", dir_okay=False, help="Write this file: CSV, or JSON, xlsx or Parquet by its name."
    ),
]
Novel = Annotated[bool, typer.Option("--novel", help="List only the samples flagged as novel.")]
Rate = Annotated[float | None, typer.Option("--false-alarm-rate", help="By default the model's setting.")]
Keep = Annotated[
    list[str] | None,
    typer.Option("--keep", metavar="COLUMN", help="Put this column of the file first. Repeat it for more."),
]
KeepAll = Annotated[bool, typer.Option("--keep-all", help="Put all of the file's columns first.")]
HeatMaps = Annotated[
    Path | None,
    typer.Option(
        file_okay=False, metavar="FOLDER", help="Write explained photos here, under their heat maps."
    ),
]

# Programs read these by position, so a new one goes last.
_ASSIGNED: dict[str, type] = {
    "row": int,
    "id": str,
    "prototype": int,
    "name": str,
    "weight": float,
    "label": str,
    "confidence": float,
    "novelty_score": float,
    "is_novel": bool,
    "given_label": str,
    "text": str,
    "version": int,
    "file": str,
    "reason": str,
    "marks": str,
    "heat_map": str,
}
_EXPLAINED: dict[str, type] = {
    "row": int,
    "prototype": int,
    "weight": float,
    "distance": float,
    "deviating": str,
    "id": str,
    "version": int,
    "file": str,
    "marks": str,
    "heat_map": str,
}


@commands.command()
@remote
@reads_files
def assign(
    client: "Client",
    model: ModelName,
    data: Data,
    novel: Novel = False,
    false_alarm_rate: Rate = None,
    reasons: Annotated[
        bool, typer.Option(help="Explain each alarm, which is slow for text and photos.")
    ] = True,
    record: Annotated[
        bool, typer.Option("--record", help="Count these samples in the model's activity, once per id.")
    ] = False,
    heat_maps: HeatMaps = None,
    keep: Keep = None,
    keep_all: KeepAll = False,
    version: VersionOption = None,
    form: FormatOption = None,
    output: Output = None,
) -> None:
    """Score files: prototype, label and novelty.

    With --label-column, it also says how many of the labels it got right.
    """
    from gmat.records import Mark, brief_marks, text_notes

    if heat_maps and not reasons:
        raise typer.BadParameter("it needs --reasons.", param_hint="--heat-maps")
    columns = _without(_ASSIGNED, reason=not reasons, heat_map=not heat_maps)
    overlays = heat_maps and Overlays(heat_maps, data)
    flagged = labelled = right = 0
    marked: list[Mark] = []
    with Sheet(output, form, "--output") as sheet:
        data.check_output(output)
        table = ScoredTable(sheet, data, columns, None if keep_all else keep or ())
        for part in table.parts(client, model, version):
            if overlays:
                overlays.prepare(part)
            samples = part.rows.samples
            terms: Any = {
                "version": part.version,
                "false_alarm_rate": false_alarm_rate,
                "earlier": table.past,
            }
            scored = client.assign(model, samples, record=record, **terms)
            results = scored.results
            marks = [mark for result in results for mark in result.marks]
            if counts := text_notes(marks, len(results)):  # they are told once, for all the parts
                marked += marks
            table.note(note for note in scored.notes if note not in (*samples.notes, *counts))
            alarms = [place for place, result in enumerate(results) if result.is_novel]
            answers = {
                place: results[place].model_dump() | {"marks": brief_marks(results[place].marks)}
                for place in (alarms if novel else range(len(results)))
            }
            if reasons:
                why = _explained(client, model, part, alarms, table.past)
                for place, answer in answers.items():
                    answer["reason"] = _reason(why[place]) if place in why else None
                    if overlays:
                        answer["heat_map"] = overlays.write(part, place, why[place]) if place in why else None
            table.add(part, answers)
            flagged += len(alarms)
            for result, given in zip(results, samples.labels or (), strict=False):
                labelled, right = (
                    labelled + (given is not None),
                    right + (given is not None and given == result.label),
                )
        table.note(text_notes(marked, table.count))
        table.write()
    summary = f"Version {table.version} flags {flagged:,} of {counted(table.count, 'sample')} as novel."
    if labelled and data.options["label_column"]:
        summary += f" Accuracy: {right / labelled:.1%} of {counted(labelled, 'label')}."
    remark(summary)


@commands.command()
@remote
@reads_files
def explain(
    client: "Client",
    model: ModelName,
    data: Data,
    novel: Novel = False,
    false_alarm_rate: Rate = None,
    heat_maps: HeatMaps = None,
    keep: Keep = None,
    keep_all: KeepAll = False,
    version: VersionOption = None,
    form: FormatOption = None,
    output: Output = None,
) -> None:
    """Say what is strange about each sample, and for a photo where."""
    from gmat.records import Mark, text_notes

    if false_alarm_rate is not None and not novel:
        raise typer.BadParameter("it needs --novel.", param_hint="--false-alarm-rate")
    columns, overlays = _without(_EXPLAINED, heat_map=not heat_maps), heat_maps and Overlays(heat_maps, data)
    marked: list[Mark] = []
    with Sheet(output, form, "--output") as sheet:
        data.check_output(output)
        table = ScoredTable(sheet, data, columns, None if keep_all else keep or ())
        for part in table.parts(client, model, version):
            if overlays:
                overlays.prepare(part)
            places = list(range(len(part.rows)))
            if novel:
                terms: Any = {"version": part.version, "false_alarm_rate": false_alarm_rate, "capture": False}
                results = client.assign(model, part.rows.samples, earlier=table.past, **terms).results
                places = [place for place in places if results[place].is_novel]
            found = _explained(client, model, part, places, table.past)
            marked += (mark for each in found.values() for mark in each.marks if mark.name is None)
            answers = {place: each.model_dump() | each.brief() for place, each in found.items()}
            if overlays:
                for place, answer in answers.items():
                    answer["heat_map"] = overlays.write(part, place, found[place])
            table.add(part, answers)
        table.note(text_notes(marked, table.count))
        table.write()


def _without(columns: dict[str, type], **unwanted: bool) -> dict[str, type]:
    return {name: kind for name, kind in columns.items() if not unwanted.get(name)}


def _explained(
    client: "Client", model: str, part: "Part", places: list[int], past: "Past"
) -> dict[int, "Explained"]:
    if not places:
        return {}
    reply = client.explain(model, part.rows.samples.take(places), version=part.version, top=3, earlier=past)
    return dict(zip(places, reply.results, strict=True))


def _reason(explained: "Explained") -> str:
    if stated := explained.brief()["deviating"]:
        return str(stated)
    if heat := explained.features.heat_map:  # at a looser rate than the model's own
        return f"only a little unusual, most of all at x={heat.peak.x}, y={heat.peak.y}"
    return "unlike every prototype, though no one feature stands out"
