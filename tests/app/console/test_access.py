"""Keys, scopes, the pages' headers, and the API reference."""

import re

import pytest
from playwright.sync_api import expect

from tests.harness.api import blobs

OPEN_VIEWS = (
    "overview",
    "events",
    "prototypes",
    "prototypes/0",
    "tree",
    "map",
    "try",
    "data",
    "jobs",
    "versions",
    "versions/1",
    "compare",
)


@pytest.fixture(scope="session")  # as the service is, which keeps this model
def model(service):
    """With two versions and a pending batch, so that every control has a reason to show."""
    name = "console-access"
    service.api.trained(name=name)
    service.api.upload(*blobs(2), name=name)
    service.api.run("update", name=name)
    service.api.upload(blobs(0, seed=1)[0], name=name)
    return name


def controls(console, model):
    names = set()
    for view in OPEN_VIEWS:
        console.open(f"{model}/{view}")
        expect(console.page.get_by_role("heading", level=1)).to_be_visible()
        names.update(console.page.locator("#page").get_by_role("button").all_inner_texts())
        names.update(
            box.get_attribute("type") for box in console.page.locator("[type=file], [type=checkbox]").all()
        )
    # A sample's button says which of these it would do.
    return {"Add label" if name == "Change" else name for name in names} - {
        "+",
        "\N{MINUS SIGN}",
        "Fit",
        "Fold all",
        "Unfold all",
        "Score",
        "Generate one",
        "Earlier",
        "Later",
        "",
    }


@pytest.mark.parametrize(
    ("scope", "expected", "hidden"),
    [
        ("read", set(), ["Samples", "Review", "Label", "Settings", "Keys", "Webhooks"]),
        (
            "write",
            {"Rename", "Label", "Add label", "Use a stored one", "Show more", "file"},
            ["Settings", "Keys", "Webhooks"],
        ),
    ],
)
def test_a_key_sees_only_the_controls_that_it_can_use(console, model, scope, expected, hidden):
    console.sign_in(scope)
    expect(console.link(model)).to_be_visible()
    expect(console.button("New model")).to_have_count(0)
    assert controls(console, model) == expected
    for name in hidden:
        expect(console.link(name)).to_have_count(0)
    console.open(f"{model}/settings")
    console.shows("needs a key with the admin scope")


def test_every_view_fits_a_phone_in_the_dark(console, model):
    page = console.page
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    console.sign_in()
    for view in (*OPEN_VIEWS, "samples", "score", "review", "label", "doubts", "settings"):
        console.open(f"{model}/{view}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 25)")
    console.button("Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_a_key_from_a_link_leaves_the_address_and_can_be_revoked(console):
    page = console.page
    console.sign_in()
    assert page.url == f"{console.service.url}/#/"
    console.link("Keys").click()
    rows = page.get_by_role("row").filter(has_text="<i>kiosk</i>")
    for made in (1, 2):
        console.button("New key").click()
        page.get_by_label("Name", exact=True).fill("<i>kiosk</i>")
        console.confirm("Create")
        expect(rows).to_have_count(made)
    key, other = page.locator(".secret").all_inner_texts()
    assert len(set(rows.all_inner_texts())) == 2
    rows.first.get_by_role("button", name="Revoke").click()
    console.confirm("Revoke")
    expect(rows).to_have_count(1)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    console.button("Copy").click()
    expect(page.get_by_text("Copied.")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == other

    console.expected_failures.append("status of 401")
    page.goto(f"{console.service.url}/#key={key}")
    expect(page.get_by_role("alert")).to_contain_text("unknown or was revoked")
    assert key not in page.url
    console.enter("ключ")
    expect(page.get_by_role("alert")).to_contain_text("isn't a key")


def test_pages_need_no_key_and_carry_a_strict_policy(api):
    del api.http.headers["Authorization"]
    for path, media in {"/": "text/html", "/docs": "text/html", "/console/app.js": "text/javascript"}.items():
        reply = api.http.get(path)
        assert (reply.status_code, reply.headers["content-type"].partition(";")[0]) == (200, media)
        policy = reply.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'")
        assert not re.search(r"unsafe|\*|http", policy)
        assert api.http.get(path, headers={"If-None-Match": reply.headers["etag"]}).status_code == 304
    for path in ("missing.js", "views", "", "%2e%2e/__init__.py", "%00", "x" * 5000):
        assert api.http.get(f"/console/{path}").status_code == 404, path
