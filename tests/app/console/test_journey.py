"""From an empty service to a trained, renamed, updated and rolled-back model, by the console alone."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

MARKUP = '<img src="/injected" onerror="alert(1)"><b>=1+1'
STATES = {"idle": (2, 20, "north"), "busy": (6, 60, "south"), "failing": (12, 140, "east")}


@pytest.fixture
def served(serve):
    return serve()


def readings(*states, rows=80):
    rng = np.random.default_rng(len(states))
    lines = [
        f"{pressure + rng.normal(0, 0.2):.3f};{heat + rng.normal(0, 2):.2f};{site};{rng.integers(2) + 1}"
        for pressure, heat, site in map(STATES.get, states)
        for _ in range(rows)
    ]
    return "\n".join(["pressure;temperature;site;shift", *lines])


def test_from_an_empty_service_to_a_rollback(console):
    page, api = console.page, console.api
    page.goto(console.service.url)
    expect(page.get_by_label("Key", exact=True)).to_be_focused()
    console.enter(console.service.key)
    console.shows("No models yet")
    console.button("New model").click()
    console.enter("pump")

    # The inferred columns are shown before anything is stored, and can be overridden.
    console.drop_file("monday.csv", readings("idle", "busy"))
    expect(page.get_by_label("Type of pressure")).to_have_value("number")
    expect(page.get_by_label("Type of site")).to_have_value("category")
    assert api.get("/v1/models/pump")["stored_rows"] == 0
    page.get_by_label("Type of shift").select_option("ignore")
    console.button("Store and learn").click()
    console.shows("Version 1 is active")
    expect(page.get_by_role("img", name="Split strength per cycle")).to_be_visible()
    expect(page.locator("td:nth-child(2):empty")).to_have_count(0)  # every stage has a name
    page.get_by_text("1 of 1 candidate accepted").first.click()
    console.shows("Split 0, strength")
    assert api.get("/v1/models/pump")["input"]["columns"][3]["type"] == "ignore"

    console.link("See the prototypes").click()
    expect(console.cards).to_have_count(2)
    idle = console.cards.filter(has_text="north")
    expect(idle).to_contain_text("80 samples")
    idle.get_by_role("button", name="Rename").click()
    console.enter(MARKUP)
    expect(idle.get_by_role("link")).to_have_text(MARKUP)
    expect(idle.get_by_role("button", name="Rename")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    console.enter(f"label {MARKUP}")
    expect(idle).to_contain_text(f"label {MARKUP}pending")

    console.link("Data").click()
    console.choose_file("tuesday.csv", readings("failing").encode())
    console.button("Store and learn").click()
    console.shows("Version 2 is active", "How well the old prototypes are retained", MARKUP)
    console.link("See the prototypes").click()
    expect(console.cards).to_have_count(3)
    expect(console.cards.filter(has=page.get_by_text("New", exact=True))).to_contain_text("east")
    expect(idle).to_contain_text(f"label {MARKUP}100%")

    idle.get_by_role("link").click()
    console.shows("Typical samples")
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    for view in ("tree", "map", "compare"):
        console.open(f"pump/{view}")
        console.shows(MARKUP)
        expect(page.locator("main b, main img")).to_have_count(0)
    expect(page.get_by_role("row").filter(has_text="Added")).to_have_count(1)

    console.button("Roll back to version 1").click()
    console.confirm("Roll back")
    expect(page.get_by_role("status").last).to_contain_text("1 batch is pending again")
    console.link("Prototypes").click()
    expect(console.cards).to_have_count(2)
    expect(idle.get_by_role("link")).to_have_text(MARKUP)
    assert api.get("/v1/models/pump")["active_version"] == 1

    console.link("Settings").click()
    page.get_by_label("False-alarm rate").fill("0.05")
    page.get_by_label("Keep samples").select_option("30")
    console.button("Save").click()
    expect(page.get_by_text("Settings saved")).to_be_visible()
    settings = api.get("/v1/models/pump")["settings"]
    assert (settings["false_alarm_rate"], settings["retention"]) == (0.05, 30)

    console.button("Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0
    assert console.service.key not in console.service.output()

    # With the service gone, the console says so in words.
    console.sign_in()
    expect(console.link("pump")).to_be_visible()
    console.expected_failures.append("net::ERR_CONNECTION")
    console.service.stop()
    console.link("pump").click()
    expect(console.main).to_contain_text(re.compile("can't be reached.*Try again"))
