"""The demo's stream, as a newcomer, a reader and the recipient of a report see it."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from gmat.client import Client
from gmat_app.cli import main
from gmat_app.cli.demo import STREAM, replay
from tests.harness.api import blobs

MARKUP = '</script><!--<img src="/injected" onerror="alert(1)"><b>'


@pytest.fixture(scope="session")
def stream(service):
    """As the demo sends it, but up to a fixed time."""
    with Client(service.url, service.key) as client:
        replay(client, datetime(2025, 3, 12, 14, tzinfo=UTC))
    return STREAM


def panel(console, name):
    return console.page.locator(".panel").filter(has=console.page.get_by_role("heading", name=name))


def test_each_piece_of_the_demos_news_leads_to_its_samples(console, stream):
    page = console.page
    console.sign_in("write")
    console.link(stream).click()
    incident = panel(console, "Open incidents").get_by_role("listitem").filter(has_text="P3")
    expect(incident).to_contain_text("temperature")
    incident.get_by_role("link", name="Samples").click()
    expect(console.cards.first).to_contain_text("P3")
    expect(console.cards.filter(has_not_text="P3")).to_have_count(0)
    page.go_back()

    group = panel(console, "Emerging groups").locator(".entries > li").filter(has_text="low pressure").first
    expect(group.locator("h3 .suggested")).to_contain_text("flow")
    group.get_by_role("link", name="Samples").click()
    expect(console.cards).to_have_count(8)

    console.link("Events").click()
    page.get_by_label("Type", exact=True).select_option("Surge")
    expect(console.main.get_by_role("listitem").first).to_contain_text("Surge")
    console.main.get_by_role("link", name="Samples").first.click()
    expect(page.locator(".limit").first).to_contain_text("low pressure")
    console.shows("stored samples")
    page.go_back()
    expect(page.get_by_label("Type", exact=True)).to_have_value("kind_surged")

    page.get_by_label("Type", exact=True).select_option("Kind added")
    expect(console.main.get_by_role("listitem")).to_have_count(1)
    console.link("Prototype").click()
    expect(page.locator("h1 .suggested")).to_contain_text("high vibration")
    console.shows("First seenMar 3, 2025")
    members = panel(console, "Members").locator(".card")
    expect(members).to_have_count(24)
    console.button("Show more").click()
    expect(members).to_have_count(48)
    page.get_by_label("Order of samples").select_option("Oldest first")
    expect(members.first).to_contain_text("Mar 3, 2025")
    page.get_by_label("Find samples").fill("no such station")
    console.shows("No stored sample matches")
    page.get_by_label("Find samples").fill("hilltop")
    members.first.get_by_role("link", name="Similar").click()
    expect(console.cards.filter(has_text="high vibration")).to_have_count(12)
    console.link("Explain it").click()
    expect(panel(console, "Similar stored samples").locator(".card").first).to_contain_text("Distance 0")


def test_a_read_key_gets_the_overview_and_no_sample(console, stream):
    console.sign_in("read")
    for view in ("overview", "events", "prototypes/0"):
        console.open(f"{stream}/{view}")
        expect(console.main.locator(".fields, .gallery")).to_have_count(0)
        expect(console.page.get_by_role("link", name=re.compile("samples", re.IGNORECASE))).to_have_count(0)
    console.open(stream)
    console.shows("Open", "samples since", "Novel share")


@pytest.mark.parametrize("zone", ["Europe/Berlin"])
def test_volumes_follow_the_readers_clocks_and_news_is_marked_once(console):
    api, name = console.api, "console-volumes"
    first = datetime(2024, 10, 26, 22, tzinfo=UTC)  # midnight in Berlin, before a day of 25 hours
    samples, labels = blobs(0, 1, rows=25)
    times = [(first + timedelta(hours=hour)).isoformat() for hour in range(50)]
    api.create(name)
    api.call("POST", f"/v1/models/{name}/batches", {"samples": samples, "labels": labels, "times": times})
    api.run("train", name=name)
    page, readout = console.page, console.page.locator(".readout")
    console.sign_in()
    console.open(name)
    expect(page.get_by_label("Hours")).to_be_checked()
    expect(readout).to_contain_text("Oct 29, 2024, 00:00: 1 sample")
    page.get_by_label("Weeks").check()
    expect(readout).to_contain_text("Week of Oct 28, 2024: 25 samples")
    page.get_by_label("Days").check()
    expect(readout).to_contain_text("Oct 29, 2024: 1 sample")
    for _ in range(2):
        page.get_by_label("Samples by day").press("ArrowLeft")
    expect(readout).to_contain_text("Sun, Oct 27, 2024: 25 samples")
    console.link("Its samples").click()
    console.shows("Oct 27, 2024", "25 stored samples")

    api.upload(*blobs(2), name=name)
    api.run("update", name=name)
    console.link("Overview").click()
    console.shows("1 event since your last visit", "Kind addedNew")
    console.link("All events").click()
    page.go_back()
    console.shows("Kind addedNew")
    console.link("Events").click()
    console.link("Overview").click()
    console.shows("Nothing since your last visit")


def test_a_report_is_one_file_that_draws_the_overview_offline(console, stream, tmp_path):
    page, api, service = console.page, console.api, console.service
    reader = api.bearer("read")["Authorization"].split()[1]

    def written(*options, key=service.key):
        file = tmp_path / f"{len(list(tmp_path.iterdir()))}.html"
        assert (
            main(["report", stream, "--html", str(file), "--url", service.url, "--key", key, *options]) == 0
        )
        return file

    api.call("PATCH", f"/v1/models/{stream}/prototypes/0", {"name": MARKUP})
    try:
        full, bare, read = written("--zone", "Asia/Tokyo"), written("--no-samples"), written(key=reader)
    finally:
        api.call("PATCH", f"/v1/models/{stream}/prototypes/0", {"name": None})
    assert ["Riverside" in file.read_text() for file in (full, bare, read)] == [True, False, False]
    assert service.key not in full.read_text()

    console.own = (tmp_path.as_uri(), "data:")
    for file in (bare, read):
        page.goto(file.as_uri())
        console.shows("It holds no samples", "samples since")
        expect(page.locator(".fields")).to_have_count(0)
    page.goto(full.as_uri())
    console.shows(MARKUP, "Kind added", "Surge", "At fault", "Latest samples", "Hilltop", "Novel share")
    expect(page.locator("main :is(b, img, a)")).to_have_count(0)
    page.get_by_label("Hours").check()
    expect(page.locator(".readout")).to_contain_text("Mar 12, 2025, 23:00")
