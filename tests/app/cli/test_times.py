"""Times, meta fields and text columns from the shell."""

from pathlib import Path

from gmat.client import Client

DAY = "opened,customer,subject,body\n{0}/03/2025 09:00,007,Card,It is lost\nsoon,008,Fee,It is high\n"


def test_the_next_days_file_needs_no_options(gmat, name):
    Path("first.csv").write_text(DAY.format(25))
    Path("next.csv").write_text(DAY.format("02"))
    options = "--time-column", "opened", "--meta-column", "customer", "--time-zone", "Asia/Tokyo"
    texts = "--text-column", "subject", "--text-column", "body"
    assert "'soon'" in gmat("upload", name, "first.csv", *options, *texts, status=1).err
    gmat("upload", name, "first.csv", *options, *texts, "--set-aside", "bad.csv")
    batch = gmat("upload", name, "next.csv", "--set-aside", "bad.csv").out.strip()
    with Client() as client:
        (sample,) = client.samples(name, batch)
    assert sample.sample == "Card\n\nIt is lost"
    assert (sample.time.isoformat(), sample.meta) == ("2025-03-02T00:00:00+00:00", {"customer": "007"})


def test_a_time_column_makes_a_series_only_if_asked(gmat, name):
    Path("day.csv").write_text("at,heat\n2025-03-09 16:30,1.5\n2025-03-09 16:31,1.7\n")
    assert "2025-03-09 16:30:00 UTC" in gmat("preview", name, "day.csv", "--time-column", "at").err
    with Client() as client:
        assert client.model(name).input is None
        gmat("upload", name, "day.csv", "--time-column", "at", "--series")
        assert client.model(name).input["series"]["time"] == "at"
