"""Where a photo is at fault, in the shell and over HTTP, with the default backbone."""

import json
import zipfile
from importlib.util import find_spec
from pathlib import Path
from uuid import uuid4

import numpy as np
import pytest
from PIL import Image

from gmat.client import Client, overlay
from gmat.records import Box, HeatMap, Peak
from tests.harness.photos import SIDE, file_of, surface, surfaces
from tests.harness.processes import missing


@pytest.fixture(scope="module")
def model(service):
    if find_spec("transformers") is None:
        missing("transformers")
    with Client(service.url, service.key) as client:
        client.create(name := f"m{uuid4().hex}", input={"photo_side": SIDE})
        client.learn(name, surfaces(np.random.default_rng(0), 12, "blue"))
    return name


def test_a_folder_scores_to_a_sheet_whose_alarms_say_and_show_where(gmat, model):
    rng = np.random.default_rng(1)
    Path("today").mkdir()
    Path("today/good.png").write_bytes(file_of(surface(rng, "blue")))
    Path("today/spot.bmp").write_bytes(file_of(surface(rng, "blue", (225, 15), (0, 0, 0)), "BMP"))
    good, bad = gmat("assign", model, "today", "--heat-maps", "maps").rows
    assert (good["is_novel"], good["heat_map"]) == ("false", "")
    assert (bad["file"], bad["heat_map"]) == ("spot.bmp", "maps/spot.bmp.heat.jpg")
    assert "pixels at the top right is unlike the photos learned" in bad["reason"]
    red = np.asarray(Image.open(bad["heat_map"]))[..., 0]
    assert red[5:25, 205:218].mean() > 100 > 70 > red[80:, :60].mean()
    assert "elsewhere" in gmat("explain", model, "today", "--heat-maps", "today/maps", status=2).err


def test_the_names_in_a_zip_stay_in_the_folder_and_apart(gmat, model):
    with zipfile.ZipFile("two.zip", "w") as archive:
        for name in ("a/b.png", "A_b.png"):
            archive.writestr(name, file_of(surface(np.random.default_rng(2), "blue")))
    rows = json.loads(gmat("explain", model, "two.zip", "--heat-maps", "maps", "--format", "json").out)
    assert {row["heat_map"].lower() for row in rows} == {"maps/a_b.png.heat.jpg", "maps/a_b.png-2.heat.jpg"}
    assert [(row["features"]["heat_map"]["width"], row["deviating"]) for row in rows] == [(240, "")] * 2


def test_an_input_shows_no_side_that_was_not_given_since_old_clients_refuse_it(api):
    api.http.post("/v1/models", json={"name": "m"})
    photo = file_of(surface(np.random.default_rng(0)))
    stored = api.http.post("/v1/models/m/batches", content=photo, headers={"Content-Type": "image/png"})
    shown = api.http.get("/v1/models/m").json()["input"]
    assert stored.json()["input"]["photo_side"] == 672 and "photo_side" not in shown
    assert api.http.patch("/v1/models/m", json={"input": shown}).status_code == 200


def test_an_overlay_tints_only_the_hot_cells_of_a_deep_photo():
    box = Box(left=100, top=0, right=200, bottom=100)
    heat = HeatMap(width=200, height=100, values=[[0.2, 2]], peak=Peak(x=150, y=50, value=2), box=box)
    drawn = overlay(file_of(np.full((100, 200), 1638, np.uint16), "TIFF"), heat)
    assert drawn.size == (200, 100)
    assert [drawn.getpixel((x, 50)) for x in (20, 100, 170)] == [(102, 102, 102), (255, 0, 0), (163, 61, 61)]
