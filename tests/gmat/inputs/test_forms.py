"""Multipart forms as browsers, curl and HTTP libraries write them."""

import io
import resource

import pytest

from gmat.errors import InputError, LimitError
from gmat.inputs import Samples, read
from gmat.inputs.options import MAX_PARTS

BOUNDARY = "----=_Part_0"  # as Java writes it: unquoted, though it is no token
FORM = f"multipart/form-data; boundary={BOUNDARY}"


def form(*parts):
    """Each part is the rest of its Content-Disposition header, and its content."""
    mark = b"--" + BOUNDARY.encode()
    each = (b"%s\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % (mark, *part) for part in parts)
    return b"".join(each) + mark + b"--\r\n"


def load(body, content_type=FORM):
    return Samples.concat(list(read(body, content_type)))


@pytest.mark.parametrize(
    "name",
    [
        'filename="März; 1.csv"'.encode(),
        'filename="März.csv"'.encode("cp1252"),
        b"filename*=utf-8''M%C3%A4rz.csv",
        b"filename=a.csv",
        rb'filename="C:\data\a.csv"',
    ],
)
def test_a_file_is_read_however_its_name_is_written(name):
    assert load(form((b'name="file"; ' + name, b"1,2\n3,4\n"))).data.tolist() == [[1, 2], [3, 4]]


def test_files_keep_their_order_and_fields_may_follow_them():
    samples = load(
        form(
            (b'name="a"; filename="long.csv"', b"1.25,2.25\n3.25,4.25\n"),
            (b'name="b"; filename=".DS_Store"', b"\0\0"),
            (b'name="c"; filename=""', b""),
            (b'name="a"; filename="short.csv"', b"5,6\n"),
            (b'name="labels"', '["é", "b", "c"]'.encode()),
        )
    )
    assert samples.data.tolist() == [[1.25, 2.25], [3.25, 4.25], [5, 6]]
    assert samples.labels == ["é", "b", "c"]


def test_a_form_may_have_more_files_than_a_process_may_open():
    body = form(*[(b'name="file"; filename="a.json"', b"[[1, 2]]" + b" " * 70_000)] * 600)
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, usual[1]))
    try:
        assert len(load(body)) == 600
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)


def test_the_limit_on_parts():
    parts = [(b'name="file"; filename="a.csv"', b"1,2\n"), *[(b'name="sheet"', b"")] * MAX_PARTS]
    assert len(load(form(*parts[:-1]))) == 1
    with pytest.raises(LimitError, match="10,000 parts"):
        load(form(*parts))


def test_a_broken_form_names_its_cause():
    whole = form((b'name="file"; filename="a.csv"', b"1,2\n"))
    for body, content_type, cause in [
        (whole[:-6], FORM, "cut short"),
        (b"", FORM, "cut short"),
        (whole, "multipart/form-data", "no boundary"),
        (form((b'name="file"', b"1,2\n")), FORM, "unknown field, 'file'"),
        (form((b'name="f"; filename="f"\r\nContent-Type: ' + FORM.encode(), b"")), FORM, "another form"),
    ]:
        with pytest.raises(InputError, match=cause):
            load(body, content_type)


@pytest.mark.parametrize("content_type", [FORM, "text/x-lines"])
def test_the_callers_file_stays_open(content_type):
    file = io.BytesIO(form((b'name="file"; filename="a.txt"', b"hello\n")))
    load(file, content_type)
    assert not file.closed


def test_a_part_keeps_its_charset_when_its_suffix_gives_the_format():
    head = b'name="f"; filename="a.csv"\r\nContent-Type: application/vnd.ms-excel; charset=windows-1250'
    assert load(form((head, "city\nŁódź\n".encode("cp1250")))).to_json(0) == {"city": "Łódź"}
