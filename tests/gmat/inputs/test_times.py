"""Samples' times and meta fields, from every format."""

import io
import json
from datetime import UTC, datetime

import httpx
import numpy as np
import pandas as pd
import pytest

from gmat.client.parts import encode
from gmat.errors import InputError, LimitError
from gmat.inputs import InputSpec, ReadOptions, Samples, as_samples, conform, infer_spec, read
from gmat.inputs.formats import XLSX
from gmat.inputs.sifting import Sieve

NAMED = {"time_column": "at", "meta_columns": ["customer"]}
FRAME = pd.DataFrame(
    {
        "at": pd.to_datetime(["2025-03-09 16:30", None, "2025-03-10 08:00"]),
        "customer": ["007", "1,5", None],
        "heat": [1.5, 2.5, 0.5],
    }
)
META = [{"customer": "007"}, {"customer": "1,5"}, {}]


def utc(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


TIMES = [utc(2025, 3, 9, 16, 30), np.nan, utc(2025, 3, 10, 8)]


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def load(body, media="text/csv", spec=None, **options):
    return Samples.concat(list(read(body, media, ReadOptions(**options), spec)))


def times_of(*written, **options):
    rows = [{"at": time, "heat": 1.0} for time in written]
    return as_samples(rows, options=ReadOptions(time_column="at", **options)).times.tolist()


def check(samples, times=TIMES, meta=META):
    np.testing.assert_array_equal(samples.times, times)
    assert samples.meta == meta


@pytest.mark.parametrize(
    ("media", "save"),
    [
        ("text/csv", lambda file: FRAME.to_csv(file, index=False)),
        ("application/json", lambda file: FRAME.to_json(file, orient="records", date_format="iso")),
        ("application/x-ndjson", lambda f: FRAME.to_json(f, orient="records", lines=True, date_format="iso")),
        ("application/parquet", lambda file: FRAME.set_index("at").to_parquet(file)),
        (XLSX, lambda file: FRAME.to_excel(file, index=False)),
        (
            "application/x-npz",
            lambda file: np.savez(file, x=FRAME[["heat"]], at=FRAME["at"], customer=["007", "1,5", ""]),
        ),
    ],
)
def test_every_format_has_them_and_the_model_remembers_where(media, save):
    first = load(saved(save), media, **NAMED)
    spec = InputSpec.model_validate_json(infer_spec(first).model_dump_json())
    assert [column.name for column in spec.used_columns] == ([] if "npz" in media else ["heat"])
    sent = encode(first)  # as the client sends what it has read itself
    assert infer_spec(load(sent.content, sent.content_type)) == spec
    for samples in (first, load(saved(save), media, spec), load(sent.content, sent.content_type, spec)):
        check(conform(samples, spec))
        check(Samples.from_bytes(conform(samples, spec).to_bytes()))


@pytest.mark.parametrize("kind", ["table", "vector", "text"])
def test_a_frame_that_was_read_without_the_model_is_sorted_out_later(kind):
    spec = infer_spec(as_samples(FRAME), InputSpec(kind=kind, **NAMED))
    samples = conform(as_samples(FRAME), spec)
    check(samples)
    assert samples.notes == ()
    assert samples.to_json(0) in ([1.5], "1.5", {"heat": 1.5, "at": "2025-03-09T16:30:00"})
    assert conform(as_samples(FRAME[["heat"]]), spec).time_of(0) is None  # a request need not bring them


def test_a_frames_index_may_be_named():
    check(as_samples(FRAME.set_index("at"), options=ReadOptions(**NAMED)))


def test_a_column_of_dates_that_is_left_out_draws_a_hint():
    assert "'at', give time_column" in as_samples(FRAME, options=ReadOptions(text_column="heat")).notes[-1]


def test_lists_beside_the_samples_survive_take_and_concat():
    body = {"samples": ["a", "b", "c"], "times": ["2025-03-09T17:30+01:00", None, TIMES[2]], "meta": META}
    samples = load(json.dumps(body).encode(), "application/json")
    check(samples)
    joined = Samples.concat([as_samples(["d"]), samples.take([2, 0])])
    check(joined, [np.nan, TIMES[2], TIMES[0]], [{}, {}, META[0]])
    check(as_samples(np.eye(3), times=FRAME["at"], meta=FRAME[["customer"]]))
    fields = {"times": [str(time) for time in TIMES], "meta": json.dumps(META)}
    form = httpx.Request("POST", "/", data=fields, files={"file": ("a.txt", b"a\nb\nc")})
    check(load(form.read(), form.headers["content-type"]))


@pytest.mark.parametrize(
    "written",
    [
        "2025-03-09T16:30:00Z",
        "2025-03-09 17:30:00+0100",
        "2025/3/9 16:30",
        "9.3.2025 16:30",
        "2025-03-09 16:30:00 UTC",
        "2025-03-09 17:30 GMT+01:00",
        "9 Mar 2025 4:30 pm",
        "09-Mar-25 16:30",
        "March 9th, 2025 at 4:30PM",
        "Sun, 09 Mar 2025 11:30:00 -0500",
        "20250309163000",
        "1741537800",
        1741537800000,
    ],
)
def test_times_as_people_write_them(written):
    assert times_of(written) == TIMES[:1]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (["03/04/2025"], "day or the month may come first.*date_order"),
        (["25/03/04"], "or the year may come first"),
        (["13/04/2025", "04/13/2025"], "Row 1.*date_order=dmy"),
        (["2025-03-09 16:30 CST"], "'CST'.*time_zone"),
        (["9999-12-31"], "years 1900 to 2199"),
        (["45717.35", "", "45719"], "how a spreadsheet counts days"),
        (["2025-02-30"], "expected a time"),
        (["16:30"], "expected a time"),
        ([True], "expected a time"),
    ],
)
def test_a_doubtful_time_is_refused_with_its_cause(written, cause):
    with pytest.raises(InputError, match=cause):
        times_of(*written)


def test_the_order_of_dates_is_given_or_shown_and_then_remembered():
    assert times_of("03/04/25 12:10 AM", date_order="mdy") == [utc(2025, 3, 4, 0, 10)]
    first = load(b"at,heat\n03/04/2025,1\n13/04/2025,2\n", time_column="at")
    later = load(b"at,heat\n01/05/2025,1\n", spec=infer_spec(first))
    assert [*first.times, *later.times] == [utc(2025, 4, 3), utc(2025, 4, 13), utc(2025, 5, 1)]


def test_a_zone_applies_to_times_that_name_none():
    written = "2025-01-09 12:00", "2025-07-09 12:00", "2025-07-09 12:00Z"
    expected = [utc(2025, 1, 9, 11), utc(2025, 7, 9, 10), utc(2025, 7, 9, 12)]
    assert times_of(*written, time_zone="Europe/Berlin") == expected
    assert "read as UTC" in as_samples(FRAME, options=ReadOptions(time_column="at")).notes[0]
    with pytest.raises(InputError, match="no time zone 'Berlin'"):
        ReadOptions(time_zone="Berlin")


@pytest.mark.parametrize("given", [None, InputSpec(series={"time": "at"})])
def test_a_clock_or_a_series_gives_the_time_by_default(given):
    samples = as_samples(
        FRAME, spec=given, options=ReadOptions(time_zone="Asia/Tokyo", meta_columns=["customer"])
    )
    spec = infer_spec(samples, given)
    np.testing.assert_array_equal(conform(as_samples(FRAME), spec).times, np.array(TIMES) - 9 * 3600)
    assert conform(as_samples(FRAME, times=[1, 2, 3]), spec).times.tolist() == [1, 2, 3]


def test_a_bad_time_is_set_aside_and_the_others_keep_theirs():
    body = b"at,customer,heat\n01/04/2025,a,1.5\nsoon,b,2.5\n02/04/2025,c,0.5\n13/04/2025,d,3.5\n"
    bad = []
    sieve = Sieve(ReadOptions(**NAMED), None, bad.append, to_store=True, complete=False)
    (rows,) = sieve.sift(lambda options, spec: read(body, "text/csv", options, spec), may_be_empty=False)
    check(rows.samples, [utc(2025, 4, day) for day in (1, 2, 13)], [{"customer": name} for name in "acd"])
    assert [(row.row, "'soon'" in row.reason) for row in bad] == [(1, True)]


@pytest.mark.parametrize(
    ("meta", "error"),
    [
        ([{"a": [1]}], InputError),
        (["a"], InputError),
        ([{"a": "\0"}], InputError),
        ([{}, {}], InputError),
        ([{"a": "x" * 1001}], LimitError),
        ([{"a" * 65: 1}], LimitError),
        ([dict.fromkeys(map(str, range(33)), 1)], LimitError),
    ],
)
def test_meta_is_plain_and_bounded(meta, error):
    with pytest.raises(error, match=r"(?i)meta"):
        as_samples(["a"], meta=meta)


def test_a_column_that_is_named_must_be_there():
    for options in ({"time_column": "when"}, {"meta_columns": ["customer,when"]}):
        with pytest.raises(InputError, match="no column 'when'"):
            as_samples(FRAME, options=ReadOptions(**options))
        with pytest.raises(InputError, match="no column"):
            as_samples(np.eye(2), options=ReadOptions(**options))
