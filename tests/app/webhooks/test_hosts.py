"""The rule on addresses, as a pure function. Nothing here opens a socket or asks a resolver."""

from ipaddress import ip_address

import pytest

from gmat import GmatError
from gmat_app.settings import ServiceSettings
from gmat_app.webhooks.hosts import Hosts
from gmat_app.webhooks.posting import Poster

NOT_PUBLIC = """
    0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.100.100.200 127.0.0.1 127.9.9.9 168.63.129.16 169.254.169.254
    172.16.0.1 172.31.255.255 192.0.0.192 192.0.2.1 192.88.99.1 192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1
    255.255.255.255 :: ::1 ::127.0.0.1 ::8.8.8.8 ::ffff:127.0.0.1 ::ffff:169.254.169.254 ::ffff:0:10.0.0.1
    64:ff9b::10.0.0.1 64:ff9b:1::1 100::1 2001::1 2001:db8::1 2002:7f00:1:: 3fff::1 fc00::1 fd00:ec2::254
    fe80::1 fe80::1%eth0 fec0::1 ff02::1 ff0e::1
"""
PUBLIC = "8.8.8.8 172.32.0.1 100.128.0.1 ::ffff:8.8.8.8 64:ff9b::8.8.8.8 2606:4700::1111 2001:4860::8888"


def allowed(listed, addresses, host="hooks.example"):
    return [address for address in addresses.split() if Hosts(listed).allow(host, ip_address(address))]


def test_only_public_addresses_are_allowed_by_default():
    assert allowed("", NOT_PUBLIC + PUBLIC) == PUBLIC.split()


def test_a_listing_allows_what_it_names_and_no_more():
    assert allowed("127.0.0.1", NOT_PUBLIC) == ["127.0.0.1", "::ffff:127.0.0.1"]
    assert allowed("172.16.0.0/12, [::1]", NOT_PUBLIC) == ["172.16.0.1", "172.31.255.255", "::1"]
    assert allowed("Relay.Internal", "10.0.0.1", host="relay.internal.") == ["10.0.0.1"]
    for host in ("a.relay.internal", "relay.internal.example", "xrelay.internal"):
        assert allowed("relay.internal", NOT_PUBLIC, host) == []


@pytest.mark.parametrize("listed", ["http://relay", "relay:8080", "*", "10.0.0.1/8"])
def test_a_listing_that_would_be_misread_stops_the_start(listed):
    with pytest.raises(GmatError, match=r"GMAT_WEBHOOK_HOSTS: .* no scheme or port"):
        ServiceSettings.load(webhook_hosts=listed)


def refusal(url, listed=""):
    try:
        Poster(Hosts(listed), 1).check(url)
    except GmatError as error:
        assert "s3cret" not in str(error)
        return error.code
    return None


def test_a_url_that_can_never_work_is_refused_when_it_is_given():
    hosts = (
        "localhost LOCALHOST. a.localhost 127.1 0x7f.1 2130706433 0 [::1] [::ffff:7f00:1] a.example@10.0.0.1"
    )
    assert {refusal(f"http://{host}:81/s3cret") for host in hosts.split()} == {"host_not_allowed"}
    urls = ["", "s3cret", "ftp://a.example/s3cret", "http:///s3cret", "http://a.example:0", "http://a b/"]
    urls += ["http://a.example:65536", "http://a..example", "http://[::1", "http://a.example/\r\nX: s3cret"]
    urls += [
        f"http://{'a' * 64}.example",
        "http://a.example/\ud800",
        "http://[fe80::1%25\u00e9]/",
    ]
    assert {url: refusal(url) for url in urls} == dict.fromkeys(urls, "bad_url")
    for url in (
        "https://b\u00fccher.example/\u00e9 ?a=1#b",
        "HTTP://8.8.8.8",
        "http://localhost",
        "http://my_relay",
    ):
        assert refusal(url, "127.0.0.1") is None
