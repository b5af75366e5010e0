"""The map and the tree of a model with many prototypes."""

from itertools import combinations

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.harness.api import eventually

NAME = "The smallest kind, which a person named"
BOXES = """all => all.map((each) => {
    const { left, right, top, bottom } = each.getBoundingClientRect();
    return { left, right, top, bottom, cut: each.scrollHeight > each.clientHeight + 2 };
})"""


@pytest.fixture(params=[80, 500])
def many(request, service):
    """A model's name, its number of prototypes, and the id of the one that has a name."""
    api, count, name = service.api, request.param, f"console-charts-{request.param}"
    rng = np.random.default_rng(0)
    kinds = np.repeat(np.arange(count), 2)[1:]
    samples = rng.uniform(0, 100, (count, 2))[kinds] + rng.normal(0, 0.05, (len(kinds), 2))
    api.create(name)
    api.upload(samples.tolist(), [f"card_payment_{kind:03}" for kind in kinds], name=name)
    api.run("train", name=name)
    named = min(api.items(f"/v1/models/{name}/prototypes", limit=1000), key=lambda each: each["support"])[
        "id"
    ]
    api.call("PATCH", f"/v1/models/{name}/prototypes/{named}", {"name": NAME})
    return name, count, named


def captions(page):
    """Those that show once the map is at rest. None is cut short or covers another."""
    expect(page.locator(".map:not([aria-busy])")).to_be_visible()
    boxes = page.locator(".captioned bdi").evaluate_all(BOXES)
    assert not any(box["cut"] for box in boxes)
    for a, b in combinations(boxes, 2):
        assert any(
            one["right"] <= two["left"] or one["bottom"] <= two["top"] for one, two in ((a, b), (b, a))
        )
    return len(boxes)


def centre(locator):
    box = locator.bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def away(locator, point):
    """In pixels."""
    return np.linalg.norm(centre(locator) - point)


def caption_zoom_and_find_on_the_map(console, many):
    page, (name, count, named) = console.page, many
    console.open(f"{name}/map")
    shown = captions(page)
    assert shown >= (76 if count == 80 else 12)
    expect(page.get_by_text(NAME)).to_be_visible()

    marker, other = page.locator(f".marker[data-key='{named}']"), page.locator(".marker").last
    x, y = centre(marker)
    apart = away(other, (x, y))
    page.mouse.move(x, y)
    page.mouse.wheel(0, -400)
    eventually(lambda: page.evaluate("history.state?.view"), "the map to rest")
    assert away(marker, (x, y)) < 3  # what is under the pointer stays there
    assert away(other, (x, y)) > 2 * apart
    page.mouse.down()  # a drag that starts on a marker doesn't follow its link
    page.mouse.move(640, 400, steps=2)
    page.mouse.up()
    captions(page)
    assert away(marker, (640, 400)) < 3

    page.get_by_label("Find").fill("payment_07")
    console.shows(f"10 of {count} prototypes")
    captions(page)
    expect(page.locator(".captioned:not(.faint)")).to_have_count(10)
    page.get_by_label("Find").fill("payment_077")
    page.keyboard.press("Enter")
    captions(page)
    found = page.locator(".marker:not(.faint)")
    assert away(found, centre(page.locator(".map"))) < 3
    found.locator("bdi").click()
    expect(console.link("Show in tree")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Find")).to_have_value("payment_077")
    captions(page)
    assert away(found, centre(page.locator(".map"))) < 3


def fold_and_find_in_the_tree(console, many):
    page, (name, count, named) = console.page, many
    rows = page.locator(".tree li")
    console.open(f"{name}/tree")
    expect(rows).to_have_count(24)
    console.button("Fold all").click()
    expect(rows).to_have_count(2)
    expect(rows.filter(has_text=f"prototypes{NAME}")).to_have_count(1)
    page.get_by_role("button", expanded=False).first.dblclick()
    expect(rows).to_have_count(3)
    page.reload()
    expect(rows).to_have_count(3)
    page.get_by_label("Find").fill("payment_07")
    expect(rows).to_have_count(10)
    page.get_by_label("Find").fill("")
    console.button("Unfold all").click()
    expect(rows).to_have_count(count)

    console.open(f"{name}/prototypes/{named}")
    console.link("Show in tree").click()
    expect(page.locator(".tree [aria-current]")).to_be_in_viewport()
    console.link(f"Show {NAME} on map").click()
    captions(page)
    expect(page.locator(".marker:not(.faint)")).to_have_text(NAME)
    assert away(page.locator(".marker:not(.faint)"), centre(page.locator(".map"))) < 3


def test_the_map_and_the_tree_stay_readable(console, many):
    console.sign_in()
    caption_zoom_and_find_on_the_map(console, many)
    fold_and_find_in_the_tree(console, many)
