"""The preview's columns."""

from uuid import uuid4

from playwright.sync_api import expect

from tests.harness.customers import customers


def test_each_reading_shows_and_can_be_changed(console):
    page, name = console.page, f"m{uuid4().hex}"
    declared = {"name": "status", "type": "number"}
    console.api.call("POST", "/v1/models", {"name": name, "input": {"kind": "table", "columns": [declared]}})
    console.sign_in()
    console.open(f"{name}/data")
    console.drop_file("day.csv", customers().to_csv(index=False))
    console.shows("Left out because it only counts up", "Spellings such as 'North' and 'north' count as one")
    expect(page.get_by_label("Durations: wait")).to_be_checked()
    expect(page.get_by_label("No reading: visits")).to_have_value("-9999")
    page.get_by_label("Log scale: spend").uncheck()
    page.get_by_label("No reading: visits").fill("-9999 0")
    page.get_by_label("Case and spaces count: site").check()
    page.get_by_label("Type of total").select_option("number")
    page.get_by_label("Log scale: total").check()
    console.button("Store only").click()
    console.shows("240 samples stored")
    columns = console.api.get(f"/v1/models/{name}")["columns"]
    assert [{field: column[field] for field in column if field != "reason"} for column in columns] == [
        {"name": "spend", "type": "number"},
        {"name": "visits", "type": "number", "missing": [-9999, 0]},
        declared,
        {"name": "wait", "type": "number", "duration": True},
        {"name": "site", "type": "category", "exact": True},
        {"name": "total", "type": "number", "log": True},
    ]
