"""Each family of vision networks, tiny and with seeded weights, against its makers' own code."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch
from PIL import Image

from gmat import GMAT
from gmat.errors import BackboneError
from gmat.inputs import InputSpec, as_samples, conform
from gmat.inputs.photos import decode
from tests.harness.photos import SIDE, surface, surfaces
from tests.harness.processes import missing

LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
VISION = {**LAYERS, "image_size": 32, "patch_size": 16}
TEXT = {**LAYERS, "vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}
SQUARE = {"size": {"height": 32, "width": 32}}
CROPPED = {"size": {"shortest_edge": 36}, "crop_size": {"height": 32, "width": 32}}
STAGES = {"depths": [1] * 3, "num_heads": [2] * 3, "embed_dim": 16, "image_size": 32, "window_size": 2}
BOTH = {"vision_config": VISION, "text_config": TEXT}


def pooled(network, pixels):
    return network(pixel_values=pixels).pooler_output


def image_features(network, pixels):
    return network.get_image_features(pixel_values=pixels).pooler_output


# The class, its config, its processor and that one's config, and how its makers get a vector.
FAMILIES = {
    "ViTForImageClassification": (VISION, "ViT", SQUARE, lambda net, x: net.vit(x).last_hidden_state[:, 0]),
    "Dinov2Model": (VISION, "Bit", CROPPED, pooled),
    "ResNetModel": (
        {"embedding_size": 16, "hidden_sizes": [16, 24, 16], "depths": [1] * 3, "layer_type": "basic"},
        "ConvNext",
        {"size": {"shortest_edge": 32}},
        pooled,
    ),
    "SwinModel": (STAGES, "ViT", SQUARE, pooled),
    "SiglipModel": (BOTH, "Siglip", SQUARE, image_features),
    "SiglipVisionModel": (VISION, "Siglip", SQUARE, pooled),
    "CLIPModel": (BOTH | {"projection_dim": 12}, "CLIP", CROPPED, image_features),
    "CLIPVisionModelWithProjection": (VISION, "CLIP", CROPPED, lambda net, x: net(x).image_embeds),
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    if find_spec("transformers") is None:
        missing("transformers")
    import transformers

    def save(name, config, processor="ViT", settings=SQUARE):
        torch.manual_seed(0)
        maker = getattr(transformers, name)
        (network := maker(maker.config_class(**config)).eval()).save_pretrained(tmp_path)
        (made := getattr(transformers, f"{processor}ImageProcessorPil")(**settings)).save_pretrained(tmp_path)
        monkeypatch.setenv("GMAT_IMAGE_MODEL", str(tmp_path))
        return network, made

    return save


@pytest.mark.parametrize("name", FAMILIES)
def test_a_network_gives_its_makers_vector_and_finds_a_spot_at_the_edge(name, install):
    *parts, vector = FAMILIES[name]
    network, processor = install(name, *parts)
    rng = np.random.default_rng(0)
    model = GMAT(input=InputSpec(photo_side=SIDE)).fit(surfaces(rng, 12), ["good"] * 12)

    photo = conform(as_samples(surface(rng, spot=(60, 40))[None, :, :160]), model.input)
    pixels = processor(Image.fromarray(decode(photo.data[0])), return_tensors="pt").pixel_values
    with torch.no_grad():
        expected = torch.nn.functional.normalize(vector(network, pixels).flatten(1))
    np.testing.assert_allclose(model.embed(photo), expected, atol=1e-5)

    peak = model.explain(surface(rng, spot=(232, 30))[None])[0].features.heat_map.peak
    assert abs(peak.x - 232) <= 16 and abs(peak.y - 30) <= 16 and peak.value > 1


def test_the_ends_of_a_long_photo_count_in_its_vector(install):
    install("Dinov2Model", *FAMILIES["Dinov2Model"][:3])
    plain = np.full((2, 80, 320, 3), 100, np.uint8)
    plain[1, :, :60] = (255, 0, 0)
    first, second = GMAT().fit(plain).embed(plain)
    assert first @ second < 0.999


def test_a_network_that_cannot_see_is_refused_by_name(install):
    install("BertModel", TEXT)
    with pytest.raises(BackboneError, match=r"A BertModel can't be used for photos .*GMAT_IMAGE_MODEL"):
        GMAT().fit(surfaces(np.random.default_rng(0), 2))


def test_the_windows_of_a_large_photo_join_in_its_map(install):
    install("Dinov2Model", *FAMILIES["Dinov2Model"][:3])
    rng = np.random.default_rng(0)
    model = GMAT().fit(surfaces(rng, 10)[:, :, :120], ["good"] * 10)
    heat = model.explain(surface(rng, spot=(100, 30))[None, :, :120])[0].features.heat_map
    assert np.shape(heat.values) == (42, 42)
    assert abs(heat.peak.x - 100) <= 8 and abs(heat.peak.y - 30) <= 8
