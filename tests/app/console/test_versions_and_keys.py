"""Versions and keys, under a cut network, a double click, a second tab and a reload."""

from playwright.sync_api import expect

from tests.harness.api import blobs


def in_dialog(console, verb):
    return console.page.get_by_role("dialog").get_by_role("button", name=verb, exact=True)


def test_a_rollback_says_what_it_costs_and_happens_once(console, name):
    page, api, path = console.page, console.api, f"/v1/models/{name}"
    api.trained(name=name)
    api.upload(*blobs(2, rows=40), name=name)
    erased = api.upload(*blobs(3, rows=30), name=name)
    api.run("update", name=name)
    api.call("DELETE", f"{path}/batches/{erased}")
    console.sign_in()
    console.open(f"{name}/versions")
    other = console.other_tab()
    other.sign_in()
    other.open(f"{name}/versions/1")

    console.button("Roll back to version 1").dblclick()
    expect(page.get_by_role("dialog")).to_contain_text(
        "40 samples that it hasn't learned will wait for the next update. "
        "30 samples that it hasn't learned will be lost to it for good"
    )
    console.cut("**/activate", once_sent=True)
    in_dialog(console, "Roll back").click()
    expect(console.alert).to_contain_text("can't be reached")
    in_dialog(console, "Roll back").dblclick()
    console.shows("Version 1 answers requests")
    expect(other.page.get_by_role("heading", level=1)).to_have_text("Version 1 Active")
    expect(other.button("Prune")).to_have_count(0)
    assert [each["version"] for each in api.items(f"{path}/activations")] == [1, 2, 1]
    console.button("Undo").click()
    console.shows("Version 2 answers requests")

    other.button("Prune").click()
    other.cut("**/versions/1")
    in_dialog(other, "Erase").click()
    expect(other.alert).to_contain_text("can't be reached")
    other.confirm("Erase")
    expect(console.button("Roll back to version 1")).to_have_count(0)
    page.reload()
    expect(page.get_by_role("row").filter(has=console.link("Version 1"))).to_contain_text("Pruned")


def test_compare_opens_on_the_held_version_and_shows_what_it_forgets(console, name):
    page, api = console.page, console.api
    api.trained(name=name, keep_versions=0)
    for seed in (1, 2):
        api.upload(blobs(0, rows=100, seed=seed)[0], ["usurper"] * 100, name=name)
        job = api.run("update", name=name)
        assert not job["activated"], job
    console.sign_in()
    console.open(f"{name}/compare")
    expect(page.get_by_label("From", exact=True)).to_have_value("1")
    expect(page.get_by_label("To", exact=True)).to_have_value("3")
    expect(page.get_by_role("row").nth(1)).to_contain_text("Forgetting")
    console.button("Activate version 3").click()
    expect(page.get_by_role("dialog")).to_contain_text("version 1 will be erased")
    console.confirm("Activate")
    expect(page.get_by_text("Version 3 is active.", exact=True)).to_be_visible()
    expect(console.button("Undo")).to_have_count(0)


def test_an_export_is_imported_once_and_grow_at_the_limit_says_so(console, name):
    page, api = console.page, console.api
    api.trained(name=name, max_prototypes=2)
    console.sign_in()
    console.open(f"{name}/jobs/{api.run('grow', name=name)['id']}")
    console.shows('At 2 prototypes, the model had reached "Most prototypes"')
    console.open(f"{name}/versions/1")
    with page.expect_download() as export:
        console.button("Export").click()
    file = export.value.path().read_bytes()

    console.link("All versions").click()
    console.button("Import").click()
    console.expected_failures.append("status of 422")
    console.choose_file("notes.gmat", b"not a model")
    in_dialog(console, "Import").click()
    expect(console.alert).to_contain_text("model file")
    console.choose_file(export.value.suggested_filename, file)
    console.cut("**/import?*", once_sent=True)
    in_dialog(console, "Import").click()
    expect(console.alert).to_contain_text("can't be reached")
    in_dialog(console, "Import").dblclick()
    console.shows("Compare versions", "imported without being activated")
    assert [each["status"] for each in api.items(f"/v1/models/{name}/versions")] == ["active", "held"]

    page.goto(f"{console.service.url}/#/")
    console.button("Import").click()
    console.choose_file(f"{name}.copy-7.gmat", file)
    console.confirm("Import")
    expect(page.get_by_role("heading", level=1)).to_have_text("Version 1 Active")
    assert api.get(f"/v1/models/{name}.copy")["prototypes"] == 2


def test_a_key_is_made_once_and_its_secret_goes_only_with_it(console, name):
    page, api = console.page, console.api
    other = console.other_tab()
    for tab in (other, console):
        tab.sign_in()
        tab.link("Keys").click()
    rows, secrets = page.get_by_role("row").filter(has_text=name), page.locator(".secret")
    console.button("New key").dblclick()
    page.get_by_label("Name", exact=True).fill(name)
    console.cut("**/admin/keys", once_sent=True)
    page.keyboard.press("Enter")
    expect(console.alert).to_contain_text("can't be reached")
    in_dialog(console, "Create").dblclick()
    expect(rows).to_have_count(1)
    console.button("New key").click()
    page.get_by_label("Name", exact=True).fill(name)
    expect(page.get_by_role("dialog")).to_contain_text("Another key has this name")
    console.confirm("Create")
    expect(rows).to_have_count(2)
    first, second = secrets.all_inner_texts()
    ids = [
        api.call("GET", "/v1/me", headers={"Authorization": f"Bearer {key}"})["id"] for key in (first, second)
    ]
    expect(rows.locator("code")).to_have_text(ids)

    other.button(f"Revoke {name} {ids[0]}").click()
    other.cut(f"**/keys/{ids[0]}", once_sent=True)
    in_dialog(other, "Revoke").click()
    expect(other.alert).to_contain_text("can't be reached")
    other.expected_failures.append("status of 404")
    other.confirm("Revoke")
    expect(secrets).to_have_text([second])
    page.reload()
    expect(rows.locator("code")).to_have_text(ids[1:])
    expect(secrets).to_have_count(0)
