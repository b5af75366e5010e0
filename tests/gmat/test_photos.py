"""Photos' patches: alarms, heat maps, and how the banks learn. The network is tiny, with seeded weights."""

import copy
import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from gmat import GMAT, Settings
from gmat.constants import DEFAULTS
from gmat.inputs import InputSpec, as_samples, conform, infer_spec
from gmat.learn import banking, coreset
from gmat.run import Run
from tests.harness.photos import SIDE, file_of, save_resnet, surface, surfaces
from tests.releases.answers import record_of, stored

SPOT = (200, 90)


@pytest.fixture(scope="module", autouse=True)
def network(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GMAT_IMAGE_MODEL", save_resnet(tmp_path_factory.mktemp("network")))
        patch.setattr(coreset, "CANDIDATES", 500)
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def new():
    return GMAT(input=InputSpec(photo_side=SIDE))


@pytest.fixture(scope="module")
def learned(network):
    """Two surfaces under one label. Photos 3 and 7 are defective."""
    rng = np.random.default_rng(0)
    photos = np.concatenate([surfaces(rng, 60), surfaces(rng, 60, "blue")])
    photos[[3, 7]] = surfaces(rng, 2, spot=SPOT)
    return new().fit(photos, ["good"] * 120)


@pytest.fixture
def model(learned):
    return copy.copy(learned)


def heats(model, photos):
    return np.array([each.features.heat_map.peak.value for each in model.explain(photos)])


def test_a_spot_is_flagged_on_each_surface_even_in_the_colour_of_the_other(model, rng):
    spotted = [surface(rng, "red", SPOT, (60, 60, 170)), surface(rng, "blue", (8, 8), (170, 60, 60))]
    assert (heats(model, np.stack(spotted)) > 1).all()
    assert model.assign(np.stack(spotted)).is_novel.all()
    assert len(model._known.banks) == 2


def test_both_checks_together_keep_the_false_alarm_rate(model, rng):
    good = np.concatenate([surfaces(rng, 150), surfaces(rng, 150, "blue")])
    found = model.assign(good, false_alarm_rate=0.2)
    assert 0.04 < found.is_novel.mean() < 0.2
    assert found.novelty_score[found.is_novel].min() > found.novelty_score[~found.is_novel].max()
    explained = model.set_params(false_alarm_rate=0.2).explain(good[::3])
    assert [bool(each.features.deviating) for each in explained] == found.is_novel[::3].tolist()


def test_another_kind_of_photo_is_not_explained_by_one_spot(model, rng):
    assert [each.text for each in model.explain(surfaces(rng, 1, "green"))[0].features.deviating] == [
        "most of the surface is unlike that of the photos learned",
        "the photo as a whole is unusual too",
    ]


def test_a_few_defective_photos_are_named_and_not_learned(rng):
    photos = np.concatenate([surfaces(rng, 3, spot=SPOT, paint=(120, 140, 60)), surfaces(rng, 50)])
    model = new().fit(as_samples(photos, ["good"] * 53, [f"p{n}" for n in range(53)]))
    (warning,) = [text for text in model.report.warnings if "unlike the others" in text]
    assert all(f"'p{n}'" in warning for n in range(3)) and "(3 in all)" in warning
    assert (heats(model, surfaces(rng, 3, spot=SPOT, paint=(120, 140, 60))) > 1).all()


def test_the_map_is_in_the_pixels_of_the_photo_as_sent_and_upright(model, rng):
    large = Image.fromarray(surface(rng, spot=SPOT)).resize((2400, 1200), Image.Resampling.NEAREST)
    (exif := Image.Exif())[0x0112] = 6  # to be turned a quarter clockwise
    file = file_of(np.rot90(np.asarray(large)), "JPEG", quality=95, exif=exif)
    features = model.explain([file])[0].features
    heat, (x, y) = features.heat_map, 10 * np.array(SPOT)
    assert (heat.width, heat.height) == (2400, 1200) and np.shape(heat.values) == (6, 12)
    assert heat.box.left < x < heat.box.right and heat.box.top < y < heat.box.bottom
    assert heat.box.right - heat.box.left <= 800 and np.hypot(heat.peak.x - x, heat.peak.y - y) < 200
    assert f"at the bottom right is unlike the photos learned, most of all at x={heat.peak.x}," in (
        features.deviating[0].text
    )


def test_a_file_keeps_the_banks(model, rng):
    photos = np.stack([surface(rng), surface(rng, "blue", SPOT)])
    assert GMAT.from_bytes(model.to_bytes()).explain(photos) == model.explain(photos)


def test_an_update_learns_a_new_mark_and_a_new_surface_and_forgets_nothing(model, rng):
    stamp = {"spot": (60, 40), "paint": (110, 110, 60)}
    assert (heats(model, surfaces(rng, 5, **stamp)) > 1).all()
    model = GMAT.from_bytes(model.to_bytes()).partial_fit(surfaces(rng, 24, **stamp), ["good"] * 24)
    model.partial_fit(surfaces(rng, 30, "green"))
    good = [surfaces(rng, 10, **stamp), *(surfaces(rng, 10, colour) for colour in ("red", "blue", "green"))]
    assert all((heats(model, photos) > 1).mean() <= 0.1 for photos in good)
    spotted = np.stack([surface(rng, colour, SPOT, (255, 255, 255)) for colour in ("red", "blue", "green")])
    assert (heats(model, spotted) > 1).all()


def test_a_class_of_defective_parts_does_not_teach_the_good_ones(rng):
    photos = np.concatenate([surfaces(rng, 30), surfaces(rng, 20, spot=SPOT)])
    model = new().fit(photos, ["good"] * 30 + ["spotted"] * 20)
    assert [len(bank.owners) for bank in model._known.banks] == [1, 1]
    merged = model.merge([prototype.id for prototype in model.prototypes])
    assert heats(merged, surfaces(rng, 1, spot=(30, 30), paint=(0, 0, 255))) > 1


def test_a_kind_that_trickles_in_gets_a_bank_from_its_stored_photos(model, rng):
    green = conform(as_samples(surfaces(rng, 12, "green"), ["new"] * 12, list("abcdefghijkl")), model.input)
    model.partial_fit(green.take(slice(8)))
    assert any("judged only as a whole" in warning for warning in model.report.warnings)
    assert model.explain(green.take([0]))[0].features.heat_map is None
    model.recall = lambda ids: [green.take([green.ids.index(name) for name in ids])]
    model.partial_fit(green.take(slice(8, None)))
    assert heats(model, surfaces(rng, 1, "green", SPOT, (255, 255, 255))) > 1


def test_photos_captured_for_being_strange_teach_no_bank(model, rng):
    before = model._known.banks
    assert model.partial_fit(replace(as_samples(surfaces(rng, 12)), fair=False))._known.banks == before


def test_the_banks_are_bounded_in_number(monkeypatch, rng):
    monkeypatch.setattr(banking, "MOST_BANKS", 1)
    model = new().fit(np.concatenate([surfaces(rng, 14), surfaces(rng, 12, "blue")]), ["a"] * 14 + ["b"] * 12)
    assert len(model._known.banks) == 1 and "at most 1 surfaces" in model.report.warnings[-1]


def test_a_full_bank_keeps_every_pattern_and_holds_no_patch(monkeypatch):
    monkeypatch.setattr(coreset, "MOST_ENTRIES", 40)
    generator, run = torch.Generator().manual_seed(0), Run(Settings(), "cpu")
    patterns = 10 * torch.randn(3, 10, 32, generator=generator)
    bank = coreset.empty(DEFAULTS, 32)
    for some in patterns:
        grids = some[None, :, None] + 0.1 * torch.randn(16, 10, 4, 32, generator=generator)
        bank, _ = coreset.learn(bank, list(grids), run)
    entries = torch.tensor(bank.entries).float()
    assert len(entries) <= 40 and torch.cdist(patterns.flatten(0, 1), entries).amin(1).max() < 1
    assert torch.cdist(entries, grids.flatten(0, 2)).min() > 0.2


def test_identical_photos_and_extreme_shapes_are_no_trouble(model):
    flat = np.full((12, 80, 80, 3), 90, np.uint8)
    assert not new().fit(flat).assign(flat).is_novel.any()
    for size in ((1, 1), (4000, 3), (3, 4000)):
        heat = model.explain([Image.new("RGB", size, "red")])[0].features.heat_map
        assert (heat.width, heat.height) == size and heat.peak.x < size[0] and heat.peak.y < size[1]


def test_a_photo_is_stored_in_its_proportions_but_a_model_of_the_first_release_keeps_its_squares():
    wide = as_samples(np.zeros((1, 500, 2000, 3), np.uint8))

    def size(spec):
        return Image.open(io.BytesIO(conform(wide, infer_spec(wide, spec)).data[0])).size

    assert size(None) == size(InputSpec(kind="image", scale=255, backbone="default")) == (1344, 336)
    with stored("0.1.0", "photos") as old:
        spec = old.input.model_copy(update={"backbone": "default"})
        assert size(spec) == (224, 224)
        photos = record_of("0.1.0", "photos")["next_batch"]
        assert not old.partial_fit(photos)._known.banks
        anew = GMAT.from_bytes(GMAT(input=spec).fit(photos).to_bytes())
        assert size(anew.input) == (224, 224) and anew.explain(photos[:1])[0].features.heat_map.width == 72


def test_a_varied_part_of_a_surface_is_cooled_by_its_radii():
    generator = torch.Generator().manual_seed(0)
    grids = torch.randn(41, 16, 16, 32, generator=generator)
    grids[:, :8] *= 3
    grids += 20 * torch.randn(16, 1, 32, generator=generator)  # each row has a pattern of its own
    bank, _ = coreset.learn(coreset.empty(DEFAULTS, 32), list(grids[:40]), Run(Settings(), "cpu"))
    banks = bank, replace(bank, radii=np.ones_like(bank.radii))
    with_radii, without = (np.divide(*each.heat(grids[40]).reshape(2, -1).mean(1)) for each in banks)
    assert with_radii < 1.5 < 2 < without
