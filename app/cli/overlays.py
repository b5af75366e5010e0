"""The folder of pictures that `--heat-maps` writes."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from gmat_app.cli.files import Data

if TYPE_CHECKING:
    from gmat.client import Part
    from gmat.client.replies import Explained

OPTION = "--heat-maps"
LONGEST_NAME = 200  # bytes


class Overlays:
    def __init__(self, folder: Path, data: Data) -> None:
        scored = (path.resolve() for file in data.files.each for path in file.paths)
        if any(map(folder.resolve().is_relative_to, scored)):
            message = "the next run would read them with the photos. Put them elsewhere."
            raise typer.BadParameter(message, param_hint=OPTION)
        self._folder, self._taken = folder, set[str]()

    def prepare(self, part: "Part") -> None:
        """Before any of the part is scored."""
        if part.spec.kind != "image" or not part.spec.backbone:
            raise typer.BadParameter("only photos have heat maps.", param_hint=OPTION)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise typer.BadParameter(f"{self._folder}: {error.strerror}.", param_hint=OPTION) from None

    def write(self, part: "Part", place: int, explained: "Explained") -> str | None:
        """The path of the picture, if the photo has a map."""
        from gmat.client import overlay

        if explained.features.heat_map is None:
            return None
        path = self._folder / self._name(part.files[place] or str(part.rows.numbers[place]))
        overlay(part.rows.samples.data[place], explained.features.heat_map).save(path, quality=90)
        return str(path)

    def _name(self, file: str) -> str:
        """Flat, whatever folders a zip names, and unique in this run, even where case is ignored."""
        stem = re.sub(r"[^\w.-]+", "_", file).encode()[-LONGEST_NAME:].decode(errors="ignore").lstrip("._-")
        name, count = stem, 1
        while name.casefold() in self._taken:
            name = f"{stem}-{(count := count + 1)}"
        self._taken.add(name.casefold())
        return f"{name}.heat.jpg"
