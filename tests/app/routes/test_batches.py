import gzip
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import numpy as np
import pandas as pd
from PIL import Image

from gmat_app.store import batches
from tests.harness.api import blobs, problem

M = "/v1/models/m"
JSON = {"Content-Type": "application/json"}
TABLE = pd.DataFrame(
    {"pressure": [1.5, 2.25, 1.75, 2.5] * 5, "site": ["north", "south"] * 10, "state": ["ok"] * 20}
)


def send(api, content, content_type, route="batches", **params):
    return api.http.post(
        f"{M}/{route}", content=content, headers={"Content-Type": content_type}, params=params
    )


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def test_samples_come_back_by_id_across_chunks(each_api, monkeypatch):
    monkeypatch.setattr(batches, "CHUNK_BYTES", 500)
    api = each_api
    api.create()
    samples, labels = blobs(0, 1)
    plain = api.upload(samples, labels)
    ids = [f"dir/{row} é?" for row in range(len(samples))]
    api.upload(samples, None, ids)

    for row in (0, 37, 119):
        stored = api.get(f"{M}/samples/{plain}:{row}")
        assert (stored["sample"], stored["label"]) == (samples[row], labels[row])
        assert api.get(f"{M}/samples/{quote(ids[row], safe='')}")["sample"] == samples[row]
    problem(api.http.get(f"{M}/samples/{plain}:120"), 404, "unknown_sample")
    first = api.get(f"{M}/batches/{plain}/samples")
    rest = api.get(f"{M}/batches/{plain}/samples", cursor=first["next"])
    assert [item["sample"] for item in first["items"] + rest["items"]] == samples
    assert rest["next"] is None


def test_a_bad_batch_names_its_cause_and_stores_nothing(make_api):
    api = make_api(max_upload_bytes=10_000, max_upload_rows=50)
    api.create()
    api.upload([[1, 2]])
    cases = [
        (b'{"samples": [[1, 2, 3]]}', 422, "expected 2"),
        (b'{"samples": [[1, 2], [1]]}', 422, "Row 1"),
        (b'{"samples": [[1, 2], [1, 1e39]]}', 422, "Row 1"),
        (b'{"samples": [[1, NaN]]}', 422, "NaN"),
        (b'{"samples": []}', 422, "samples"),
        (b'{"samples": [[1, 2]], "labels": ["a", "b"]}', 422, "labels"),
        (b'{"samples": [[1, 2]', 422, "JSON"),
        (b'{"samples": [%s[1, 2]]}' % (b"[1, 2]," * 50), 413, "50"),
        (b" " * 10_001, 413, "10,000"),
    ]
    for body, status, cause in cases:
        assert cause in problem(send(api, body, "application/json"), status)
    problem(send(api, b"<a/>", "application/xml"), 415)
    assert "label_col" in problem(send(api, b"a,b\n1,2\n", "text/csv", label_col="b"), 422)
    assert len(api.items(f"{M}/batches")) == 1


def test_the_limit_on_a_body_holds_after_decompression_and_without_a_length(make_api):
    api = make_api(max_upload_bytes=10_000)
    api.create()
    body, zipped = b'{"samples": [[1, 2]]}', JSON | {"Content-Encoding": "gzip"}

    def post(content, headers=zipped):
        return api.http.post(f"{M}/batches", content=content, headers=headers)

    assert post(gzip.compress(body[:9]) + gzip.compress(body[9:])).json()["rows"] == 1
    problem(post(gzip.compress(body + b" " * 5_000_000)), 413)
    problem(post(iter([body, b" " * 10_000]), JSON), 413)
    assert "cut short" in problem(post(gzip.compress(body)[:-6]), 422)
    assert "not compressed" in problem(post(body), 422)
    problem(post(body, JSON | {"Content-Encoding": "br"}), 415)


def test_ids_are_unique_in_a_model(each_api):
    api = each_api
    api.create()
    plain = api.upload([[0, 0]])
    named = api.upload([[1, 2]], ids=["a"])
    for ids in (["b", "a"], ["b", "b"], ["b", f"{plain}:0"]):
        reply = api.http.post(f"{M}/batches", json={"samples": [[1, 2], [3, 4]], "ids": ids})
        assert "Row 1" in problem(reply, 409, "duplicate_id")
    problem(api.http.get(f"{M}/samples/b"), 404)

    api.create("other")
    api.upload([[1, 2]], ids=["a"], name="other")
    api.call("DELETE", f"{M}/batches/{named}")
    problem(api.http.get(f"{M}/samples/a"), 410, "sample_erased")
    api.upload([[5, 6]], ids=["a"])  # it was never learned, so a mended file may use the id again
    assert api.get(f"{M}/samples/a")["sample"] == [5, 6]


def test_retries_with_one_key_store_one_batch(each_api):
    api = each_api
    api.create()

    def post(csv):  # each multipart body has a boundary of its own
        return api.http.post(f"{M}/batches", files={"file": ("a.csv", csv)}, headers={"Idempotency-Key": "k"})

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(post, [TABLE.to_csv(index=False)] * 6))
    assert {reply.status_code for reply in replies} == {201}
    assert {reply.json()["id"] for reply in replies} == {batch["id"] for batch in api.items(f"{M}/batches")}
    assert api.get(M)["stored_rows"] == len(TABLE)
    problem(post(TABLE[:3].to_csv(index=False)), 409, "idempotency_key_reused")


def test_of_first_batches_that_race_only_one_width_is_stored(each_api):
    each_api.create()
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(
            lambda width: each_api.http.post(f"{M}/batches", json={"samples": [[1.0] * width]}), range(1, 7)
        )
    assert sorted(reply.status_code for reply in replies) == [201] + [422] * 5


def test_every_format_of_a_table_stores_the_same_samples(api):
    api.create()
    files = {
        "text/csv": TABLE.to_csv(index=False),
        "text/tab-separated-values": TABLE.to_csv(index=False, sep="\t"),
        "application/x-ndjson": TABLE.to_json(orient="records", lines=True),
        "application/vnd.apache.parquet": TABLE.to_parquet(),
        "application/octet-stream": written(lambda file: TABLE.to_excel(file, index=False)),
    }
    for content_type, content in files.items():
        batch = send(api, content, content_type, label_column="state").json()
        assert (batch["rows"], batch["labelled"]) == (20, 20), batch
        stored = api.get(f"{M}/samples/{batch['id']}:1")
        assert (stored["sample"], stored["label"]) == ({"pressure": 2.25, "site": "south"}, "ok")


def test_images_arrive_as_npy_npz_and_a_zip(api):
    api.create()
    x = np.random.default_rng(0).integers(0, 256, (3, 6, 6), dtype=np.uint8)

    def zip_of_pngs(file):
        with zipfile.ZipFile(file, "w") as archive:
            for row, pixels in enumerate(x):
                archive.writestr(f"{row}.png", written(lambda png: Image.fromarray(pixels).save(png, "PNG")))  # noqa: B023

    writers = {
        "application/x-npy": lambda file: np.save(file, x),
        "application/x-npz": lambda file: np.savez(file, x=x, y=[7, 8, 9]),
        "application/zip": zip_of_pngs,
    }
    for content_type, write in writers.items():
        batch = send(api, written(write), content_type).json()
        assert [item["sample"] for item in api.items(f"{M}/batches/{batch['id']}/samples")] == x.tolist()


def test_a_charset_holds_in_uploads_and_in_scoring(api):
    api.create()
    table, media = TABLE.assign(site=["Łódź", "Győr"] * 10), "text/csv; charset=windows-1250"
    body = table.to_csv(index=False).encode("cp1250")
    batch = send(api, body, media, label_column="state").json()
    assert api.get(f"{M}/samples/{batch['id']}:0")["sample"]["site"] == "Łódź"
    api.run("train")
    assert (
        send(api, body, media, "assign").json()
        == send(api, table.to_csv(index=False), "text/csv", "assign").json()
    )


def test_a_twelve_bit_tiff_is_stored_in_its_own_units(api):
    api.create()
    x = np.random.default_rng(0).integers(0, 4096, (6, 6), dtype=np.uint16)
    batch = send(api, written(lambda file: Image.fromarray(x).save(file, "TIFF")), "image/tiff").json()
    assert batch["input"]["scale"] == 4095
    np.testing.assert_allclose(api.get(f"{M}/samples/{batch['id']}:0")["sample"], x, atol=0.01)


def test_a_preview_shows_the_schema_which_can_be_overridden(api):
    api.create()
    csv = TABLE.assign(id=range(20), code=[1, 2] * 10).to_csv(index=False)

    def types(reply):
        return {column["name"]: column["type"] for column in reply["input"]["columns"]}

    preview = send(api, csv, "text/csv", "preview", label_column="state").json()
    assert (preview["rows"], preview["labels"]) == (20, ["ok"] * 5)
    assert (types(preview)["id"], types(preview)["site"]) == ("ignore", "category")
    assert any("id" in note for note in preview["notes"])
    assert api.get(M)["input"] is None
    assert api.items(f"{M}/batches") == []

    columns = [{"name": "code", "type": "category"}, {"name": "site", "type": "ignore"}]
    api.call("PATCH", M, {"input": {"kind": "table", "columns": columns}})
    stored = send(api, csv, "text/csv", label_column="state").json()
    assert types(stored) == {"pressure": "number", "site": "ignore", "id": "ignore", "code": "category"}


def test_deleting_reports_unlearned_rows(each_api):
    api = each_api
    learned = api.trained()
    unlearned = api.upload(*blobs(2))
    api.call("POST", f"{M}/labels", {"labels": [{"sample_id": f"{learned}:0", "label": "late"}]})
    replies = [api.http.delete(f"{M}/batches/{batch}").headers for batch in (learned, unlearned)]
    assert [(h["Gmat-Unlearned-Rows"], h["Gmat-Unlearned-Labels"]) for h in replies] == [
        ("0", "1"),
        ("60", "0"),
    ]
    assert [(batch["status"], batch["unlearned_rows"]) for batch in api.items(f"{M}/batches")] == [
        ("erased", 0),
        ("erased", 60),
    ]
    problem(api.http.get(f"{M}/samples/{learned}:0"), 410)
    problem(api.http.get(f"{M}/batches/{learned}/samples"), 410)
    assert api.run("update")["version"] is None


def test_taken_ids_are_skipped_on_request(each_api):
    api, samples, labels = each_api, *blobs(0, 1, rows=3)
    api.create()
    api.upload(samples[:2], ids=["a", "b"])
    body = {"samples": samples, "labels": labels, "ids": ["c", "a", "d", "c", "e", "b"]}

    def post(key, body=body, **params):
        return api.http.post(f"{M}/batches", json=body, params=params, headers={"Idempotency-Key": key})

    assert "Row 1 has the id 'a'" in problem(post("strict"), 409, "duplicate_id")
    batch, retried = (post("lenient", skip_stored_ids=True).json() for _ in range(2))
    assert (batch["rows"], batch["skipped"], retried) == (3, 3, batch)
    stored = [api.get(f"{M}/samples/{sample_id}") for sample_id in "cde"]
    assert [(each["sample"], each["label"]) for each in stored] == [
        (samples[i], labels[i]) for i in (0, 2, 4)
    ]

    nothing_new = post("again", skip_stored_ids=True)
    assert (nothing_new.status_code, nothing_new.headers["Gmat-Skipped-Rows"]) == (204, "6")
    assert "no ids" in problem(post("bare", {"samples": samples}, skip_stored_ids=True), 422)
    assert len(api.items(f"{M}/batches")) == 2


def test_the_same_samples_draw_a_note_while_the_first_ones_count(each_api):
    api = each_api

    def again(name="m"):
        body = {"samples": blobs(0, 1)[0], "labels": blobs(0, 1)[1]}
        return api.call("POST", f"/v1/models/{name}/batches", body, params={"filename": "monday.json"})

    learned = api.trained()
    api.call("DELETE", f"{M}/batches/{learned}")
    second = again()
    assert (second["duplicate_of"], second["filename"]) == (learned, "monday.json")
    assert learned in second["notes"][0]

    api.create("other")
    first = again("other")
    api.call("DELETE", f"/v1/models/other/batches/{first['id']}")
    assert first["duplicate_of"] is again("other")["duplicate_of"] is None
    assert api.get(f"/v1/models/other/batches/{first['id']}")["filename"] is None


def test_ignoring_a_column_that_is_not_there_draws_a_note(api):
    columns = [{"name": name, "type": "ignore"} for name in ("STATE", "stat")]
    api.call("POST", "/v1/models", {"name": "m", "input": {"kind": "table", "columns": columns}})
    notes = send(api, TABLE.to_csv(index=False), "text/csv").json()["notes"]
    assert [note for note in notes if "have none" in note] == [
        "The input ignores a column 'stat', but the samples have none of that name."
    ]
