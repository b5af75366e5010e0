"""Which proxy the environment names for a service. httpx's own reading fails on, or ignores, networks."""

import ipaddress
from contextlib import suppress
from urllib.request import getproxies

import httpx

from gmat.errors import InputError


def proxy_for(address: httpx.URL) -> httpx.Proxy | None:
    """From `HTTP_PROXY` or `HTTPS_PROXY`, or else `ALL_PROXY`, unless `NO_PROXY` lists the host."""
    named = getproxies()
    scheme = address.scheme if named.get(address.scheme) else "all"
    exempt = named.get("no", "").lower().replace(",", " ").split()
    if not (url := named.get(scheme)) or any(_covers(entry, address) for entry in exempt):
        return None
    with suppress(ValueError, httpx.InvalidURL):
        proxy = httpx.Proxy(url if "://" in url else f"http://{url}")
        if proxy.url.host and (proxy.url.port or 0) < 2**16:
            return proxy
    raise InputError(  # without its value, which may hold a password
        f"{scheme.upper()}_PROXY is not an http://, https://, socks5:// or socks5h:// address. "
        f"Change it, or add {address.host} to NO_PROXY."
    )


def _covers(entry: str, address: httpx.URL) -> bool:
    """An entry is `*`, a network, or a host or a domain with an optional scheme and port."""
    if entry == "*":
        return True
    with suppress(ValueError):
        return ipaddress.ip_address(address.host) in ipaddress.ip_network(entry, strict=False)
    scheme, _, place = entry.rpartition("://")
    with suppress(ValueError, httpx.InvalidURL):
        listed = httpx.URL(f"all://{place.lstrip('*.')}")
        return (
            scheme in ("", "all", address.scheme)
            and f".{address.host}".endswith(f".{listed.host}")
            and listed.port in (None, address.port or {"http": 80, "https": 443}[address.scheme])
        )
    return False
