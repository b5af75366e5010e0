"""A day's files through the commands, with nobody watching."""

import csv
import io
import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

from gmat.client import Client

ANSWERS = ["row", "prototype", "name", "weight", "label", "confidence", "novelty_score", "is_novel"]


def readings(rows=60, first=0):
    """Two kinds, by turns. `weight` is also the name of an answer."""
    rng, kind = np.random.default_rng(first), np.arange(rows) % 2
    return pd.DataFrame(
        {
            "serial": [f"{number:05}" for number in range(first, first + rows)],
            "pressure": (2 + 3 * kind + rng.normal(0, 0.1, rows)).round(2),
            "weight": (40 + 20 * kind + rng.normal(0, 1, rows)).round(1),
        }
    )


def saved(file, frame):
    Path(file).parent.mkdir(exist_ok=True)
    write = {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}
    write[Path(file).suffix](file, index=False)
    return file


def typical_but_for(*strange):
    frame = readings(4, 900).assign(pressure=[2.0, 5.0] * 2, weight=[40.0, 60.0] * 2)
    frame.loc[list(strange), "pressure"] = 9.5
    return frame


@pytest.fixture(scope="module")
def plant(service):
    with Client(service.url, service.key) as client:
        client.learn(name := f"m{uuid4().hex}", readings(200), id_column="serial")
    return name


def test_a_folder_of_tables_and_standard_input_are_learned_in_one_job(gmat, name):
    for day, file in enumerate(["in/1.csv", "in/2.xlsx", "in/3.parquet"]):
        saved(file, readings(first=100 * day))
    saved("in/4.csv", readings(0))
    for litter in ("README.txt", "~$2.xlsx", ".hidden.csv"):
        Path("in", litter).write_text("not, a, table")
    piped = readings(first=500).to_csv(index=False)
    learned = gmat("learn", name, "in", "-", "--id-column", "serial", typed=piped)
    assert "Stored 240 samples" in learned.err and "left out of in: 'README.txt'." in learned.err
    assert "in/4.csv: The file has no rows" in learned.err and "from 240 rows" in learned.out
    batches = gmat("batches", name).rows
    assert [row["filename"] for row in batches] == ["1.csv", "2.xlsx", "3.parquet", "stdin"]
    assert datetime.now(UTC) - datetime.fromisoformat(batches[0]["created_at"]) < timedelta(minutes=10)


def test_a_bad_file_is_named_and_none_of_the_others_stays(gmat, name):
    gmat("upload", name, saved("first.csv", readings()))
    files = saved("a.csv", readings(first=100)), saved("b.csv", readings().drop(columns="weight"))
    assert "The file is b.csv" in gmat("upload", name, *files, status=1).err
    assert [row["status"] for row in gmat("batches", name).rows] == ["pending", "erased"]


def test_overlapping_exports_are_stored_once(gmat, name):
    options = "--id-column", "serial", "--skip-stored-ids"
    gmat("upload", name, saved("monday.csv", readings(60)), *options)
    saved("week.csv", readings(100))
    assert "skip_stored_ids" in gmat("upload", name, "week.csv", *options[:2], status=1).err
    for stored, skipped in ((40, 60), (0, 100)):
        err = gmat("upload", name, "week.csv", *options).err
        assert f"Stored {stored} samples" in err and f"Skipped {skipped} rows" in err
    assert [row["rows"] for row in gmat("batches", name).rows] == ["60", "40"]


def test_the_same_file_twice_draws_a_warning(gmat, name):
    first = gmat("upload", name, saved("monday.csv", readings()))
    assert "Warning" not in first.err + gmat("upload", name, saved("tuesday.csv", readings(first=60))).err
    (warning,) = gmat("upload", name, shutil.copy("monday.csv", "copy.csv")).err.split("Warning: ")[1:]
    assert first.out.strip() in warning


def test_bad_rows_of_a_first_file_are_set_aside_with_their_reasons(gmat, name):
    lines = readings().to_csv(index=False, sep=";", decimal=",").splitlines()
    lines[4], lines[11], lines[21], lines[31] = "00003;=ERR();40,5", "00010;2,1", ";2,1;40,0", lines[1]
    Path("day.csv").write_text("\n".join(lines))
    gmat("upload", name, "day.csv", "--id-column", "serial", status=1)
    err = gmat("upload", name, "day.csv", "--id-column", "serial", "--set-aside", "bad.csv").err
    assert "Stored 56 samples" in err and "Set 4 bad rows aside in bad.csv" in err
    assert [row["type"] for row in gmat("columns", name).rows] == ["number", "number"]

    with open("bad.csv", newline="") as file:
        bad = list(csv.DictReader(file))
    assert [(row["file"], row["row"]) for row in bad] == [("day.csv", row) for row in ("3", "10", "20", "30")]
    causes = ["expected a number", "Line 12 has 2 cells", "It is empty", "the same id"]
    assert all(cause in row["reason"] for cause, row in zip(causes, bad, strict=True))
    assert (bad[0]["pressure"], bad[0]["weight"], bad[1]["line"]) == ("'=ERR()", "40,5", '00010,"2,1"')


def test_scored_rows_keep_their_numbers_when_others_are_set_aside(gmat, plant):
    frame = typical_but_for(3).astype({"weight": object})
    frame.loc[1, "weight"] = "heavy"
    files = saved("a.csv", frame), saved("b.csv", typical_but_for(0))
    assert "Row 1, column 'weight'" in gmat("assign", plant, *files, "-o", "out.csv", status=1).err
    assert not Path("out.csv").exists()
    rows = gmat("assign", plant, *files, "--novel", "--keep", "serial", "--set-aside", "bad.json").rows
    assert [(row["file"], row["row"], row["serial"]) for row in rows] == [
        ("a.csv", "3", "00903"),
        ("b.csv", "0", "00900"),
    ]
    assert [row["serial"] for row in json.loads(Path("bad.json").read_text())] == ["00901"]
    gmat("assign", plant, "b.csv", "--set-aside", "bad.json")
    assert json.loads(Path("bad.json").read_text()) == []


def test_a_scored_file_has_the_version_and_each_alarms_reason(gmat, plant):
    Path("day.csv").write_text("Line 4 readings\n" + typical_but_for(2).to_csv(index=False))
    scored = gmat("assign", plant, "day.csv")
    assert list(scored.rows[0]) == [*ANSWERS, "version", "reason"]
    assert {row["version"] for row in scored.rows} == {"1"}
    assert [row["reason"].partition(",")[0] for row in scored.rows] == ["", "", "pressure is 9.5", ""]
    assert "Note: The lines above line 2 were taken for a title" in scored.err
    assert "reason" not in gmat("assign", plant, "day.csv", "--no-reasons").rows[0]


def test_the_users_columns_are_kept_in_each_format(gmat, plant):
    remarks = ["=HYPERLINK(A1)", "+49 170 123", "$1.200,50", "ünï"]
    typical_but_for(2).assign(remark=remarks).to_csv("day.csv", index=False, sep=";", decimal=",")
    for suffix in ("csv", "xlsx", "parquet"):
        gmat("assign", plant, "day.csv", "--keep-all", "-o", f"out.{suffix}")

    written = pd.read_csv("out.csv", dtype=str)
    assert list(written) == ["serial", "pressure", "input_weight", "remark", *ANSWERS, "version", "reason"]
    assert written.remark.tolist() == ["'=HYPERLINK(A1)", "'+49 170 123", *remarks[2:]]
    assert written.pressure[2] == "9,5"

    head, *cells = openpyxl.load_workbook("out.xlsx").active.values
    parquet = pd.read_parquet("out.parquet")
    for typed in (pd.DataFrame(cells, columns=head), parquet):
        assert list(typed) == list(written)
        assert (typed.remark.tolist(), typed.serial[0]) == (remarks, "00900")
        assert typed.pressure.tolist() == [2, 5, 9.5, 5]
        assert typed.is_novel.tolist() == [False, False, True, False]
    assert parquet.confidence.dtype == float  # though it has no value


def test_a_header_alone_scores_to_nothing_if_it_is_the_right_one(gmat, plant):
    options = "--id-column", "serial", "--keep", "pressure"
    header = gmat("assign", plant, saved("full.csv", readings(2)), *options).out.splitlines()[0]
    for suffix in ("csv", "xlsx", "parquet"):
        scored = gmat("assign", plant, saved(f"none.{suffix}", readings(0)), *options)
        assert scored.out.splitlines() == [header] and "0 of 0 samples" in scored.err
    assert gmat("explain", plant, "none.csv").rows == []
    assert "changed nothing" in gmat("learn", plant, "none.csv").out

    Path("failed.csv").write_text("Service unavailable\n")
    Path("zero.csv").touch()
    for command in ("assign", "learn"):
        assert "pressure" in gmat(command, plant, "failed.csv", status=1).err
        assert "empty" in gmat(command, plant, "zero.csv", status=1).err


def test_explain_keeps_ids_and_can_list_only_the_novel_rows(gmat, plant):
    saved("day.csv", typical_but_for(1))
    assert len(gmat("explain", plant, "day.csv").rows) == 4
    (row,) = gmat("explain", plant, "day.csv", "--id-column", "serial", "--novel").rows
    assert list(row) == ["row", "prototype", "weight", "distance", "deviating", "id", "version"]
    assert (row["row"], row["id"]) == ("1", "00901") and row["deviating"].startswith("pressure is 9.5")


@pytest.mark.parametrize("form", ["csv", "utf-16", "json", "jsonl", "one record", "parquet", "xlsx"])
def test_standard_input_is_told_by_its_start(gmat, plant, form):
    frame, workbook = typical_but_for(0), io.BytesIO()
    frame.to_excel(workbook, index=False)
    piped = {
        "csv": frame.to_csv(index=False),
        "utf-16": frame.to_csv(index=False, sep="\t").encode("utf-16"),
        "json": frame.to_json(orient="records", indent=2),
        "jsonl": frame.to_json(orient="records", lines=True),
        "one record": frame[:1].to_json(orient="records", lines=True),
        "parquet": frame.to_parquet(),
        "xlsx": workbook.getvalue(),
    }
    rows = gmat("assign", plant, "-", "--novel", "--keep", "serial", typed=piped[form]).rows
    assert [row["serial"] for row in rows] == ["00900"]


def test_piped_lines_are_texts_unless_the_first_names_the_models_column(gmat, name):
    gmat("upload", name, "-", "--text-column", "body", typed="n,body\n1,my card is lost\n")
    assert "Stored 1 sample " in gmat("upload", name, "-", typed="Body;n\nnew pin, please;2\n").err
    lines = gmat("upload", name, "-", typed="[urgent] hello, anyone\nnew pin\n").err
    assert "Stored 2 samples" in lines and "taken for one text" in lines
    assert "Stored 2 samples" in gmat("upload", name, "-", "--stdin-format", "txt", typed="body\nparts\n").err


def test_piped_json_is_not_taken_for_texts(gmat, name):
    records = '{"heat": 1.5}\n{"heat": 2.5}\n'
    for above in ("// exported today\n", "```json\n"):
        assert "Line 1 is not valid JSON" in gmat("preview", name, "-", typed=above + records, status=1).err
    assert "2 samples of the kind table" in gmat("preview", name, "-", typed=records.replace("\n", "\r")).err


def test_dates_and_ids_that_a_spreadsheet_made_numbers_of_draw_a_note(gmat, name):
    def notes(rows):
        return gmat("preview", name, "-", "--id-column", "id", typed=f"id,date,heat\n{rows}").err

    noted, clean = notes("7.0,45725.69,1.5\n9.0,45726.1,2\n"), notes("7,2025-03-09,1.5\n9,2025-03-10,2\n")
    assert all(words in noted and words not in clean for words in ("fall in 1970", "ids end in .0"))


def test_photos_are_scored_under_their_file_names_and_damaged_ones_set_aside(gmat, name):
    rng = np.random.default_rng(0)
    for label, shade in {"dark": 30, "light": 200}.items():
        Path("photos", label).mkdir(parents=True)
        for number in range(6):
            pixels = (shade + rng.integers(0, 40, (8, 8))).astype(np.uint8)
            Image.fromarray(pixels).save(f"photos/{label}/{number}.png")
    Path("photos/index.csv").write_text("a,b\n1,2\n")
    Path("photos/dark/1.png").write_text("not an image")
    Path("photos/light/2.png").write_bytes(Path("photos/light/2.png").read_bytes()[:60])
    assert "dark/1.png" in gmat("learn", name, "photos", status=1).err
    assert "Stored 10 samples" in gmat("learn", name, "photos", "--set-aside", "bad.csv").err
    assert pd.read_csv("bad.csv").file.tolist() == ["dark/1.png", "light/2.png"]

    assert "light/2.png" in gmat("assign", name, *sorted(Path("photos/light").iterdir()), status=1).err
    np.save("large.npy", np.zeros((1, 16, 16), np.uint8))
    assert "were resized" in gmat("assign", name, "large.npy").err
    rows = gmat("assign", name, "photos", "--set-aside", "bad.csv").rows
    assert len(rows) == 10 and [row["label"] for row in rows] == [
        Path(row["file"]).parent.name for row in rows
    ]
    for loose in (["photos/light/0.png"], ["photos/light/0.png", "photos/dark/0.png"]):
        assert [row["file"] for row in gmat("assign", name, *loose).rows] == loose


def test_a_mistyped_column_to_ignore_is_refused_but_an_absent_one_is_not(gmat, name):
    saved("day.csv", readings())
    assert "no column 'wieght'" in gmat("upload", name, "day.csv", "--ignore-column", "wieght", status=1).err
    assert name not in gmat("models").out
    gmat("upload", name, "day.csv", "--ignore-column", "Weight")
    gmat("upload", name, saved("next.csv", readings().drop(columns="weight")), "--ignore-column", "Weight")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("day.csv --keep serail", 1, "no column 'serail'"),
        ("none.csv --id-column serail", 1, "no column 'serail'"),
        ("day.csv --label-column kind --set-aside bad.csv", 1, "no column 'kind'"),
        ("words.csv --set-aside bad.csv", 1, "every row"),
        ("day.csv --set-aside day.csv", 2, "being scored"),
        ("day.csv --set-aside out.csv -o out.csv", 2, "bad rows"),
        (". -o out.csv", 2, "next run"),
        ("day.csv -o nowhere/out.csv", 2, "can't be written"),
        ("- -", 2, "only once"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(gmat, plant, arguments, status, cause):
    files = {"day.csv": readings(), "none.csv": readings(0), "words.csv": readings().assign(weight="heavy")}
    for file, frame in files.items():
        saved(file, frame)
    assert cause in gmat("assign", plant, *arguments.split(), status=status).err
    assert {path.name for path in Path().iterdir()} == files.keys()
