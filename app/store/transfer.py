"""A version as one file: the library's model file, with the service's own facts as a note in it."""

from typing import Annotated

from pydantic import BaseModel, Field, ValidationError
from sqlalchemy.orm import Session

import gmat
from gmat.errors import ModelFileError
from gmat_app.refusals import ConflictError
from gmat_app.store import jobs, models, prototypes, versions
from gmat_app.store.database import Database
from gmat_app.store.memory import Recall
from gmat_app.store.samples import reader
from gmat_app.store.tables import ModelRow, VersionRow, new_id

NOTE = "service"

_Text = Annotated[str, Field(min_length=1, max_length=256, pattern=r"^[^\x00]*$")]


class Provenance(BaseModel):
    model_id: _Text | None = None
    version: int | None = None
    names: dict[int, _Text] = {}
    origins: dict[int, _Text] = {}  # for each prototype, the id of the model that grew it


def export(db: Database, name: str, number: int, *, memory: bool) -> bytes:
    """With the remembered samples that are still usable, or else with no trace of them."""
    with db.read() as session:
        model = models.get(session, name)
        version = versions.get(session, model, number)
        data = versions.weights(session, version)
        known = prototypes.rows(session, model)
        rows = [known[node["id"]] for node in version.tree]
    provenance = Provenance(
        model_id=model.id,
        version=version.number,
        names={row.id: row.name for row in rows if row.name},
        origins={row.id: row.origin or model.id for row in rows},
    )
    learner = gmat.GMAT.from_bytes(data)
    if learner.remembered:  # otherwise as stored, so that the release which wrote it can still open it
        Recall(reader(db), model, version).attach(learner)
        data = learner.to_bytes(memory=memory)
    return gmat.GMAT.annotate(data, {NOTE: provenance.model_dump_json()})


def provenance_of(file: bytes) -> Provenance:
    """Of a file that the library has opened. Empty if the library also wrote it."""
    try:
        return Provenance.model_validate_json(gmat.GMAT.annotations(file).get(NOTE, "{}"))
    except ValidationError:
        raise ModelFileError("The file's prototype names are damaged. Export it again.") from None


def add(
    session: Session,
    model: ModelRow,
    learner: "gmat.GMAT",
    provenance: Provenance,
    *,
    activate: bool,
    actor: str,
) -> VersionRow:
    """Without its memory: samples in a version can't be erased, and a file's pointers may lead anywhere."""
    version, data = versions.draft(learner.forget(), "import")
    if jobs.unfinished(session, model, jobs.IN_TURN):
        raise ConflictError(
            "The model has unfinished jobs. Wait for them, or cancel them.", code="jobs_unfinished"
        )
    if models.is_blank(session, model):
        model.input = version.input
    elif models.spec(model) != learner.input:
        raise ConflictError(
            "The file takes other input than this model. Import it under a new name.", code="input_fixed"
        )

    stranger = new_id()
    origins = {node["id"]: provenance.origins.get(node["id"], stranger) for node in version.tree}
    known = prototypes.rows(session, model)
    if clashes := sorted(i for i in origins.keys() & known if (known[i].origin or model.id) != origins[i]):
        message = (
            f"Prototype id {clashes[0]} means something else in this model. Import the file under a new name."
        )
        raise ConflictError(message, code="prototype_ids_clash")
    if provenance.model_id == model.id and 0 < (provenance.version or 0) <= model.last_version:
        source = versions.get(session, model, provenance.version)  # what that had learned isn't pending
        version.parent, version.last_label = source.number, source.last_label

    version.held_reason = None if activate else "It was imported without being activated."
    versions.add(session, model, version, data, actor=actor)
    for prototype, row in prototypes.rows(session, model).items():
        if prototype in origins:
            row.origin = None if origins[prototype] == model.id else origins[prototype]
            row.name = row.name or provenance.names.get(prototype)
    return version
