"""The arguments and options that several commands share."""

import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import typer

from gmat_app.cli.columns import parse_column
from gmat_app.cli.output import Format

Command = Callable[..., None]

ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="The model's name.", show_default=False)]
FormatOption = Annotated[
    Format | None, typer.Option("--format", help="By default a table in a terminal, and CSV in a pipe.")
]
VersionOption = Annotated[int | None, typer.Option("--version", min=1, help="By default the active one.")]
DataDir = Annotated[
    Path | None,
    typer.Option(help="The local service's database and admin key. By default GMAT_DATA_DIR, or gmat-data."),
]
Wait = Annotated[bool, typer.Option(help="Follow the job to its end.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask first.")]

_CONNECTION = {
    "url": Annotated[
        str | None, typer.Option(help="The service. By default GMAT_URL, or http://127.0.0.1:8000.")
    ],
    "key": Annotated[str | None, typer.Option(help="By default GMAT_KEY, or the local service's admin key.")],
    "data_dir": DataDir,
}
TIME_AND_META = {
    "time_column": Annotated[
        str | None, typer.Option(help="The column that says when each sample happened.")
    ],
    "meta_columns": Annotated[
        list[str] | None,
        typer.Option(
            "--meta-column", help="Keep this column with its samples, unlearned. Repeat it for more."
        ),
    ],
    "time_zone": Annotated[
        str | None, typer.Option(help="Of times that name none, such as Europe/Berlin. By default UTC.")
    ],
    "date_order": Annotated[
        Literal["dmy", "mdy", "ymd"] | None,
        typer.Option(help="Of dates such as 03/04/2025, if they don't show it."),
    ],
}
_CHANGES = {
    "settings": Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A model setting. Repeat it for more."),
    ],
    "input": Annotated[
        str | None, typer.Option(metavar="JSON", help="The input's kind, shape or columns, if not inferred.")
    ],
    "ignore_column": Annotated[
        list[str] | None, typer.Option(help="Leave a table's column out. Repeat it for more.")
    ],
    "column": Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=HOW",
            help="How to read a column, such as spend=number,log. Repeat it for more.",
        ),
    ],
    "series": Annotated[
        bool | None, typer.Option("--series", help="Judge a table's rows in the order of --time-column.")
    ],
    "entity_column": Annotated[str | None, typer.Option(help="A series' column of machines, or the like.")],
    "window": Annotated[int | None, typer.Option(help="The rows of a series that are judged together.")],
}


class Changes(NamedTuple):
    settings: dict[str, Any] | None
    input: Any
    named: list[str]  # the columns of --ignore-column and --column. They are in `input` too


def remote(command: Command) -> Command:
    """Give a command the connection's options, and hand it a `client` made from them."""

    def run(**arguments: Any) -> None:
        from gmat.client import Client

        with Client(**{name: arguments.pop(name) for name in _CONNECTION}, progress=True) as client:
            command(client=client, **arguments)

    return with_options(run, command, "client", _CONNECTION)


def changes_model(command: Command) -> Command:
    """Give a command the options that set a model up, and hand it their `changes`.

    One that reads files has the options for times and meta already. For any other, they go in the input.
    """
    own = {} if "time_column" in inspect.signature(command).parameters else TIME_AND_META

    def run(**arguments: Any) -> None:
        time = arguments["time_column"]
        given = {name: arguments.pop(name) for name in _CHANGES | own}
        columns = [{"name": name, "type": "ignore"} for name in given["ignore_column"] or ()]
        columns += map(parse_column, given["column"] or ())
        fields = {"columns": columns, "series": _series(time, given)} | {name: given[name] for name in own}
        input = _parse_input(given["input"], {field: value for field, value in fields.items() if value})
        named = [column["name"] for column in columns]
        command(changes=Changes(parse_settings(given["settings"]), input, named), **arguments)

    return with_options(run, command, "changes", _CHANGES | own)


def with_options(run: Command, command: Command, replaced: str, options: dict[str, Any]) -> Command:
    """Typer reads a command's options from its signature, so `run` gets the one that the user should see."""
    parameters = [kept for kept in inspect.signature(command).parameters.values() if kept.name != replaced]
    for name, annotation in options.items():
        default = inspect.Parameter.empty if name == "paths" else None
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    wrapper: Any = functools.wraps(command, assigned=("__name__", "__doc__"))(run)
    wrapper.__signature__ = inspect.Signature(parameters)
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def parse_settings(pairs: list[str] | None) -> dict[str, Any] | None:
    """`granularity=2` and `retention=keep`: a value is JSON if it can be, and else a string."""
    settings = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f"write {pair!r} as NAME=VALUE.", param_hint="--set")
        try:
            settings[name.strip().replace("-", "_")] = json.loads(text, parse_constant=str)
        except ValueError:
            settings[name.strip().replace("-", "_")] = text
    return settings or None


def _series(time: str | None, given: dict[str, Any]) -> dict[str, Any] | None:
    series = {"entity": given["entity_column"], "window": given["window"]}
    series = {field: value for field, value in series.items() if value is not None}
    if not (given["series"] or series):
        return None
    if time is None:
        raise typer.BadParameter("a series needs its time.", param_hint="--time-column")
    return {"time": time} | series


def _parse_input(text: str | None, fields: dict[str, Any]) -> Any:
    if text and fields:
        raise typer.BadParameter("list the columns and the series inside --input.", param_hint="--input")
    if fields:
        return fields | ({"kind": "table"} if fields.keys() & {"columns", "series"} else {})
    try:
        return None if text is None else json.loads(text)
    except ValueError as error:
        message = f'expected JSON such as {{"kind": "text"}}: {error}.'
        raise typer.BadParameter(message, param_hint="--input") from None


def confirm(question: str, yes: bool) -> None:
    if not yes:
        typer.confirm(question, abort=True, err=True)
