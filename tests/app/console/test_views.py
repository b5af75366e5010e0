"""What each view lets a person do."""

import io
import zipfile
from importlib.util import find_spec

import numpy as np
import pandas as pd
from PIL import Image
from playwright.sync_api import expect
from sklearn.datasets import load_digits

from tests.harness.api import blobs, eventually, line
from tests.harness.processes import missing


def test_images_are_decoded_drawn_and_explained(console):
    page, digits = console.page, load_digits()
    known = digits.target < 3
    file, png, tiff = io.BytesIO(), io.BytesIO(), io.BytesIO()
    np.savez(file, x=digits.images[known], y=digits.target[known])
    Image.fromarray((digits.images[0] * 255 / 16).astype(np.uint8)).save(png, "PNG")
    Image.fromarray((digits.images[1] * 255 / 16).astype(np.uint8)).save(tiff, "TIFF")
    console.api.create("console-images")
    console.sign_in()
    console.open("console-images")
    console.choose_file("digits.npz", file.getvalue())
    console.shows("Images, 8")
    console.button("Store and learn").click()
    console.link("See the prototypes").click()
    zero = console.cards.filter(has=page.locator(".chip", has_text="0")).get_by_role("img")
    red = "(canvas, [x, y]) => canvas.getContext('2d').getImageData(x, y, 1, 1).data[0]"
    assert zero.evaluate(red, [4, 4]) < 60 < 150 < zero.evaluate(red, [2, 4])  # a hole in a ring

    console.link("Try a sample").click()
    console.choose_file("zero.png", png.getvalue())
    console.shows("Familiar", "Rebuilt", "What is unexpected")
    expect(page.locator(".figures .chip")).to_have_text("0")
    console.choose_file("one.tif", tiff.getvalue())  # which Chromium can't draw
    expect(page.locator(".figures .chip")).to_have_text("1")
    pad = page.get_by_role("img", name="Drawing pad")
    console.button("Clear").click()
    pad.drag_to(pad, source_position={"x": 10, "y": 10}, target_position={"x": 210, "y": 210})
    console.shows("Novel.")


def test_the_folders_of_a_zip_are_labels_unless_declined(console):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for day in ("monday", "tuesday"):
            with archive.open(f"{day}/1.png", "w") as image:
                Image.new("L", (8, 8), 100).save(image, "PNG")
    console.api.create("console-zip")
    console.sign_in()
    console.open("console-zip/data")
    console.choose_file("days.zip", file.getvalue())
    console.shows("First labels", "tuesday")
    console.page.get_by_label("Folders' names").select_option("Not labels")
    expect(console.main).not_to_contain_text("tuesday")
    console.button("Store only").click()
    expect(console.main.get_by_role("cell", name="0", exact=True)).to_be_visible()  # labelled


def test_text_is_described_by_its_words(console):
    if not find_spec("transformers"):
        missing("transformers")
    things = ("today", "again", "at home", "abroad", "this morning", "last week")
    topics = {"my card was stolen": "card", "the <b>transfer</b> is late": "transfer"}
    lines = [f"{text} {thing},{label}" for text, label in topics.items() for thing in things]
    console.api.create("console-text")
    console.sign_in()
    console.open("console-text")
    console.drop_file("tickets.csv", "\n".join(["text,category", *lines]))
    expect(console.page.get_by_label("Text column")).to_have_value("text")
    console.button("Store and learn").click()
    (job,) = eventually(lambda: console.api.items("/v1/jobs", model="console-text"), "the job")
    if console.api.wait(job["id"])["error_code"] == "backbone_unavailable":
        missing("all-MiniLM-L6-v2")
    console.link("See the prototypes").click()
    console.cards.filter(has_text="late").get_by_role("link").click()
    console.shows("Distinctive words", "the <b>transfer</b> is late")
    console.open("console-text/try")
    console.enter("somebody stole my card")
    expect(console.page.locator(".figures .chip")).to_have_text("card")
    console.shows('"card" points to this prototype')
    console.page.get_by_label("Text", exact=True).fill("ბარათი მომპარეს და ახალი მჭირდება")
    console.button("Score").click()
    console.shows("Unreadable: ")


def test_a_series_row_is_tried_with_its_time_and_shows_its_marks(console):
    name = "console-series"
    console.api.call("POST", "/v1/models", {"name": name, "input": {"series": {"time": "at"}}})
    rows = [{"at": k, "flow": a, "heat": b} for k, (a, b, *_) in enumerate(blobs(0, rows=120)[0])]
    console.api.upload(rows, name=name)
    console.api.run("train", name=name)
    console.sign_in()
    console.open(f"{name}/try")
    console.button("Score").click()
    console.shows("Blank: it has no readings.")
    console.page.get_by_label("at", exact=True).fill("2025-03-01 10:00")
    console.page.get_by_label("flow").fill("20")
    console.button("Score").click()
    console.shows("Dead: heat has no reading, and always had one before.", "Short past")


def test_novel_samples_are_explained_reviewed_and_learned(console):
    page, api, name = console.page, console.api, "console-review"
    api.trained(name=name)
    console.sign_in()
    console.open(f"{name}/review")
    console.button("Turn capture on").click()
    console.shows("Nothing novel so far")
    api.assign(blobs(2, rows=50)[0], name=name)
    captures = f"/v1/models/{name}/captures"
    eventually(lambda: len(api.items(captures, novel=True)) == 50, "the captures")
    console.button("Look again").click()
    console.button("Show more").click()
    expect(console.cards).to_have_count(50)
    console.button("Discard").first.click()
    expect(console.cards).to_have_count(49)
    console.enter("third")
    eventually(lambda: "third" in [each["label"] for each in api.items(captures)], "the label")

    console.link("Explain").first.click()
    console.shows("Novel.", "threshold", "What makes it novel", "expected", "Weights", "Rebuilt")
    page.get_by_label("Numbers").fill("20, 0, zero, 0")
    console.button("Score").click()
    expect(page.get_by_role("alert")).to_have_text('"zero" is not a number.')
    expect(console.main).not_to_contain_text("Novel.")
    page.get_by_label("Numbers").fill("20, 0, 0, 0")
    console.button("Score").click()
    console.shows("Familiar.")
    expect(page.locator(".bars li").first).to_contain_text("kind0100%")
    console.button("Count it in the volumes").dblclick()
    console.shows("Counted in the volumes")
    eventually(lambda: sum(each["count"] for each in api.items(f"/v1/models/{name}/activity")) == 121)

    console.link("Review").click()
    console.button("Start an update").click()
    console.shows("Version 2 is active", "New prototypes")
    assert api.get(f"/v1/models/{name}/versions/2")["report"]["rows"] == 49  # and none that was only tried


def test_queries_are_labelled_from_the_keyboard(console):
    page, api, name = console.page, console.api, "console-labels"
    api.create(name)
    api.upload(blobs(0, 1)[0], name=name)
    console.sign_in("write")
    console.open(f"{name}/label")
    page.get_by_label("How many").fill("5")
    page.keyboard.press("Enter")
    console.shows("1 of 5")
    asked = [query["sample_id"] for query in api.items(f"/v1/models/{name}/queries")]

    console.enter("<u>left</u>")
    console.enter("a slip")
    page.keyboard.press("ArrowLeft")
    console.enter("right")
    for key in ("ArrowDown", "Enter", "ArrowRight", "Delete"):
        page.keyboard.press(key)
    console.shows("saved, for the next update")
    samples = [api.get(f"/v1/models/{name}/samples/{each}") for each in asked]
    assert [(each["label"], each["skipped"], each["irrelevant"]) for each in samples] == [
        ("<u>left</u>", False, False),
        ("right", False, False),
        ("<u>left</u>", False, False),
        (None, True, False),
        (None, False, True),
    ]


def test_prototypes_are_merged_and_split(console):
    page, api, name = console.page, console.api, "console-regroup"
    api.create(name)
    api.upload(blobs(0, 1, 2)[0], name=name)
    api.run("train", name=name)
    console.sign_in()
    console.open(f"{name}/prototypes")
    for prototype in (0, 1):
        page.get_by_label(f"Select prototype {prototype}").check()
    console.button("Merge").click()
    console.confirm("Merge")
    console.link("See the prototypes").click()
    expect(console.cards).to_have_count(2)
    console.open(f"{name}/prototypes/0")
    console.shows("Prototype 0 is retired")
    console.open(f"{name}/tree")
    console.shows("Prototype 1, merged into")

    console.open(f"{name}/prototypes")
    console.cards.filter(has_text="120 samples").get_by_role("button", name="Split").click()
    console.confirm("Split")
    console.link("See the prototypes").click()
    expect(console.cards).to_have_count(3)
    console.shows("2 new in version 3")


def test_a_prototype_and_its_bud_both_have_a_row_in_the_tree(console):
    api, name = console.api, "console-bud"
    api.trained(name=name)
    api.upload(blobs(2)[0] + [[500, 500, 500, 500]], name=name)
    job = api.run("update", name=name)
    (bud,) = job["result"]["added"]
    parent = api.get(f"/v1/models/{name}/prototypes/{bud}")["parent"]
    api.call("PATCH", f"/v1/models/{name}/prototypes/{parent}", {"name": "the elder"})
    console.sign_in()
    console.open(f"{name}/jobs/{job['id']}")
    console.shows("Remembered181", f"Waiting for company{job['result']['waiting']}")
    console.open(f"{name}/tree")
    rows = console.page.locator(".tree li")
    expect(rows).to_have_count(3)
    expect(rows.filter(has_text="the elder")).to_contain_text("samples")
    console.open(f"{name}/prototypes/{bud}")
    console.shows("Budded fromthe elder")


def test_a_suggested_merge_is_made_from_the_report(console):
    api, name = console.api, "console-suggested"
    api.create(name)
    for rows in (line(0, 3, 100) + line(17, 20, 100, seed=1), line(3, 17, 600, seed=2)):
        api.upload(rows, name=name)
        job = api.run("update", name=name)
    (ids,) = job["result"]["suggested_merges"]
    console.sign_in()
    console.open(f"{name}/jobs/{job['id']}")
    console.button(f"Merge {' and '.join(map(str, ids))}").click()
    console.confirm("Merge")
    console.shows("Version 3 is active")
    assert api.get(f"/v1/models/{name}/versions/3")["report"]["retired"] == ids


def test_a_streams_settings_are_saved(console):
    api, name = console.api, "console-stream"
    api.trained(name=name, keep_versions=3)
    console.sign_in()
    console.open(f"{name}/settings")
    for label, value in (("Longest wait", "90"), ("Samples to remember", "500"), ("Inactive versions", "")):
        console.page.get_by_label(label).fill(value)
    console.button("Save").click()
    expect(console.page.get_by_text("Settings saved")).to_be_visible()
    saved = {"auto_update_seconds": 90, "memory_rows": 500, "keep_versions": None, "thin_versions": True}
    assert api.get(f"/v1/models/{name}")["settings"].items() >= saved.items()


def test_a_held_version_says_why_and_can_be_activated(console):
    api, name = console.api, "console-held"
    api.trained(name=name)
    samples, labels = blobs(0, 1, rows=200, seed=1)
    api.upload(samples, labels[::-1], name=name)
    reason = api.run("update", name=name)["result"]["held_reason"]
    console.sign_in()
    console.open(name)
    console.main.get_by_role("link", name="See why").click()
    console.shows(reason)
    with console.page.expect_download() as export:
        console.button("Export").click()
    assert export.value.path().stat().st_size > 1000
    api.upload(samples, labels[::-1], name=name)
    api.run("update", name=name)
    console.open(f"{name}/compare")
    expect(console.page.get_by_label("From", exact=True)).to_have_value(
        "1"
    )  # the active one, not the newest two
    console.open(f"{name}/versions/2")
    console.link("Compare with 1").click()
    console.shows("Compare versions", reason)
    console.button("Activate version 2").click()
    console.confirm("Activate")
    assert api.get(f"/v1/models/{name}")["active_version"] == 2


def test_a_bad_file_is_refused_in_words_and_a_running_job_is_cancelled(console):
    page, api, name = console.page, console.api, "console-cancel"
    api.create(
        name, encoder="mlp", training_steps=1_000_000, max_epochs=10_000, patience=1000
    )  # minutes of work
    console.sign_in()
    console.open(name)
    console.expected_failures.append("status of 422")
    console.drop_file("ragged.json", '{"samples": [[1, 2], [3]]}')
    expect(page.get_by_role("alert")).to_contain_text("Row 1")
    expect(console.button("Store and learn")).to_be_disabled()
    console.button("Choose another file").click()
    console.drop_file("blobs.json", f'{{"samples": {blobs(0, 1, 2, 3, rows=1000)[0]}}}')
    console.button("Store and learn").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(console.main).not_to_contain_text("Waiting for a worker")
    console.button("Cancel job").click()
    console.shows("It was cancelled")
    assert api.items(f"/v1/models/{name}/versions") == []

    console.link("Data").click()
    console.button("Exclude").click()
    console.shows("Excluded")
    console.button("Erase").click()
    console.confirm("Erase")
    assert api.get(f"/v1/models/{name}")["stored_rows"] == 0


def test_five_hundred_prototypes_fetch_only_the_pictures_in_view(console):
    page, api, name = console.page, console.api, "console-many"
    api.create(name)
    images = np.random.default_rng(0).integers(256, size=(500, 6, 6))
    api.upload(images.tolist(), [f"kind {kind}" for kind in range(500)], name=name)
    api.run("train", name=name)
    requests = []
    page.on("request", lambda request: "/image" in request.url and requests.append(request))
    console.sign_in()
    console.open(name)
    expect(console.main.get_by_role("row")).to_have_count(11)
    page.get_by_label("Find a prototype").fill("kind 499")
    expect(page.locator(".readout")).to_contain_text(": 1 sample,")
    console.link("Prototypes").click()
    expect(console.cards).to_have_count(500)
    page.get_by_label("Find").fill("kind 499")
    expect(page.locator(".card:visible")).to_have_count(1)
    expect(page.locator(".card:visible canvas")).to_be_visible()
    assert len(requests) < 70


def test_a_dot_on_the_map_opens_its_sample(console):
    page, name = console.page, "console-map"
    console.api.trained(name=name)
    console.sign_in()
    console.open(f"{name}/map")
    expect(page.locator(".marker")).to_have_count(2)
    box = page.locator(".marker").first.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] - 4)
    console.link("Explain it").click()
    console.shows("Weights", "Rebuilt")


def test_a_file_is_scored_downloaded_and_erased(console, name):
    api = console.api
    api.create(name)
    api.upload([dict(zip("abcd", row, strict=True)) for row in blobs(0, 1)[0]], name=name)
    api.run("train", name=name)
    console.sign_in("write")
    console.open(f"{name}/score")
    console.drop_file("day.csv", "a,b,c,d,note\n20,0,0,0,usual\n90,90,90,0,odd\n")
    console.button("Score").click()
    console.shows("scored 2 samples, and flagged 1 as novel")
    with console.page.expect_download() as saved:
        console.button("Download CSV").click()
    scored = pd.read_csv(saved.value.path())
    assert scored[["note", "is_novel"]].to_numpy().tolist() == [["usual", False], ["odd", True]]
    console.link("Score a file").click()
    console.button("Erase").click()
    console.confirm("Erase")
    expect(console.link("day.csv")).to_have_count(0)
