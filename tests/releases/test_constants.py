"""A stored model answers by the constants in its file, and the fixtures show a change in any of them."""

import re
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from gmat import GMAT, constants
from gmat.inputs import as_samples, conforming, infer_spec, photos
from gmat.mixture import file
from tests.harness.processes import missing
from tests.releases.answers import BACKBONES, CASES, HERE, check, stored

# For each constant: another value, and a model of 0.1.0 that depends on it.
RETUNED = {
    "narrow": (33, "narrowest_wide"),
    "shared_noise": (2.75, "digits"),
    "shared_volume": (0.3, "digits"),
    "unvaried_noise": (0.012, "digits"),
    "borrowed_rows": (2.5, "leaves"),
    "small_leaf_noise": (0.04, "table"),
    "label_smoothing": (1.2, "leaves"),
    "floor": (0.0012, "widest_narrow"),
    "step_floor": (0.22, "table"),
    "largest_side": (30, "large_images"),
    "filter_side": (30, "colour_images"),
    "edge_variance": (0.6, "colour_images"),
    "ridge_variance": (1.2, "colour_images"),
    "pooling_grid": (6, "colour_images"),
    "pooling_width": (1.9, "colour_images"),
    "pixel_weight": (0.09, "colour_images"),
    "colour_weight": (2.2, "colour_images"),
    "token_limit": (256, "text"),
    "piece_limit": (2, "text"),
    "code_floor": (0.5, "paper_cnn"),
    "reach": (3.5, "leaves"),
    "faulty": (5, "table"),
    "explained_noise": (0.003, "digits"),
    "least_pixel_spread": (0.06, "colour_images"),
    "wild": (6, "table"),
    "deviant": (3, "digits"),
    "deviant_if_familiar": (4, "table"),
}
# No fixture has both a network and gaps, a strict rate, or a blank probe. Tests of their own stand in.
UNPROBED = ("gap_refills", "tail_rows", "fault_score")


def need(name):
    if name in BACKBONES and find_spec("transformers") is None:
        missing("transformers")


@pytest.mark.parametrize(
    ("constant", "value", "name"),
    [
        *((constant, *RETUNED[constant]) for constant in file.FORMAT_1 if constant not in UNPROBED),
        ("narrow", 31, "widest_narrow"),
    ],
)
def test_a_fixture_shows_a_change_in_format_1(constant, value, name, monkeypatch):
    need(name)
    monkeypatch.setitem(file.FORMAT_1, constant, value)
    with pytest.raises(AssertionError, match=f"0.1.0 {name}"):
        check("0.1.0", name)


def test_a_network_of_format_1_takes_a_gap_for_the_mean():
    with stored("0.1.0", "paper_cnn") as model:
        mean = model.space.network.centre[None]
        assert torch.equal(model.space.encode(mean * torch.nan), model.space.encode(mean))


def test_a_model_of_format_1_keeps_its_thresholds_and_only_marks_a_blank_row():
    with stored("0.1.0", "table") as model:
        assert model._scorer.tail.threshold(0.001) == model._known.calibration.threshold(0.001)
        blank = model.assign([dict.fromkeys(column.name for column in model.input.columns)])
        assert [mark.type for mark in blank.marks[0]] == ["blank"] and not blank.is_novel[0]


def test_a_fixture_shows_a_change_in_the_unstated_photo_side(monkeypatch):
    need("photos")
    monkeypatch.setattr(photos, "UNSTATED_PHOTO_SIDE", 196)
    with pytest.raises(AssertionError, match=r"0.1.0 photos\."):
        check("0.1.0", "photos")


@pytest.fixture
def retuned(monkeypatch):
    values = {constant: value for constant, (value, _) in RETUNED.items()}
    monkeypatch.setattr(constants, "DEFAULTS", constants.DEFAULTS.model_copy(update=values))
    monkeypatch.setattr(conforming, "PHOTO_SIDE", 196)


@pytest.mark.parametrize(("release", "name"), CASES)
def test_retuned_defaults_leave_a_stored_model_alone(release, name, retuned):
    need(name)
    check(release, name)


def test_a_new_model_takes_the_defaults_and_its_file_keeps_them(retuned, monkeypatch):
    x = np.random.default_rng(0).normal(size=(60, 40))
    assert infer_spec(as_samples(np.zeros((1, 80, 80, 3), np.uint8))).photo_side == 196
    model = GMAT().fit(x)
    monkeypatch.undo()
    np.testing.assert_array_equal(GMAT.from_bytes(model.to_bytes()).transform(x), model.transform(x))
    assert not np.allclose(GMAT().fit(x).transform(x), model.transform(x))


def test_the_defaults_are_those_in_the_docs():
    page = (HERE.parents[1] / "docs" / "model-file.md").read_text()
    documented = {name: float(value) for name, value in re.findall(r"^\| `(\w+)` \| ([\d.]+) \|", page, re.M)}
    assert documented == constants.DEFAULTS.model_dump() | {"photo_side": conforming.PHOTO_SIDE}
