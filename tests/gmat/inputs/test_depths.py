"""Image files of more than 8 bits a channel, as another library than the reader's writes them."""

import io
import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gmat.errors import InputError
from gmat.inputs import InputSpec, as_samples, conform, infer_spec
from gmat.inputs.photos import decode
from gmat.inputs.samples import unit_range

COLOUR = np.random.default_rng(0).integers(0, 4096, (8, 6, 3), np.uint16)
GREY = COLOUR[..., 0]


def tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


def png(pixels):
    """Pillow writes no 16-bit colours."""
    height, width, channels = np.atleast_3d(pixels).shape
    chunks = [
        b"IHDR" + struct.pack(">IIBB3x", width, height, 16, {1: 0, 3: 2, 4: 6}[channels]),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def load(*files, spec=None):
    samples = as_samples(files)
    return conform(samples, infer_spec(samples, spec))


@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize(
    "write",
    [
        png,
        tiff,
        lambda pixels: tiff(pixels, byteorder=">", rowsperstrip=2),
        lambda pixels: tiff(pixels, compression="zlib", predictor=True),
        lambda pixels: tiff(pixels, compression="zlib", byteorder=">", tile=(16, 16)),
        lambda pixels: tiff(np.rot90(pixels), extratags=[(0x0112, "H", 1, 6)]),
    ],
)
def test_twelve_bits_in_sixteen_keep_their_range_and_every_bit(pixels, write):
    samples = load(write(pixels))
    assert samples.levels == (0, 4095)
    np.testing.assert_allclose(samples.to_json(0), pixels, atol=0.01)


@pytest.mark.parametrize(
    ("pixels", "white"),
    [
        (GREY // 16, 256),
        (GREY // 3, 4095),
        (GREY * 16, 65535),
        (GREY.astype(np.int16) - 1000, GREY.max() - 1000),
        (GREY / np.float32(4095), 1),
    ],
    ids=range(5),
)
def test_files_and_pillow_images_come_back_in_their_own_units(pixels, white):
    for samples in (load(tiff(pixels)), load(Image.fromarray(pixels))):
        assert samples.levels[1] == white
        np.testing.assert_allclose(samples.to_json(0), pixels, atol=white * 1e-5)


def test_alpha_keeps_its_whole_range():
    alpha = np.where(np.arange(8)[:, None] < 4, 65535, 0).repeat(6, axis=1)
    pixels = np.array(load(png(np.dstack([COLOUR, alpha]))).to_json(0))
    np.testing.assert_allclose(pixels[:4], COLOUR[:4], atol=0.01)
    assert (pixels[4:] == 4095).all()


def test_a_dim_image_stays_dim_and_a_brighter_one_is_reported():
    spec = infer_spec(as_samples([png(GREY)]))
    np.testing.assert_allclose(load(png(GREY // 40), spec=spec).to_json(0), GREY // 40, atol=0.01)
    assert "above 4095" in load(png(GREY + 1000), spec=spec).notes[0]
    with pytest.raises(InputError, match="run from 0 to 4095"):
        load(png(GREY * 16), spec=spec)


@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
def test_a_model_of_eight_bits_takes_the_high_byte_and_says_when_little_is_left(pixels):
    spec = InputSpec(kind="image", scale=255)
    full, dim = load(png(pixels * 16), spec=spec), load(png(pixels), spec=spec)
    assert (full.to_json(0), full.notes) == ((pixels >> 4).tolist(), ())
    assert "nearly black" in dim.notes[0]


def test_a_stored_photo_model_sees_a_large_16_bit_file_exactly_as_its_high_bytes():
    spec = InputSpec(kind="image", backbone="default", scale=255)
    large = (GREY * 16).repeat(150, axis=0).repeat(150, axis=1)
    assert load(png(large), spec=spec).data == load(tiff((large >> 8).astype(np.uint8)), spec=spec).data


def test_a_large_deep_photo_is_stored_like_its_eight_bit_copy():
    large = GREY.repeat(150, axis=0).repeat(150, axis=1)
    deep, plain = (unit_range(decode(load(tiff(x)).data[0])) for x in (large, (large >> 4).astype(np.uint8)))
    assert np.abs(deep - plain).mean() < 0.01


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (tiff(np.stack([GREY, GREY])), "several pages"),
        (tiff(COLOUR.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"), "separate planes"),
        (tiff(GREY, photometric="miniswhite"), "white as zero"),
        (tiff(GREY.astype(np.float32), byteorder=">", compression="zlib"), "big-endian"),
        (tiff(COLOUR.astype(np.float32), photometric="rgb"), "floats must be grey"),
        (tiff(np.full((2, 2), np.nan, np.float32)), r"Row 0, position \[0, 0, 0\].*NaN"),
        (tiff(GREY.astype(np.int8)), "signed bytes"),
        (png(COLOUR)[:100], "damaged or truncated"),
    ],
    ids=range(8),
)
def test_what_cant_be_read_truly_is_refused(file, cause):
    with pytest.raises(InputError, match=cause):
        load(file)


@pytest.mark.parametrize("file", [png(COLOUR), tiff(COLOUR), tiff(GREY / np.float32(4095))], ids=range(3))
@settings(max_examples=100, deadline=None, derandomize=True)
@given(place=st.integers(0, 300), junk=st.binary(min_size=1, max_size=2))
def test_a_damaged_file_gives_pixels_or_an_input_error(file, place, junk):
    with suppress(InputError):
        assert len(load(file[:place] + junk + file[place + len(junk) :])) == 1
