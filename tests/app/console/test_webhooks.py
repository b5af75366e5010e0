"""Webhooks, and keys that are limited to models."""

from playwright.sync_api import expect
from standardwebhooks import Webhook

from tests.harness.webhooks import Receiver


def test_a_limited_admin_makes_tests_and_deletes_a_webhook(console):
    page, api, name = console.page, console.api, "console-hooked"
    for each in (name, "console-unseen"):
        api.create(each)
    console.sign_in()
    console.link("Keys").click()
    console.button("New key").click()
    page.get_by_label("Name", exact=True).fill("one model")
    page.get_by_label("Scope").select_option("admin")
    page.get_by_label(name).check()
    console.confirm("Create")
    expect(page.get_by_role("row").filter(has_text="one model")).to_contain_text(name)
    page.goto(f"{console.service.url}/#key={page.locator('.secret').inner_text()}")
    expect(console.cards).to_have_count(1)
    expect(console.button("New model")).to_have_count(0)

    with Receiver() as receiver:
        console.link("Webhooks").click()
        console.button("New webhook").click()
        page.get_by_label("Address").fill(f"{receiver.url}/hook")
        expect(page.get_by_role("option")).to_have_text([name])
        page.get_by_label("Surge").check()
        page.get_by_role("button", name="Create").dblclick()
        secret = page.locator(".secret").inner_text()
        (made,) = [hook for hook in api.items("/v1/admin/webhooks") if hook["model"] == name]
        assert made["types"] == ["kind_surged"]

        console.link(receiver.url).click()
        console.shows("Nothing sent yet")
        receiver.status = 500
        console.button("Test").click()
        expect(console.alert).to_contain_text("500")
        receiver.status = 204
        page.keyboard.press("Enter")
        console.shows("Delivered", "Failed")
        expect(console.alert).to_have_count(0)
        Webhook(secret).verify(receiver.received[-1].body, receiver.received[-1].headers)
    console.button("Delete").click()
    console.confirm("Delete")
    console.shows("No webhooks yet")
