"""The preview's columns."""

from playwright.sync_api import expect

from tests.harness.customers import customers


def test_each_reading_shows_and_can_be_changed(console, name):
    page = console.page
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


def test_text_time_and_meta_columns_are_chosen_and_free_text_is_pointed_out(console, name):
    page, api = console.page, console.api
    rows = [
        f"Order {n},The parcel number {n} has still not come to my door,03/04/2025 10:{n},ann,EU,{n % 3},x"
        for n in range(10, 50)
    ]
    api.create(name)
    console.sign_in()
    console.open(f"{name}/data")
    console.drop_file("desk.csv", "\n".join(["topic,note,sent,agent,region,level,flag", *rows]))
    console.shows("Left out because it looks like free text. To learn from it, choose the type Text.")
    page.get_by_label("Type of note").select_option("Text")
    page.get_by_label("Text column").fill("topic")
    page.get_by_label("Another column of text").fill("note")
    page.get_by_label("Meta columns").fill("agent")
    page.get_by_label("Another meta column").fill("region")
    console.shows("Kept as metaagentregion")
    console.expected_failures.append("status of 422")
    page.get_by_label("Time column").fill("sent")
    page.get_by_label("Order of dates").select_option("Day, month, year")  # which the refusal unfolds
    page.get_by_label("Time zone").fill("Europe/Berlin")
    console.button("Store only").click()
    console.shows("40 samples stored")
    (batch,) = api.items(f"/v1/models/{name}/batches")
    first = api.get(f"/v1/models/{name}/samples/{batch['id']}:0")
    assert first["sample"].startswith("Order 10") and first["sample"].endswith("to my door")
    assert (first["time"], first["meta"]) == ("2025-04-03T08:10:00Z", {"agent": "ann", "region": "EU"})


def test_a_refused_or_wrong_first_file_is_no_dead_end(console, name):
    page, api = console.page, console.api
    api.create(name)
    console.sign_in()
    console.open(f"{name}/data")
    console.expected_failures += ["status of 422", "status of 409"]
    console.drop_file("wrong.csv", "\n".join(["line,load", *(f"{n},2.5" for n in [1, 2, 7] * 3), "7B,3.5"]))
    expect(console.alert).to_contain_text("has '7B'")
    page.get_by_label("Type of line").select_option("Category")
    console.button("Store only").click()
    console.link("wrong.csv").click()
    expect(console.cards.last).to_contain_text("7B")
    page.go_back()
    console.button("Erase").click()
    console.confirm("Erase")
    expect(page.get_by_text("0 samples stored", exact=True)).to_be_visible()  # and not "10 samples stored"

    def readings(hours):
        return "\n".join(
            ["ref,at,pump,flow", *(f"r{n},2025-03-01 {n:02}:00,P{n % 2},{n % 5}.5" for n in hours)]
        )

    console.drop_file("right.csv", readings(range(20)))
    page.get_by_label("Id column").fill("ref")
    page.get_by_label("A series").check()
    expect(console.alert).to_contain_text('A series needs a "Time column"')
    page.get_by_label("Time column", exact=True).fill("at")
    page.get_by_label("Entity column").fill("pump")
    console.button("Store only").click()
    console.shows("20 samples stored")
    assert api.get(f"/v1/models/{name}")["input"]["series"] == {"time": "at", "entity": "pump", "window": 16}

    console.drop_file("overlapping.csv", readings(range(18, 24)))
    console.button("Store only").click()
    expect(console.alert).to_contain_text('tick "Leave out rows whose id is stored"')
    page.get_by_label("Leave out rows").check()
    console.button("Store only").click()
    console.shows("24 samples stored")
