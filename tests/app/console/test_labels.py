"""Doubts, corrections, slips, and two people at once."""

from playwright.sync_api import expect

from tests.harness.api import blobs
from tests.harness.browser import Console


def test_doubts_outlast_a_reload_and_are_corrected_or_kept(console, name):
    page, api = console.page, console.api
    samples, labels = blobs(0, 1)
    labels[0] = labels[1] = "kind1"
    api.create(name)
    api.upload(samples, labels, name=name)
    api.run("train", name=name)
    console.sign_in("write")
    console.open(f"{name}/doubts")
    console.button("Check the labels").click()
    expect(console.cards).to_have_count(2)
    first, second = (each.get_attribute("data-key") for each in console.cards.all())
    console.button("Use theirs").first.dblclick()
    expect(console.cards.first.locator(".sample-label")).to_contain_text("kind0pending")
    page.keyboard.press("Control+z")
    expect(console.button("Use theirs")).to_have_count(2)
    console.button("Use theirs").first.click()
    expect(console.button("Use theirs")).to_have_count(1)

    page.reload()
    expect(console.cards).to_have_count(1)
    other = console.other_tab()
    other.sign_in()
    other.open(f"{name}/doubts")
    console.cut("**/labels", once_sent=True)
    console.button("Keep this label").click()
    expect(console.alert).to_be_visible()
    expect(console.main).not_to_contain_text("confirmed")
    console.button("Try again").click()
    for tab in (console, other):
        tab.shows("confirmed")
    page.reload()
    console.shows("No label looks doubtful")
    settled = [api.get(f"/v1/models/{name}/samples/{each}") for each in (first, second)]
    assert [(each["label"], each["kept"]) for each in settled] == [("kind0", False), ("kind1", True)]


def test_any_label_is_changed_or_withdrawn_and_a_slip_or_anothers_word_is_told(console, name):
    page, api, dialog = console.page, console.api, console.page.get_by_role("dialog")
    batch = api.trained(name=name)
    address = f"/v1/models/{name}/samples/{batch}:0"

    def theirs(label):
        answer = {"sample_id": f"{batch}:0", "label": label}
        api.call("POST", f"/v1/models/{name}/labels", {"labeller": "ann", "labels": [answer]})

    console.sign_in("write")
    console.open(f"{name}/data/{batch}")
    card = console.cards.first
    theirs("unlearned")
    card.get_by_role("button", name="Change").click()
    expect(dialog.locator("option[value=unlearned]")).to_have_count(1)
    console.expected_failures.append("status of 409")
    console.enter("Kind1")
    expect(console.alert).to_contain_text("now has the label 'unlearned', from ann")
    assert api.get(address)["label"] == "unlearned"
    page.keyboard.press("Enter")
    expect(page.locator(".toast.warn")).to_contain_text("'kind1'")
    expect(console.button("Undo")).to_have_count(0)  # which would bring back neither's label

    card.get_by_role("button", name="Change").click()
    page.keyboard.press("Backspace")
    console.confirm("Save")
    expect(card).to_contain_text("Withdrawn, pending")
    assert api.get(address)["label"] is None

    console.open(f"{name}/prototypes")
    card.get_by_role("button", name="Label").click()
    page.keyboard.press("Backspace")
    console.confirm("Save")
    expect(card).to_contain_text("withdrawn, pending")
    page.reload()
    expect(card).to_contain_text("withdrawn, pending")


def test_two_people_with_one_key_get_their_own_questions_and_keep_them_over_a_reload(console, browser, name):
    api, path = console.api, f"/v1/models/{name}"
    api.create(name)
    api.upload(blobs(0, 1)[0], name=name)
    with browser.new_context() as context:
        other = Console(context.new_page(), console.service)
        for person, who in ((other, "ann"), (console, "bob")):
            person.sign_in()
            person.open(f"{name}/label")
            person.page.get_by_label("Your name").fill(who)
            person.page.get_by_label("How many").fill("4")
            person.button("Pick samples").click()
            person.shows("1 of 4")
        anns, bobs = (
            [each["sample_id"] for each in api.items(f"{path}/queries", labeller=who)]
            for who in ("ann", "bob")
        )
        assert len({*anns, *bobs}) == 8
        other.page.get_by_role("button", name="Skip").dblclick()
        other.shows("2 of 4")
        other.enter("stolen")
        other.button("End this round").click()
        other.shows("1 answer is saved")
    assert other.faults == []
    assert [each["sample_id"] for each in api.items(f"{path}/queries")] == bobs

    console.page.reload()
    expect(console.page.get_by_role("option")).to_have_text(["stolen"])
    api.call(
        "POST", f"{path}/labels", {"labeller": "ann", "labels": [{"sample_id": bobs[0], "label": "hers"}]}
    )
    console.expected_failures.append("status of 409")
    for label in ("his", "Stolen"):
        console.enter(label)
    console.shows("Answer 1 wasn't saved", "from ann", "Answer 2 is saved", "'stolen'")
    console.page.keyboard.press("Delete")
    console.button("Undo").click()
    console.shows("3 of 4")
    console.button("Go back to it").last.click()
    console.enter("stolen")
    console.button("End this round").click()
    console.shows("Go on with the 3 left")
    found = [api.get(f"{path}/samples/{each}") for each in bobs[:3]]
    assert [(each["label"], each["irrelevant"]) for each in found] == [
        ("hers", False),
        ("stolen", False),
        (None, False),
    ]
