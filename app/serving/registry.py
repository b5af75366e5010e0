"""The versions that this process has loaded, kept in step with the database.

A request takes one `Loaded` and uses nothing else, so its reply can't mix versions. A change builds a new
entry, loading the new active version first, and then replaces the old entry in one assignment.
"""

import logging
import math
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

import numpy as np
from sqlalchemy import func, select

from gmat import GMAT
from gmat.errors import BackboneError, GmatError, ModelFileError
from gmat.inputs import InputSpec
from gmat_app.metrics.instruments import Instruments, Tally
from gmat_app.refusals import CorruptVersionError, NotFoundError
from gmat_app.store import models, versions
from gmat_app.store.database import Database, storage_error
from gmat_app.store.policy import ModelSettings
from gmat_app.store.tables import ModelRow, PrototypeRow, VersionRow, VersionStatus

log = logging.getLogger(__name__)

IDLE_SECONDS = 60.0  # an inactive version that nobody has asked for is then unloaded
RETRY_SECONDS = 5.0  # between attempts at a version that failed to load
UNPRUNED = [status for status in VersionStatus if status != VersionStatus.PRUNED]  # listed, for the index

# Revisions only rise and ids sort by time, so any change shows in these. The rows are many.
_SUMMARY = select(func.count(), func.sum(ModelRow.revision), func.max(ModelRow.id))


@dataclass(kw_only=True, slots=True, eq=False)
class Loaded:
    """One version, with its model's present names and settings."""

    model: GMAT
    version: int
    names: dict[int, str]
    settings: ModelSettings
    model_name: str
    model_id: str
    checksum: str
    input: InputSpec
    prototypes: int
    nbytes: int
    tally: Tally | None = None  # set while it is the active version
    used_at: float = field(default_factory=time.monotonic)

    @property
    def input_numbers(self) -> int:
        """The numbers or cells in one sample. 1 for a text or a photo."""
        return math.prod(self.input.shape or (len(self.input.columns or ()) or 1,))

    @property
    def sample_numbers(self) -> int:
        """In one reconstruction."""
        return math.prod(self.input.shape) if self.input.shape else self.model.width


@dataclass(frozen=True, kw_only=True, slots=True)
class _Entry:
    """A model as of one revision."""

    row: ModelRow
    names: dict[int, str]
    usable: dict[int, tuple[str, int]]  # the checksum and size of each version that isn't pruned
    loaded: dict[int | None, Loaded] = field(default_factory=dict)
    failed: dict[int | None, tuple[float, GmatError]] = field(default_factory=dict)


class Registry:
    def __init__(self, db: Database, budget_bytes: int, instruments: Instruments) -> None:
        self._db = db
        self._budget = budget_bytes
        self._instruments = instruments
        self._entries: dict[str, _Entry] = {}
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._guard = threading.Lock()
        self.has_polled = False
        self._in_step: tuple[object, ...] | None = None  # the models' totals, if none needed a refresh
        self._holds_inactive = False  # as of the last trim. Only those are unloaded for being idle

    def peek(self, name: str, version: int | None = None) -> Loaded | None:
        """The version if it is loaded. Never blocks."""
        entry = self._entries.get(name)
        loaded = entry.loaded.get(entry.row.active_version if version is None else version) if entry else None
        if loaded:
            loaded.used_at = time.monotonic()
        return loaded

    def get(self, name: str, version: int | None = None) -> Loaded:
        """The numbered or the active version, loaded if need be. Only the database may call it missing."""
        if loaded := self.peek(name, version):
            return loaded
        with self._lock(name):
            entry = self._sync(name)
            number = entry.row.active_version if version is None else version
            loaded = entry.loaded.get(number) or self._load(entry, number)
        self._trim(keep=loaded)
        return loaded

    def refresh(self, name: str) -> None:
        """Serve what the database now says of this model. If that can't be read, go on as before."""
        try:
            with self._lock(name):
                entry = self._sync(name)
            self._trim(keep=entry.loaded.get(entry.row.active_version))
        except NotFoundError:
            pass
        except Exception as error:
            log.warning("Model %s could not be refreshed", name, exc_info=not storage_error(error))

    def poll(self) -> list[str]:
        """Unload what is idle, and name the models that need a refresh."""
        with self._db.read() as session:
            totals, stored = tuple(session.execute(_SUMMARY).one()), None
            if totals != self._in_step:
                rows = session.execute(select(ModelRow.name, ModelRow.id, ModelRow.revision))
                stored = {name: (model_id, revision) for name, model_id, revision in rows}
        self.has_polled = True
        if self._holds_inactive or stored is not None:
            self._trim(keep=None)
        if stored is None:
            return []
        known = {name: (entry.row.id, entry.row.revision) for name, entry in self._entries.copy().items()}
        behind = [name for name in stored | known if stored.get(name) != known.get(name)]
        self._in_step = None if behind else totals
        return behind

    def version_numbers(self, name: str) -> list[int]:
        entry = self._entries.get(name)
        return sorted(entry.usable) if entry else []

    @property
    def nbytes(self) -> int:
        return sum(loaded.nbytes for _, loaded in self._resident())

    def _lock(self, name: str) -> threading.Lock:
        with self._guard:
            return self._locks.setdefault(name, threading.Lock())

    def _sync(self, name: str) -> _Entry:
        old = self._entries.get(name)
        try:
            entry = self._read(name, old)
        except NotFoundError:
            self._entries.pop(name, None)
            self._instruments.tallies.pop(name, None)
            raise
        if entry is old:
            return entry
        active, settings = entry.row.active_version, entry.row.settings
        if old and old.row.id == entry.row.id:
            for number, kept in old.loaded.copy().items():
                if entry.usable.get(kept.version, ("", 0))[0] == kept.checksum:
                    tally = (kept.tally or self._tally(kept)) if number == active else None
                    entry.loaded[number] = replace(kept, names=entry.names, settings=settings, tally=tally)
        if active is not None and active not in entry.loaded:
            in_use = old is not None and old.row.active_version in old.loaded
            if in_use or self.nbytes + entry.usable[active][1] <= self._budget:
                # Requests then get the error, not the old version, which may have been rolled back for cause.
                with suppress(CorruptVersionError, BackboneError):
                    self._load(entry, active)
        self._entries[name] = entry
        return entry

    def _read(self, name: str, old: _Entry | None) -> _Entry:
        with self._db.read() as session:
            row = models.get(session, name)
            if old and (old.row.id, old.row.revision) == (row.id, row.revision):
                return old
            named = select(PrototypeRow.id, PrototypeRow.name).where(
                PrototypeRow.model_id == row.id, PrototypeRow.name.is_not(None)
            )
            stored = select(VersionRow.number, VersionRow.checksum, VersionRow.size).where(
                VersionRow.model_id == row.id, VersionRow.status.in_(UNPRUNED)
            )
            return _Entry(
                row=row,
                names={found.id: found.name for found in session.execute(named)},
                usable={found.number: (found.checksum, found.size) for found in session.execute(stored)},
            )

    def _load(self, entry: _Entry, number: int | None) -> Loaded:
        if number in entry.failed:
            failed_at, failure = entry.failed[number]
            if time.monotonic() - failed_at < RETRY_SECONDS:
                raise failure.with_traceback(None)
        try:
            with self._db.read() as session:
                version = versions.get(session, entry.row, number)
                data = versions.weights(session, version)
            model = _open(data, version.number)
        except (CorruptVersionError, BackboneError) as error:
            entry.failed[number] = time.monotonic(), type(error)(str(error), code=error.code)
            self._instruments.load_failures.labels(entry.row.name).inc()
            log.error("Version %s of model %s can't be loaded: %s", number, entry.row.name, error)
            raise
        assert model.input is not None
        loaded = Loaded(
            model=model,
            version=version.number,
            names=entry.names,
            settings=entry.row.settings,
            model_name=entry.row.name,
            model_id=entry.row.id,
            checksum=version.checksum,
            input=model.input,
            prototypes=version.prototypes,
            nbytes=model.nbytes,
        )
        if number == entry.row.active_version:
            loaded.tally = self._tally(loaded)
        entry.loaded[number] = loaded
        return loaded

    def _tally(self, loaded: Loaded) -> Tally:
        return self._instruments.start_tally(loaded.model_name, loaded.model.prototypes)

    def _resident(self) -> list[tuple[_Entry, Loaded]]:
        entries = self._entries.copy().values()
        return [(entry, loaded) for entry in entries for loaded in entry.loaded.copy().values()]

    def _trim(self, keep: Loaded | None) -> None:
        """Unload inactive versions first, then the least recently used. One stays, whatever its size."""
        with self._guard:
            resident = self._resident()
            resident.sort(key=lambda pair: (pair[1] is keep, pair[1].tally is not None, pair[1].used_at))
            total = sum(loaded.nbytes for _, loaded in resident)
            self._holds_inactive = any(loaded.tally is None for _, loaded in resident)
            for entry, loaded in resident[:-1]:
                idle = loaded.tally is None and time.monotonic() - loaded.used_at > IDLE_SECONDS
                if idle or total > self._budget:
                    entry.loaded.pop(loaded.version, None)
                    total -= loaded.nbytes
            self._instruments.loaded_bytes.set(total)


def _open(data: bytes, number: int) -> GMAT:
    try:
        model = GMAT.from_bytes(data).forget()  # no answer depends on the memory
    except ModelFileError as error:
        raise CorruptVersionError(f"Version {number} can't be opened. {error}") from None
    model.check_backbone()  # load the pretrained model now, not in the first request
    if model.input and model.input.backbone and model.input.kind != "table":  # a first call is slow too
        model.assign(["ready"] if model.input.kind == "text" else np.zeros((1, 32, 32, 3), np.uint8))
    return model
