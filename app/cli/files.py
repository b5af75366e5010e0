"""The files that a command reads, the options for reading them, and the file that takes their bad rows."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from gmat_app.cli.options import TIME_AND_META, Command, with_options
from gmat_app.cli.output import counted, remark
from gmat_app.cli.pipes import PipeFormat, is_pipe, spooled
from gmat_app.cli.sheets import Sheet
from gmat_app.spreadsheets import UsersColumns

if TYPE_CHECKING:
    from gmat.client import BadRow, FileOptions, Files
    from gmat.inputs import InputSpec

READING = {
    "label_column": Annotated[
        str | None, typer.Option(help="The column that holds labels. For images: folder or none.")
    ],
    "id_column": Annotated[str | None, typer.Option(help="The column that holds sample ids.")],
    "text_column": Annotated[
        list[str] | None,
        typer.Option(help="Take this column as text, and leave the others. Repeat it to join several."),
    ],
    **TIME_AND_META,
    "decimal": Annotated[
        Literal[".", ","] | None, typer.Option(help="The decimal mark, if it is ambiguous.")
    ],
    "encoding": Annotated[str | None, typer.Option(help="If it is neither Unicode nor Windows-1252.")],
    "sheet": Annotated[str | None, typer.Option(help="The sheet of a workbook that has several.")],
}
_FILES = {
    "paths": Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE",
            exists=True,
            allow_dash=True,
            help="CSV, TSV, JSON, JSON Lines, Parquet, xlsx, txt, npy, npz, images or a zip of them; "
            "a folder of either; or - for standard input.",
        ),
    ],
    "stdin_format": Annotated[
        PipeFormat | None, typer.Option(help="Of text on standard input. By default its start decides.")
    ],
    "set_aside": Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", dir_okay=False, help="Write bad rows here with their reasons, and use the rest."
        ),
    ],
}
_BAD_ROW = {"file": str, "row": int, "reason": str}


class Data:
    def __init__(self, files: "Files", options: "FileOptions", bad_rows: Sheet | None) -> None:
        self.files, self.options = files, options
        self._bad_rows, self._columns = bad_rows, UsersColumns(_BAD_ROW)
        self.set_aside = self._set_aside if bad_rows else None
        if bad_rows:
            self._refuse_to_overwrite(bad_rows.file, "--set-aside")

    def check_output(self, output: Path | None) -> None:
        self._refuse_to_overwrite(output, "--output")
        aside = self._bad_rows and self._bad_rows.file
        if output and aside and output.resolve() == aside.resolve():
            raise typer.BadParameter("that file takes the bad rows. Choose another.", param_hint="--output")

    def _refuse_to_overwrite(self, output: Path | None, option: str) -> None:
        paths = (path for file in self.files.each for path in file.paths)
        if output and output.exists() and any(map(output.samefile, paths)):
            raise typer.BadParameter(
                "that is a file being scored or learned. Choose another.", param_hint=option
            )
        if output and any(map(output.parent.samefile, self.files.folders)):
            message = "the next run would read it with the folder's other files. Put it elsewhere."
            raise typer.BadParameter(message, param_hint=option)

    def require_columns(self, names: Iterable[str], spec: "InputSpec | None") -> None:
        from gmat.inputs import ReadOptions

        self.files.require_columns(names, ReadOptions(**self.options, max_rows=sys.maxsize), spec)

    def _set_aside(self, bad: "BadRow") -> None:
        assert self._bad_rows is not None
        cells = {self._columns.name_for(name): cell for name, cell in bad.cells.items()}
        self._bad_rows.add([{"file": bad.file, "row": bad.row, "reason": bad.reason, **cells}])

    def write_bad_rows(self) -> None:
        """Even if there are none, so that yesterday's are not taken for today's."""
        if sheet := self._bad_rows:
            sheet.write(_BAD_ROW | dict.fromkeys(self._columns.names))
            remark(f"Set {counted(sheet.count, 'bad row')} aside in {sheet.file}.")


def reads_files(command: Command) -> Command:
    """Give a command its last arguments, FILE..., with the options for them, and hand it all as `data`."""

    def run(
        paths: Sequence[Path], stdin_format: PipeFormat | None, set_aside: Path | None, **arguments: Any
    ) -> None:
        from gmat.client import Files

        options: Any = {name: arguments.pop(name) for name in READING}
        if paths.count(Path("-")) > 1:
            raise typer.BadParameter("standard input can be read only once.", param_hint="FILE")
        with ExitStack() as stack:
            bad_rows = stack.enter_context(Sheet(set_aside, None, "--set-aside")) if set_aside else None
            copies = {
                path: stack.enter_context(
                    spooled(path, stdin_format, arguments["client"], arguments["model"], options)
                )
                for path in filter(is_pipe, paths)
            }
            names = {copy: "stdin" if str(path) == "-" else str(path) for path, copy in copies.items()}
            files = Files(*(copies.get(path, path) for path in paths), names=names)
            command(data=Data(files, options, bad_rows), **arguments)

    return with_options(run, command, "data", _FILES | READING)
