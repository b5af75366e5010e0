"""Where a photo is unusual."""

import numpy as np
import pytest
from playwright.sync_api import expect

from gmat.client import Client
from tests.harness.photos import SIDE, SIZE, file_of, save_resnet, surface, surfaces


@pytest.fixture
def served(serve, tmp_path):
    return serve(GMAT_IMAGE_MODEL=save_resnet(tmp_path / "resnet"))


def test_the_heat_map_and_its_box_lie_on_the_flaw(console):
    page, rng, spot = console.page, np.random.default_rng(0), (190, 30)
    with Client(console.service.url, console.service.key) as client:
        client.learn(
            "tiles", surfaces(rng, 40), input={"kind": "image", "backbone": "default", "photo_side": SIDE}
        )
    console.sign_in()
    console.open("tiles/try")
    console.choose_file("flawed.webp", file_of(surface(rng, spot=spot), "WEBP", lossless=True))
    console.shows("Novel.", "Where")
    photo, box = (page.locator(part).bounding_box() for part in (".heat > .picture", ".heat .box"))
    x, y = (photo[at] + photo["width"] * along / SIZE[0] for at, along in zip("xy", spot, strict=True))
    assert box["x"] < x < box["x"] + box["width"] and box["y"] < y < box["y"] + box["height"]
    assert box["width"] < photo["width"] / 2

    heat = page.get_by_role("img", name="Heat map")
    opacity = """(canvas, [x, y]) =>
        canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1).data[3]"""
    assert heat.evaluate(opacity, [spot[0] / SIZE[0], spot[1] / SIZE[1]]) > heat.evaluate(opacity, [0.2, 0.7])
    page.get_by_label("Show the heat map").uncheck()
    expect(heat).to_be_hidden()
