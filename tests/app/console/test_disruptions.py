"""Each screen that changes something meets a cut network, a double click, a second tab and a reload."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import pytest
from playwright.sync_api import expect

from tests.harness.api import blobs
from tests.harness.webhooks import Receiver


class Change(NamedTuple):
    view: str
    steps: list[str | tuple[str, str]]  # buttons to press and boxes to fill; the last button makes the change
    done: str  # what the screen then shows
    count: Callable[[Any, str], int]  # how often the service has it
    seen_in: str | None = None  # if another view shows it


def counting(path, **wanted):
    def count(api, name):
        return sum(each.items() >= wanted.items() for each in api.items(path.format(name=name)))

    return count


M = "/v1/models/{name}"
FILE = ("file", json.dumps({"samples": blobs(2, rows=7)[0]}))
RELABELLED = counting(M + "/labels", label="relabelled", pending=1)
CHANGES = {
    "upload": Change("data", [FILE, "Store only"], "127 samples stored", counting(M + "/batches", rows=7)),
    "exclude": Change("data", ["Exclude"], "Excluded", counting(M + "/batches", excluded=True)),
    "erase": Change("data", ["Erase", "Erase"], "Erased", counting(M + "/batches", status="erased")),
    "rename": Change(
        "prototypes",
        ["Rename", ("Name", "renamed"), "Save"],
        "renamed",
        counting(M + "/prototypes", name="renamed"),
    ),
    "label a prototype": Change(
        "prototypes", ["Label", ("Label", "relabelled"), "Save"], "relabelled", RELABELLED
    ),
    "label a sample": Change(
        "samples", ["Change", ("Label", "relabelled"), "Save"], "relabelled", RELABELLED
    ),
    "split": Change(
        "prototypes", ["Split", "Split"], "Grow", counting("/v1/jobs?model={name}", kind="grow"), "jobs"
    ),
    "score": Change("score", [FILE, "Score"], "scored 7 samples", counting(M + "/scorings")),
    "settings": Change(
        "settings",
        [("Keep samples", "For 30 days"), "Save"],
        "For 30 days",
        lambda api, name: api.get(f"/v1/models/{name}")["settings"]["retention"] == 30,
    ),
}


def begin(console, steps):
    """Takes all steps but the last, and gives its button."""
    page = console.page

    def control(name):
        scope = page.get_by_role("dialog") if is_asked else console.main
        return scope.get_by_role("button", name=name).first

    is_asked = False
    for step in steps[:-1]:
        if isinstance(step, str):
            control(step).click()
            is_asked = True
        elif step[0] == "file":
            console.drop_file("more.json", step[1])
        elif is_asked:
            page.get_by_role("dialog").get_by_label(step[0], exact=True).fill(step[1])
        else:
            page.get_by_label(step[0]).select_option(step[1])
    return control(steps[-1])


def fail(console, button, *, once_sent):
    """Presses it while changes can't get through, and gives the button that tries again."""

    def drop(route):
        if route.request.method == "GET" or "/preview" in route.request.url:
            return route.fallback()
        if once_sent:
            route.fetch()
        return route.abort()

    earlier = console.alert.element_handles()
    console.page.route("**/v1/**", drop)
    button.dblclick()
    for each in earlier:
        each.wait_for_element_state("hidden")
    expect(console.alert).to_contain_text("can't be reached")
    # If the first click has failed already, the second begins another try, which must not get through.
    expect(console.page.locator(":is(button, form)[aria-busy=true]")).to_have_count(0)
    console.page.unroute("**/v1/**")
    again = console.button("Try again")
    return again if again.count() else button


def disrupt(console, button, count):
    console.expected_failures += ["net::ERR_FAILED", "status of 404"]
    button = fail(console, button, once_sent=False)
    assert count() == 0
    expect(console.page.locator("#toasts > *")).to_have_count(0)
    fail(console, button, once_sent=True).dblclick()
    expect(console.alert).to_have_count(0)
    assert count() == 1


def shows(console, text):
    chosen = console.main.locator("option:checked")
    expect(chosen).to_have_text(text) if text.startswith("For ") else console.shows(text)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_is_made_once_and_shows_in_every_tab(console, name, change):
    console.api.trained(name=name)
    other = console.other_tab()
    for tab, view in ((other, change.seen_in or change.view), (console, change.view)):
        tab.sign_in()
        tab.open(f"{name}/{view}")
    disrupt(console, begin(console, change.steps), lambda: change.count(console.api, name))
    for tab in (console, other):
        shows(tab, change.done)
    console.page.reload()
    shows(console, change.done)


def test_a_webhook_whose_secret_was_lost_with_the_answer_is_replaced(console, name):
    with Receiver() as receiver:
        url = f"{receiver.url}/{name}"
        other = console.other_tab()
        for tab in (other, console):
            tab.sign_in()
            tab.link("Webhooks").click()
        button = begin(console, ["New webhook", ("Address", url), "Create"])
        disrupt(console, button, lambda: counting("/v1/admin/webhooks", url=url)(console.api, name))
        expect(console.page.locator(".secret")).to_have_count(1)
        other.shows(url)
        console.page.reload()
        console.main.get_by_role("row").filter(has_text=url).get_by_role("button", name="Delete").click()
        console.confirm("Delete")
