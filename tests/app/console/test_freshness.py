"""A screen shows the present state, tells numbers apart, and is as it was after Back."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.harness.api import blobs, eventually


def test_a_list_follows_the_service_and_says_when_it_cannot(console):
    page, api, name = console.page, console.api, "console-fresh"
    api.trained(name=name)
    console.sign_in()
    console.open(f"{name}/jobs")
    console.link("Train").focus()
    api.upload(*blobs(2), name=name)
    api.run("update", name=name)
    expect(console.link("Version 2")).to_be_visible()
    expect(console.link("Train")).to_be_focused()
    expect(page.locator("aside")).to_contain_text("Version 2 is active")

    console.expected_failures.append("net::ERR_INTERNET_DISCONNECTED")
    page.context.set_offline(True)
    warning = page.get_by_text("This page may be out of date")
    expect(warning).to_be_visible()
    page.context.set_offline(False)
    expect(warning).to_have_count(0)


def test_cards_tell_close_numbers_apart_and_keep_their_place_after_back(console):
    page, api, name = console.page, console.api, "console-place"
    noise = np.random.default_rng(0).normal(0, 0.01, 10)
    rows = [
        {"hPa": 1013.8 + 0.6 * kind + each, "site": ("north", "south")[kind % 2]}
        for kind in range(60)
        for each in noise - noise.mean()
    ]
    api.create(name)
    api.upload(rows, [f"kind {at // 10}" for at in range(len(rows))], name=name)
    api.run("train", name=name)
    console.sign_in()
    console.open(f"{name}/prototypes")
    page.get_by_label("Order").select_option("By label")
    expect(console.cards.nth(0)).to_contain_text("1,013.8")
    expect(console.cards.nth(1)).to_contain_text("1,014.4")

    page.get_by_label("Find").fill("south")
    shown = page.locator(".card:visible")
    expect(shown).to_have_count(30)
    link = shown.nth(20).get_by_role("link")
    link.scroll_into_view_if_needed()
    for leave in (page.go_back, console.link("All prototypes").click):
        top = link.bounding_box()["y"]
        link.press("Enter")
        console.shows("Profile")
        leave()
        expect(link).to_be_focused()
        expect(shown).to_have_count(30)
        expect(page.get_by_label("Order")).to_have_value("By label")
        assert abs(link.bounding_box()["y"] - top) < 40


def test_a_wide_rows_card_leads_with_the_field_that_is_novel(console, name):
    api = console.api
    rows = [
        {f"sensor {at}": value for at, value in enumerate(row)}
        for row in np.random.default_rng(0).normal(1013.85, 0.05, (80, 9)).round(2).tolist()
    ]
    api.create(name, capture=True)
    api.upload(rows, name=name)
    api.run("train", name=name)
    api.assign([rows[0] | {"sensor 8": 1014.45}], name=name)
    eventually(lambda: api.items(f"/v1/models/{name}/captures"), "the capture")
    console.sign_in()
    console.open(f"{name}/review")
    expect(console.cards.locator("dl > div").first).to_have_text("sensor 81014.45")
    expect(console.cards).to_contain_text(re.compile(r"sensor 8 is 1,?014\.4\d?, expected 1,?013\.\d"))
    console.page.get_by_text("3 more").click()
    expect(console.cards.locator("dt")).to_have_count(9)


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("There is no model named 'a.b'. Create it with POST /v1/models.", "There is no model named 'a.b'."),
        ("There is no job 'x'. GET /v1/jobs lists them.", "There is no job 'x'."),
        (
            "body.settings.false_alarm_rate: Input should be less than 1.",
            '"False-alarm rate": Input should be less than 1.',
        ),
        (
            "Column 'time_zone' names no zone. Give time_zone if it isn't UTC.",
            "Column 'time_zone' names no zone. Give \"Time zone\" if it isn't UTC.",
        ),
        ("Sample 'Try it. GET me one.' has no label.", "Sample 'Try it. GET me one.' has no label."),
    ],
)
def test_messages_get_the_screens_words_and_keep_the_users(reword, said, shown):
    assert reword(said) == shown


@pytest.fixture(scope="module")
def reword(browser, service):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(service.url)
        call = "async (text) => (await import('./console/wording.js')).inScreenWords(text)"
        yield lambda text: page.evaluate(call, text)
