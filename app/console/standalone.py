"""A page that needs no service and no network: its data, and the console's own modules and styles."""

import base64
import hashlib
import html
import re
from pathlib import Path
from typing import Any

import orjson

STATIC = Path(__file__).with_name("static")
_IMPORT = re.compile(r'(?<=from ")\./([\w-]+\.js)(?=";$)', re.MULTILINE)
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{styles}</style>
</head>
<body>
<div id="page"><main><p>Open this file in a browser, with JavaScript on. It needs no network.</p></main></div>
<script type="application/json" id="data">{data}</script>
<script type="importmap">{modules}</script>
<script type="module">{start}</script>
</body>
</html>
"""


def page(title: str, module: str, data: Any) -> str:
    """`module` draws the JSON in the element `data`. The page's policy lets it run nothing else."""
    sheets = re.findall(r'@import "(.+)";', _read("console.css"))
    styles, start = "".join(map(_read, sheets)), f'import "{module}";'
    modules = orjson.dumps({"imports": _as_addresses(module)}).decode()
    policy = (
        f"default-src 'none'; script-src data: {_hash(modules)} {_hash(start)}; style-src {_hash(styles)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    text = orjson.dumps(data).decode().replace("<", r"\u003c")  # so that no text can end the element
    return _PAGE.format(
        policy=policy, title=html.escape(title), styles=styles, data=text, modules=modules, start=start
    )


def _as_addresses(first: str) -> dict[str, str]:
    """That module and all that it imports. They go by bare names, as nothing is relative to a `data:` URL."""
    found, waiting = {}, [first]
    while waiting:
        if (name := waiting.pop()) not in found:
            source = _read(name)
            waiting += _IMPORT.findall(source)
            encoded = base64.b64encode(_IMPORT.sub(r"\1", source).encode()).decode()
            found[name] = f"data:text/javascript;base64,{encoded}"
    return found


def _read(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
