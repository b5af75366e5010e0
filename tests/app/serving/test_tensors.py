"""The wire format, against the stock client's own encoder and decoder."""

import numpy as np
import orjson
import pytest
import tritonclient.http as triton
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from gmat.errors import InputError, LimitError
from gmat_app.serving import tensors

NUMERIC = [name for name in tensors.DTYPES if name != "BYTES"]
quick = settings(max_examples=60, deadline=None, derandomize=True)


def decode(body, header, max_rows):
    return tensors.decode(body, tensors.json_length(body, header), max_rows)


def encoded_by_triton(array, datatype, *, binary=True):
    tensor = triton.InferInput("samples", list(array.shape), datatype)
    tensor.set_data_from_numpy(array, binary_data=binary)
    body, length = triton.InferenceServerClient.generate_request_body([tensor])
    return body, length and str(length)


def request(**changes):
    tensor = {"name": "samples", "datatype": "FP32", "shape": [2, 2], "data": [1, 2, 3, 4]} | changes
    return orjson.dumps({"inputs": [tensor]})


@quick
@given(st.data(), st.sampled_from(NUMERIC), st.booleans())
def test_numbers_arrive_as_the_client_sent_them(data, datatype, binary):
    dtype = tensors.DTYPES[datatype]
    elements = st.booleans() if datatype == "BOOL" else st.integers(0, 127)
    array = data.draw(arrays(dtype, array_shapes(max_dims=4, max_side=3), elements=elements))
    _, decoded = decode(*encoded_by_triton(array, datatype, binary=binary), 100)
    np.testing.assert_array_equal(decoded, array, strict=True)


@quick
@given(st.lists(st.binary(max_size=8), min_size=1, max_size=5))
def test_bytes_arrive_as_the_client_sent_them(items):
    _, decoded = decode(*encoded_by_triton(np.array(items, object), "BYTES"), 100)
    assert decoded.tolist() == items


@pytest.mark.parametrize("binary", [True, False])
def test_the_client_reads_our_outputs(binary):
    outputs = {
        "name": np.array(["", "carte égarée", '"<b>'], object),
        "weights": np.arange(6, dtype=np.float32).reshape(2, 3).T,
        "confidence": np.array([np.nan, 0.5, 1], np.float32),
        "is_novel": np.array([True, False, True]),
    }
    encoded = tensors.encode({"model_name": "m"}, outputs, dict.fromkeys(outputs, binary))
    result = triton.InferResult.from_response_body(encoded.body, header_length=encoded.header_length)
    names = [name.decode() if binary else name for name in result.as_numpy("name")]
    assert names == outputs.pop("name").tolist()
    if not binary:  # which has no NaN, and where the protocol allows no null
        outputs["confidence"][0] = 0
    for name, array in outputs.items():
        np.testing.assert_array_equal(result.as_numpy(name), array, strict=True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "x"}, "Name it 'samples'"),
        ({"datatype": "BF16"}, "datatype"),
        ({"shape": [2, 3]}, "needs 6 elements"),
        ({"shape": [0, 2]}, "shape"),
        ({"data": None}, "needs `data`"),
        ({"data": [1, 2, "3", 4]}, "Row 1, column 0"),
        ({"data": [1, 2, 3, None]}, "Row 1, column 1"),
        ({"data": [[1, 2], [3]]}, "Row 1"),
        ({"data": [[1, 2], [3, 4], [5, 6]], "shape": [2, 3]}, "nested as"),
        ({"data": [1, 2, 3, 1e39]}, "FP32 can't hold"),
        ({"data": [1, 2, 3, 256], "datatype": "UINT8"}, "UINT8 can't hold"),
        ({"datatype": "BYTES"}, "must be strings"),
        ({"parameters": {"binary_data_size": 16}}, "0 bytes follow"),
    ],
)
def test_a_bad_tensor_is_refused_with_its_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        decode(request(**changes), None, 100)


def test_rows_are_limited_whatever_the_shape_claims():
    with pytest.raises(LimitError):
        decode(request(), None, 1)
    head = request(datatype="BYTES", shape=[1], parameters={"binary_data_size": 400})
    with pytest.raises(LimitError):
        decode(head + bytes(400), str(len(head)), 10)


@quick
@given(st.sampled_from(list(tensors.DTYPES)), st.binary(max_size=20), st.integers(-1, 1))
def test_any_bytes_give_the_declared_shape_or_an_input_error(datatype, tail, shift):
    head = request(datatype=datatype, shape=[2], parameters={"binary_data_size": len(tail)})
    try:
        _, array = decode(head + tail, str(len(head) + shift), 100)
    except InputError:
        return
    assert array.shape == (2,)
