"""`Idempotency-Key` for an admin's requests that keep it nowhere but in their audit record."""

import hashlib
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from gmat_app.routes.common import RequestContext
from gmat_app.store.tables import AuditRow


def earlier_try(
    session: Session, context: RequestContext, key: str | None, *content: str | bytes
) -> dict[str, Any] | None:
    """The audit details of the caller's last request with this key and content. Marks this one likewise."""
    if key is None:
        return None
    digest = hashlib.sha256()
    for part in (key, *content):
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    mark = context.audit["retry_mark"] = digest.hexdigest()[:32]
    same = (
        select(AuditRow.details)
        .filter_by(key_id=context.caller.id, target=context.request.scope["path"])
        .where(AuditRow.details["retry_mark"].as_string() == mark)
    )
    return session.scalars(same.order_by(AuditRow.id.desc()).limit(1)).first()
