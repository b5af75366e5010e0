"""The API reference. Every operation of the OpenAPI document is sent from it, as the page fills it in."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.harness.api import PATIENCE_SECONDS, eventually
from tests.harness.webhooks import Receiver

MODEL, ADMIN_MODEL = "/v1/models/example", "/v1/admin/models/example"

# One call does an operation's clicks, since there are a hundred operations.
UNTIL = f"""const until = async (ask, end = Date.now() + {1000 * PATIENCE_SECONDS}) => {{
    while (!ask()) {{
        if (Date.now() > end) throw new Error(`Gave up waiting for ${{ask}}`);
        await new Promise((go) => setTimeout(go, 10));
    }}
}};"""
OPEN = f"""async (box) => {{
    {UNTIL}
    box.open ? box.dispatchEvent(new Event("toggle")) : (box.open = true);
    await until(() => box.querySelector("form") && !box.querySelector("[aria-busy]"));
}}"""
SEND = f"""async (box) => {{
    {UNTIL}
    const form = box.querySelector("form");
    const unfilled = form.querySelector(":invalid");
    if (unfilled) return `There is no example of ${{unfilled.closest("label").textContent}}`;
    form.querySelector("button.primary").click();
    await until(() => !form.ariaBusy);
    const dialog = document.querySelector("dialog[open]");
    dialog?.querySelector("button:last-child").click();
    await until(() => !dialog?.querySelector("[aria-busy]"));
    return (dialog?.querySelector("[role=alert]") ?? form.querySelector("pre, [role=alert]")).textContent;
}}"""


class Reference:
    def __init__(self, console):
        self.console, self.page, self.api = console, console.page, console.api
        self.page.goto(f"{console.service.url}/docs")
        self.page.get_by_label("Key").fill(console.service.key)

    def open(self, operation_id):
        box = self.page.locator(f"details#{operation_id}")
        box.evaluate(OPEN)
        return box

    def make_example(self):
        self.api.http.delete(MODEL)
        self.console.button("Make the example model").click()
        expect(self.page.locator("button[aria-busy]")).to_have_count(0)
        expect(self.console.alert).to_have_count(0)
        eventually(lambda: self.api.items(f"{MODEL}/captures"), "the capture")


@pytest.fixture
def reference(console):
    yield Reference(console)
    for name in ("example", "digits", "example-images", "example-slow"):
        console.api.http.delete(f"/v1/models/{name}")


def choose(box, name, content):
    box.get_by_label("File", exact=True).set_input_files({"name": name, "mimeType": "", "buffer": content})


def on_images(api, box):
    api.create("example-images")
    api.upload(np.arange(32).reshape(2, 4, 4).tolist(), ["dark", "light"], name="example-images")
    api.run("train", name="example-images")
    box.get_by_label("name", exact=True).fill("example-images")


def on_an_unfinished_job(api, box):
    api.create("example-slow", encoder="mlp", training_steps=1_000_000, max_epochs=10_000, patience=1000)
    api.upload(np.random.default_rng(0).normal(size=(1000, 2)).tolist(), name="example-slow")
    box.get_by_label("id", exact=True).fill(api.submit("train", name="example-slow"))


def with_an_export(api, box):
    choose(box, "example.gmat", api.http.get(f"{ADMIN_MODEL}/versions/2/export").content)


# What the example model can't give.
PREPARED = {
    "get_prototype_image": on_images,
    "cancel_job": on_an_unfinished_job,
    "import_version": with_an_export,
}


def in_order(operation):
    """Deletions come last, and the innermost first, so that the others find something there."""
    method, path, _ = operation
    return (True, -len(path)) if method == "delete" else (False, 0)


def test_every_example_works_as_it_stands(reference):
    api, refused = reference.api, {}
    paths = api.get("/openapi.json")["paths"]
    operations = [(method, path, spec) for path, methods in paths.items() for method, spec in methods.items()]
    expect(reference.page.locator("details")).to_have_count(len(operations))
    reference.console.expected_failures.append("status of 4")  # told below, with the operation

    def refusal(box):
        status, _, body = box.evaluate(SEND).partition("\n")
        if status == "202":
            return api.wait(json.loads(body)["id"])["error"]
        return None if status.startswith("2") else f"{status} {body}"

    def try_out(spec):
        """Why it was refused, as it stands or with a file."""
        name = spec["operationId"]
        box = reference.open(name)
        if name in PREPARED:
            PREPARED[name](api, box)
        if name == "create_webhook":  # no test may reach another host
            body = json.loads(box.get_by_label("JSON body").input_value())
            box.get_by_label("JSON body").fill(json.dumps(body | {"url": receiver.url}))
        why = refusal(box)
        if not why and "multipart/form-data" in spec.get("requestBody", {}).get("content", {}):
            box.get_by_label("JSON body").fill("is not sent")
            choose(box, "samples.csv", b"0.1,2.0\n0.3,1.8\n")
            why = refusal(box)
        box.evaluate("(box) => box.lastChild.remove()")
        return why

    reference.make_example()
    with Receiver() as receiver:
        for method, path, spec in sorted(operations, key=in_order):
            if try_out(spec):  # an earlier example may have replaced or erased what this one names
                reference.make_example()
                refused[method, path] = try_out(spec)
    assert {operation: why for operation, why in refused.items() if why} == {}


def test_lists_read_as_lists_and_a_deletion_says_how_much_first(reference):
    console, page, api = reference.console, reference.page, reference.api
    row = reference.open("add_batch").get_by_role("row").filter(has=page.get_by_text("ids", exact=True))
    expect(row).to_contain_text("list of (string | number) | null")

    api.create("example")
    api.upload([[0, 1]] * 3, name="example")
    deletion = reference.open("delete_model")
    deletion.get_by_role("button", name="Send").dblclick()
    expect(page.get_by_role("dialog")).to_contain_text("DELETE /v1/models/example?")
    expect(page.get_by_role("dialog")).to_contain_text("It has 3 stored samples.")
    page.keyboard.press("Enter")  # which is Cancel
    console.button("Make the example model").click()
    expect(page.get_by_role("dialog")).to_contain_text("Its 3 stored samples")
    console.confirm("Cancel")
    assert api.get(MODEL)["stored_rows"] == 3

    lookup = reference.open("get_model")
    lookup.get_by_role("button", name="Send").click()
    expect(lookup.locator("pre")).to_contain_text('"stored_rows": 3')
    console.cut(f"**{MODEL}")
    lookup.get_by_role("button", name="Send").click()
    expect(console.alert).to_contain_text("No answer came")
    expect(lookup.locator("pre")).to_have_count(0)
