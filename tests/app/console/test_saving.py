"""Slips and a cut network: a change is made once, can be undone, and never only seems to be saved."""

import re

import pytest
from playwright.sync_api import expect

from tests.harness.api import blobs, eventually


@pytest.fixture
def captures(console, name):
    """Opens Review with four novel samples, and gives a function that lists what the service holds."""
    api, path = console.api, f"/v1/models/{name}/captures"
    api.trained(name=name, capture=True)
    api.assign(blobs(2, rows=4)[0] + [[20, 0, 0, 0]], name=name)
    eventually(lambda: len(api.items(path)) == 5, "the captures")
    console.sign_in()
    console.open(f"{name}/review")
    return lambda: api.items(path)


def test_a_double_click_discards_one_sample_and_that_can_be_undone(console, name, captures):
    console.button("Discard").first.dblclick()
    expect(console.cards).to_have_count(3)
    console.shows("4 samples captured")
    console.button("Undo").click()
    expect(console.cards).to_have_count(4)
    console.shows("5 samples captured", "Not shown: 1 familiar sample", "threshold")
    console.button("Show all").click()
    expect(console.cards).to_have_count(5)

    console.cut("**/captures/*")
    console.button("Discard").first.click()
    console.button("Discard").first.click()  # which sends the first one's request
    expect(console.alert).to_contain_text("The sample wasn't discarded")
    expect(console.cards).to_have_count(4)
    console.button("Start an update").click()
    console.shows("Version 2 is active")
    assert console.api.get(f"/v1/models/{name}/versions/2")["report"]["rows"] == 4


def test_a_discard_outlasts_a_reload_and_another_tab_hears_of_it(console, name, captures):
    other = console.other_tab()
    other.sign_in()
    other.open(f"{name}/review")
    other.cards.last.get_by_label("Label").fill("theirs")
    other.page.keyboard.press("Enter")
    expect(other.page.get_by_text("Label saved.")).to_be_visible()
    console.expected_failures.append("status of 409")
    console.cards.last.get_by_label("Label").fill("mine")
    console.button("Start an update").click()
    expect(console.alert).to_contain_text(["now has the label 'theirs'", "isn't saved"])
    console.cards.last.get_by_label("Label").press("Enter")
    expect(console.cards.last).not_to_contain_text("Not saved")

    console.button("Discard").first.click()
    console.page.reload()
    eventually(lambda: len(captures()) == 4, "the discard")
    other.page.evaluate("dispatchEvent(new Event('online'))")  # in place of its next look, 20 seconds on
    other.button("Look again").click()
    expect(other.cards).to_have_count(3)
    expect(other.cards.last.get_by_label("Label")).to_have_value("mine")


def test_a_label_that_was_not_saved_says_so_until_enter_saves_it(console, captures):
    first, second = console.cards.nth(0), console.cards.nth(1)
    console.cut("**/captures/*")
    first.get_by_label("Label").fill("lost")
    second.get_by_label("Label").fill("kept")
    console.page.keyboard.press("Enter")
    expect(console.page.get_by_text("Label saved.")).to_be_visible()
    expect(console.alert).to_contain_text("Label \"lost\" wasn't saved. The service can't be reached.")
    expect(first).to_contain_text("Not saved")
    expect(second).not_to_contain_text("Not saved")

    first.get_by_label("Label").press("Enter")
    expect(console.alert).to_have_count(0)
    expect(first).not_to_contain_text("Not saved")
    assert {each["label"] for each in captures()} == {"lost", "kept", None}
    console.button("Undo").click()
    expect(console.page.get_by_text("Undone.")).to_be_visible()
    assert {each["label"] for each in captures()} == {"kept", None}


def test_a_job_whose_answer_was_lost_is_submitted_once(console, name):
    console.api.trained(name=name)
    console.api.upload(blobs(2)[0], name=name)
    console.sign_in()
    console.open(f"{name}/data")
    console.cut("**/update", once_sent=True)
    console.button("Start an update").click()
    console.button("Try again").click()
    console.shows("Version 2 is active")
    expect(console.alert).to_have_count(0)
    assert [job["kind"] for job in console.api.items("/v1/jobs", model=name)] == ["update", "train"]


def test_a_round_of_questions_outlasts_slips_and_a_cut_and_can_be_ended(console, name):
    page, api = console.page, console.api
    api.create(name)
    api.upload(blobs(0, 1)[0], name=name)
    api.run("queries", {"budget": 3}, name=name)
    asked = [query["sample_id"] for query in api.items(f"/v1/models/{name}/queries")]
    console.sign_in()
    console.open(f"{name}/label")
    console.button("Answer those").click()
    console.shows("1 of 3")
    page.keyboard.insert_text("x")
    for key in ("Home", "Delete", "Delete"):
        page.keyboard.press(key)
    console.shows("1 of 3")

    console.cut("**/labels")
    console.enter("one")
    expect(console.alert).to_contain_text("Answer 1 wasn't saved")
    page.keyboard.press("Enter")
    expect(console.alert).to_have_count(0)
    console.button("End this round").click()
    console.button("Go on with the 2 left").click()
    console.enter("two")
    console.enter("a slip")
    console.shows("saved, for the next update")
    page.keyboard.press("Enter")
    console.button("Back to the last question").click()
    console.enter("three")
    console.shows("3 answers are saved")
    assert [api.get(f"/v1/models/{name}/samples/{each}")["label"] for each in asked] == [
        "one",
        "two",
        "three",
    ]
    assert len(api.items("/v1/jobs", model=name)) == 1


def test_storing_from_a_stale_page_keeps_the_ids_and_the_click_after_typing_counts(console, name):
    page, api = console.page, console.api

    def file(kind):
        rows = [f"{kind}-{at},{','.join(map(str, row))}" for at, row in enumerate(blobs(kind)[0])]
        return "\n".join(["ref,a,b,c,d", *rows])

    api.create(name)
    console.sign_in()
    console.open(f"{name}/data")
    other = console.other_tab()
    other.sign_in()
    other.open(f"{name}/data")
    console.drop_file("monday.csv", file(0))
    console.shows("Read as")
    page.get_by_label("Id column").fill("ref")
    console.button("Store and learn").click()
    console.shows("Version 1 is active")
    first = {each["id"] for each in api.items(f"/v1/models/{name}/prototypes")}

    other.shows("60 samples stored")
    other.drop_file("tuesday.csv", file(1))
    expect(other.page.get_by_label("Id column")).to_have_value("ref")
    other.button("Store and learn").click()
    other.shows("Version 2 is active")
    assert first < {each["id"] for each in api.items(f"/v1/models/{name}/prototypes")}
    api.get(f"/v1/models/{name}/samples/0-0")

    other.button("Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_what_would_be_erased_or_retired_is_said_first(console, name):
    page, api = console.page, console.api
    api.trained(name=name)
    last = api.upload(*blobs(2), name=name)
    api.run("update", name=name)
    console.sign_in()
    console.open(f"{name}/settings")
    page.get_by_label("Keep samples").select_option("until_learned")
    page.get_by_label("Inactive versions").fill("0")
    console.button("Save").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("180 stored samples will be erased. 1 inactive version will be erased.")
    console.confirm("Cancel")
    console.shows("Not saved yet")
    api.call("PATCH", f"/v1/models/{name}/prototypes/0", {"name": "the small one"})
    api.call("PATCH", f"/v1/models/{name}", {"settings": {"keep_versions": 5}})
    console.button("Grow").click()
    expect(dialog).to_contain_text(re.compile("is retired.*You can roll back.*the small one"))
    console.confirm("Cancel")
    expect(page.get_by_label("Inactive versions")).to_have_value("0")  # typing outlasts another's change
    api.call("PATCH", f"/v1/models/{name}", {"settings": {"keep_versions": 0}})
    console.button("Train from nothing").click()
    expect(dialog).to_contain_text(re.compile("version 2 will be erased.*pass on only if.*the small one"))
    console.confirm("Cancel")

    api.call("PATCH", f"/v1/models/{name}/prototypes/1", {"name": "the other"})
    console.open(f"{name}/prototypes")
    for prototype in (0, 1):
        page.get_by_label(f"Select prototype {prototype}").check()
    console.button("Merge").click()
    expect(dialog).to_contain_text(re.compile("would be lostthe .*pass onthe "))
    console.confirm("Cancel")

    api.call("POST", f"/v1/models/{name}/labels", {"labels": [{"sample_id": f"{last}:0", "label": "new"}]})
    console.open(f"{name}/data")
    console.button("Erase").first.click()
    expect(dialog).to_contain_text("Erase 60 samples?The model has not learned 1 label yet")
    console.confirm("Cancel")
    console.button("Exclude").first.click()
    console.shows("Excluded", "still in the model")
    expect(console.button("Include")).to_be_focused()
    page.keyboard.press("Control+z")
    expect(console.button("Exclude")).to_have_count(2)

    page.goto(f"{console.service.url}/docs")
    erasing = page.locator("details").filter(has_text="DELETE/v1/models/{name}").first
    erasing.locator("summary").click()
    erasing.get_by_label("name", exact=True).fill(name)
    erasing.get_by_role("button", name="Send").click()
    console.confirm("Cancel")
    assert api.get(f"/v1/models/{name}")["settings"]["retention"] == "keep"
