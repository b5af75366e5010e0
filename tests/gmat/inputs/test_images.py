import base64
import io
import struct
import zipfile
import zlib

import httpx
import numpy as np
import pytest
from PIL import Image

from gmat.errors import InputError, LimitError
from gmat.inputs import InputSpec, ReadOptions, Samples, as_samples, conform, infer_spec, read, read_path
from gmat.inputs.samples import unit_range

GREY = np.random.default_rng(0).integers(0, 256, (3, 8, 6), np.uint8)
SPEC = infer_spec(as_samples(GREY))


def encode(pixels, format="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def turned(pixels, format="PNG"):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode(np.rot90(pixels), format, exif=exif)


def archive(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as opened:
        for name, data in files.items():
            opened.writestr(name, data)
    return file.getvalue()


def pixels(data, spec=SPEC):
    samples = conform(as_samples(data, spec=spec), spec)
    return unit_range(conform(Samples.from_bytes(samples.to_bytes()), spec).data)


SAME = {
    "0-1": GREY / 255,
    "lists": GREY.tolist(),
    "both ranges at once": [GREY[0] / 255, GREY[1] * 1.0, GREY[2] / 255],
    "rgb": GREY[..., None].repeat(3, axis=3),
    "channels first": GREY[:, None],
    "larger": GREY.repeat(2, axis=1).repeat(2, axis=2),
    "png": [encode(image) for image in GREY],
    "bmp": [encode(image, "BMP") for image in GREY],
    "tiff": [encode(image, "TIFF", compression="tiff_lzw") for image in GREY],
    "webp": [encode(image, "WEBP", lossless=True) for image in GREY],
    "floats": [encode(image / np.float32(255), "TIFF") for image in GREY],
    "pillow floats": [Image.fromarray(image / np.float32(255)) for image in GREY],
    "turned tiff": [turned(image, "TIFF") for image in GREY],
    "16 bits": [encode(image.astype(np.uint16) * 257) for image in GREY],
    "transparent": [encode(np.dstack([0 * image] * 3 + [255 - image])) for image in GREY],
    "exif": [turned(image) for image in GREY],
    "pillow": [Image.fromarray(image) for image in GREY],
    "data url": [f"data:image/png;base64,{base64.b64encode(encode(image)).decode()}" for image in GREY],
}


@pytest.mark.parametrize("name", SAME)
def test_one_picture_in_any_form_gives_the_same_pixels(name):
    np.testing.assert_allclose(pixels(SAME[name])[..., 0], GREY / 255, atol=1e-6)


def test_a_model_of_0_to_1_takes_0_to_255_and_grey():
    spec = infer_spec(as_samples(SAME["rgb"] / 255))
    assert (spec.shape, spec.scale) == ((8, 6, 3), 1)
    np.testing.assert_allclose(pixels(GREY, spec), SAME["rgb"] / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("data", "scale"), [(GREY, 255), (GREY // 16 + 1.0, 16), (GREY / 255, 1), (GREY * 257.0, 65535)]
)
def test_samples_come_back_in_the_users_units(data, scale):
    spec = infer_spec(as_samples(data))
    assert spec.scale == scale
    np.testing.assert_allclose(conform(as_samples(data), spec).to_json(1), data[1], atol=scale * 1e-5)


def test_standardised_images_keep_their_negative_values():
    data = (GREY - 100.0) / 50
    samples = conform(as_samples(data), infer_spec(as_samples(data)))
    np.testing.assert_allclose(samples.to_json(0), data[0], atol=1e-4)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (GREY * 257.0, "Row 0 has pixels from .* run from 0 to 255"),
        (GREY.transpose(0, 2, 1), "6 x 8 pixels, expected 8 x 6"),
        (GREY.reshape(3, -1), r"image samples.*\[8, 6, 1\]"),
        ([GREY[0].tolist(), GREY[1, :7].tolist()], "Row 1 has 7 values, expected 8"),
        ([encode(GREY[0]), encode(GREY[0])[:70]], "Row 1 is a damaged"),
        ([encode(GREY[0], "GIF")], "Row 0 is not a PNG, JPEG, BMP, TIFF or WebP"),
        (["https://example.invalid/cat.png"], "never fetched"),
    ],
    ids=range(7),
)
def test_a_mismatch_is_named(data, message):
    with pytest.raises(InputError, match=message):
        pixels(data)


def test_folders_are_labels_and_litter_is_skipped(tmp_path):
    files = {"set/cat/1.png": encode(GREY[0]), "set/dog/1.JPG": encode(GREY[1], "JPEG")}
    files |= {"set/loose.png": encode(GREY[2]), "set/about.txt": b"", "set/.DS_Store": b""}
    body = archive(files | {"__MACOSX/set/cat/._1.png": b"junk"})
    zipfile.ZipFile(io.BytesIO(body)).extractall(tmp_path)
    options = ReadOptions(id_column="filename")
    for (samples,) in (read(body, "application/zip", options), read_path(tmp_path, options)):
        assert (samples.labels, samples.ids) == (["cat", "dog", None], list(files)[:3])
        assert "'set/about.txt'." in samples.notes[1]
        assert infer_spec(samples) == SPEC


@pytest.mark.parametrize("suffix", ["bmp", "tiff", "webp"])
def test_each_format_is_known_by_its_suffix_its_type_and_its_bytes(suffix):
    file = SAME[suffix][0]
    for body, content_type in [
        (archive({f"a.{suffix}": file}), None),
        (file, f"image/{suffix}"),
        (file, None),
    ]:
        (samples,) = read(body, content_type)
        assert samples.to_json(0).startswith(f"data:image/{suffix};")
        np.testing.assert_allclose(pixels(samples), pixels(GREY[:1]), atol=1e-6)


@pytest.mark.parametrize(
    ("folders", "labels", "is_merged"),
    [
        ("cat/more dog/more", "cat dog", False),
        ("set/cat set/cat/more set/dog set/dog/more", "cat cat dog dog", False),
        ("train/cat train/dog test/cat test/dog", "cat dog cat dog", True),
    ],
)
def test_nested_folders_give_labels_that_tell_them_apart(folders, labels, is_merged):
    body = archive({f"{folder}/1.png": encode(GREY[0]) for folder in folders.split()})
    (samples,) = read(body, None)
    assert samples.labels == labels.split()
    assert ("share a label" in samples.notes[-1]) == is_merged
    (samples,) = read(body, None, ReadOptions(label_column="folder"))
    assert samples.labels[-1] == folders.rpartition("/")[2]


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    for name in ("set/cat/1.png", "elsewhere/1.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(encode(GREY[0]))
    for link, target in {"dog": "elsewhere", "cat/loop": "set", "dog/up": ".", "bird": "gone"}.items():
        (tmp_path / "set" / link).symlink_to(tmp_path / target)
    (samples,) = read_path(tmp_path / "set")
    assert samples.labels == ["cat", "dog"]
    assert samples.notes[1].endswith("files: 'bird'.")


@pytest.mark.parametrize("name", ["Ka\u0308fer".encode(), "Käfer".encode("cp437")], ids=["macOS", "Windows"])
def test_names_in_a_zip_that_doesnt_mark_them_as_unicode(name):
    holder = "x" * len(name)
    body = archive({f"{holder}/1.png": encode(GREY[0]), "猫/1.png": encode(GREY[1])})
    (samples,) = read(body.replace(holder.encode(), name), None, ReadOptions(id_column="filename"))
    assert (samples.labels, samples.ids) == (["Käfer", "猫"], ["Käfer/1.png", "猫/1.png"])


def test_a_single_folder_is_a_label_only_on_request():
    body = archive({"cat/1.png": encode(GREY[0])})
    assert next(read(body, None)).labels is None
    assert next(read(body, None, ReadOptions(label_column="folder"))).labels == ["cat"]


def test_folders_need_not_be_labels():
    body = archive({"monday/1.png": encode(GREY[0]), "tuesday/1.png": encode(GREY[1])})
    assert "label_column=none" in next(read(body, None)).notes[0]
    samples = next(read(body, None, ReadOptions(label_column="none")))
    assert (samples.labels, samples.notes) == (None, ())


def test_uploads():
    files = [("file", (f"{row}.png", encode(image))) for row, image in enumerate(GREY)]
    request = httpx.Request("POST", "/", files=files, data={"labels": ["a", "b", "a"]})
    (samples,) = read(request.read(), request.headers["content-type"])
    assert samples.labels == ["a", "b", "a"]
    np.testing.assert_array_equal(pixels(samples), pixels(GREY))


def test_large_images_are_photos_for_the_operators_backbone(monkeypatch):
    large = GREY.repeat(20, axis=1).repeat(20, axis=2)
    monkeypatch.setenv("GMAT_IMAGE_MODEL", "operator/choice")
    spec = infer_spec(as_samples([encode(large[0])]))
    assert (spec.backbone, spec.shape) == ("operator/choice", None)
    stored = conform(as_samples(large[:1]), spec)
    assert conform(as_samples([turned(large[0])]), spec).data == stored.data
    assert conform(Samples.from_bytes(stored.to_bytes()), spec).data == stored.data
    assert infer_spec(as_samples(large), InputSpec(kind="image", shape=(8, 6))) == SPEC
    with pytest.raises(InputError, match="Only the operator"):
        infer_spec(as_samples(large), InputSpec(kind="image", backbone="request/choice"))


def test_what_would_expand_past_a_limit_is_refused_from_its_header():
    small = encode(GREY[0])
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + small[24:29]
    with pytest.raises(LimitError, match="50,000 x 50,000 pixels"):
        as_samples([small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]])
    for content in (bytes(2 * 10**6), encode(np.zeros((1000, 1000), np.uint8))):
        with pytest.raises(LimitError, match="expands past"):
            next(read(archive({"a.png": content}), "application/zip", ReadOptions(max_bytes=10**6)))


def test_tiny_images_are_not_enlarged_without_bound():
    spec = InputSpec(kind="image", shape=(256, 256, 3), scale=255)
    with pytest.raises(InputError, match="1 x 1 pixels, too few"):
        pixels(np.ones((1, 1, 1)), spec)
    with pytest.raises(LimitError, match="resized at once"):
        pixels(np.ones((2000, 32, 32), np.uint8), spec)


def test_a_value_for_black_needs_one_for_white():
    with pytest.raises(ValueError, match="needs `scale`"):
        InputSpec(kind="image", offset=-1)
