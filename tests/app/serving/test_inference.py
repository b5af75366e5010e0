"""The Open Inference Protocol, through the stock tritonclient.http against a real server."""

import importlib.util
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
from PIL import Image
from sklearn.datasets import load_digits
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from gmat import GMAT
from tests.harness.api import blobs
from tests.harness.processes import missing
from tests.harness.scoring import fitted, publish

ROWS = np.array(blobs(0, 1, 2, rows=10, seed=1)[0], np.float32)


@pytest.fixture(scope="session")  # as the service is, which keeps these versions
def key(service):
    publish(service.api, fitted(0, 1), "oip")
    publish(service.api, fitted(0, 1, 2), "oip")
    return service.api.bearer("read")


@pytest.fixture(scope="module")
def client(service):
    with triton.InferenceServerClient(f"127.0.0.1:{service.port}") as client:
        yield client


def tensor(array, *, binary=True):
    samples = triton.InferInput("samples", list(array.shape), np_to_triton_dtype(array.dtype))
    return [samples.set_data_from_numpy(array, binary_data=binary)]


def test_health_needs_no_key_and_metadata_does(client, key):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert "binary_tensor_data" in client.get_server_metadata(headers=key)["extensions"]
    assert client.is_model_ready("oip", headers=key)
    assert client.is_model_ready("oip", "1", headers=key)
    assert not client.is_model_ready("oip", "3", headers=key)
    assert not client.is_model_ready("oip")
    metadata = client.get_model_metadata("oip", headers=key)
    assert metadata["versions"] == ["1", "2"]
    assert metadata["inputs"] == [{"name": "samples", "datatype": "FP32", "shape": [-1, 4]}]


def assert_as_described(client, key, name, result):
    described = client.get_model_metadata(name, headers=key)["outputs"]
    sent = result.get_response()["outputs"]
    assert described == [
        {"name": o["name"], "datatype": o["datatype"], "shape": [-1, *o["shape"][1:]]} for o in sent
    ]


def test_the_defaults_give_every_output(client, key):
    result = client.infer("oip", tensor(ROWS), request_id="r-1", headers=key)
    model, head = fitted(0, 1, 2), result.get_response()
    assert (head["id"], head["model_name"], head["model_version"]) == ("r-1", "oip", "2")
    found = model.assign(ROWS)
    for name in ("prototype", "weight", "confidence", "novelty_score", "is_novel", "weights"):
        np.testing.assert_allclose(result.as_numpy(name), getattr(found, name), atol=1e-6)
    assert [label.decode() for label in result.as_numpy("label")] == found.label.tolist()
    np.testing.assert_allclose(result.as_numpy("reconstruction"), model.reconstruct(ROWS).samples)
    assert_as_described(client, key, "oip", result)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_a_pinned_version_with_chosen_outputs(client, key, binary, compression):
    outputs = [triton.InferRequestedOutput("is_novel", binary), triton.InferRequestedOutput("label", False)]
    result = client.infer(
        "oip",
        tensor(ROWS, binary=binary),
        "1",
        outputs,
        headers=dict(key),
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    assert [output["name"] for output in result.get_response()["outputs"]] == ["is_novel", "label"]
    assert result.as_numpy("is_novel")[20:].all()
    assert result.as_numpy("label")[0] == "kind0"


def test_a_request_may_set_the_false_alarm_rate(client, key):
    result = client.infer("oip", tensor(ROWS), headers=key, parameters={"false_alarm_rate": 0.99})
    assert result.as_numpy("is_novel").mean() > 0.8


def test_errors_reach_the_client_in_words(client, key):
    for arguments, headers, status, cause in [
        (("oip", tensor(ROWS)), None, "401", "needs a key"),
        (("nobody", tensor(ROWS)), key, "404", "no model"),
        (("oip", tensor(ROWS), "latest"), key, "404", "no version"),
        (("oip", tensor(ROWS[:, :3])), key, "422", "expected 4"),
        (("oip", tensor(ROWS * np.nan)), key, "422", "NaN"),
        (("oip", tensor(np.array([b"\xff"], object))), key, "422", "UTF-8"),
        (("oip", tensor(ROWS), "", [triton.InferRequestedOutput("colour")]), key, "422", "no output"),
    ]:
        with pytest.raises(InferenceServerException, match=cause) as caught:
            client.infer(*arguments, headers=headers)
        assert caught.value.status() == status


def test_images_as_arrays_and_as_files(service, client, key):
    digits = load_digits(n_class=2)
    images = (digits.images * 15).astype(np.uint8)
    publish(service.api, GMAT().fit(images[:150], digits.target[:150]), "oip-images")
    fresh, files = images[150:160], []
    for image in fresh:
        Image.fromarray(image).save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
    for samples in (fresh, fresh[:, None].astype(np.float32) / 255, np.array(files, object)):
        result = client.infer("oip-images", tensor(samples), headers=key)
        assert result.as_numpy("label").astype(int).tolist() == digits.target[150:160].tolist()
    assert_as_described(client, key, "oip-images", result)


def test_tables_as_json_objects_and_as_numbers(service, client, key):
    samples, labels = blobs(0, 1)
    publish(service.api, GMAT().fit([{"a": a, "b": b} for a, b, *_ in samples], labels), "oip-table")
    for rows in (np.array([[0.0, 20.0]]), np.array([b'{"b": 20, "a": null}'], object)):
        result = client.infer("oip-table", tensor(rows), headers=key)
        assert result.as_numpy("label").tolist() == [b"kind1"]
    assert json.loads(result.as_numpy("reconstruction")[0]) == pytest.approx({"a": 0, "b": 20}, abs=2)
    assert_as_described(client, key, "oip-table", result)


def test_text(service, client, key):
    if not importlib.util.find_spec("transformers"):
        missing("The text extra")
    cards = ["I lost my card", "my card was stolen", "I can't find my card", "my card is gone"]
    rates = ["what is the exchange rate", "euro to dollar rate", "currency rates today", "rate for yen"]
    publish(service.api, GMAT().fit(cards + rates, ["card"] * 4 + ["rate"] * 4), "oip-text")
    texts = np.array([["someone took my card"], ["the rate for the złoty"]], object)
    for binary in (True, False):
        result = client.infer("oip-text", tensor(texts, binary=binary), headers=key)
        assert result.as_numpy("label").tolist() == [b"card", b"rate"]
    assert_as_described(client, key, "oip-text", result)


def test_the_examples_in_the_manual_run(service, capsys):
    publish(service.api, fitted(0, 1), "oip-manual")
    page = (Path(__file__).parents[3] / "docs/serving.md").read_text()
    page = page.replace(":8000", f":{service.port}").replace("sensors", "oip-manual")
    names = {"rows": ROWS[:2], "key": service.key}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    names["client"].close()
    found = fitted(0, 1).assign(ROWS[:2])
    assert capsys.readouterr().out == f"{found.prototype} {found.is_novel}\n" * 2
