"""Which addresses a webhook may reach: public ones, and those that the operator has listed."""

import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address

NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")

_UNICAST = ip_network("2000::/3")  # all of IPv6 that is handed out for the internet
_CARRYING_IPV4 = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"))  # mapped, and NAT64
# Not public, although `is_global` says so in some or all releases of Python.
_SPECIAL = [
    ip_network(network)
    for network in (
        "168.63.129.16/32",  # Azure's host agent
        "192.0.0.0/24",  # protocol assignments
        "192.88.99.0/24",  # 6to4 relays
        "224.0.0.0/4",  # multicast
        "2001::/23",  # protocol assignments, with Teredo
        "2002::/16",  # 6to4
        "3fff::/20",  # documentation
    )
]


class Hosts:
    """From `GMAT_WEBHOOK_HOSTS`. A listed name may have any address; a listed address, any name."""

    def __init__(self, listed: str) -> None:
        self._names: set[str] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        for entry in listed.lower().replace(",", " ").split():
            try:
                self._networks.append(ip_network(entry.strip("[]")))
            except ValueError:
                if not NAME.fullmatch(entry):
                    message = "list names, addresses or networks such as 10.0.0.0/8, with no scheme or port"
                    raise ValueError(message) from None
                self._names.add(entry.rstrip("."))

    def allow(self, host: str, address: Address) -> bool:
        """Whether a webhook that names `host` may connect to this address of it."""
        if any(address in network for network in _CARRYING_IPV4):
            address = IPv4Address(address.packed[-4:])
        listed = host.lower().rstrip(".") in self._names or any(address in each for each in self._networks)
        return listed or _is_public(address)

    def refuse_at_sight(self, host: str) -> bool:
        """Whether it is refused whatever a resolver may say."""
        addresses = []
        if f".{host}".lower().rstrip(".").endswith(".localhost"):
            addresses = [ip_address("127.0.0.1"), ip_address("::1")]
        with suppress(OSError):  # this also reads forms such as 0x7f.1
            addresses = resolve(host, socket.AI_NUMERICHOST)
        return bool(addresses) and not any(self.allow(host, address) for address in addresses)


def resolve(host: str, flags: int = 0) -> list[Address]:
    found = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM, flags=flags)
    return list(dict.fromkeys(ip_address(place[0]) for *_, place in found))


def _is_public(address: Address) -> bool:
    routed = address.is_global and (address.version == 4 or address in _UNICAST)
    return routed and not any(address in network for network in _SPECIAL)
