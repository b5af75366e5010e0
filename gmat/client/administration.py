"""The client's calls on the service itself: keys, the audit, workers and health."""

from collections.abc import Sequence
from itertools import islice

from gmat.client import replies
from gmat.client.connection import Connection, given
from gmat.client.errors import ApiError, UnreachableError
from gmat.client.transport import segment


class Administration(Connection):
    def me(self) -> replies.Identity:
        """The name, scope and models of this client's key."""
        return replies.Identity(**self._api.json("GET", "/v1/me"))

    def create_key(
        self, name: str, scope: replies.Scope, *, models: Sequence[str] | None = None
    ) -> replies.NewKey:
        """With `models`, the key sees only the models of those names."""
        body = given(name=name, scope=scope, models=models)
        return replies.NewKey(**self._api.json("POST", "/v1/admin/keys", body, repeatable=False))

    def list_keys(self) -> list[replies.Key]:
        return [replies.Key(**item) for item in self._api.pages("/v1/admin/keys")]

    def revoke_key(self, key_id: str) -> None:
        self._api.send("DELETE", f"/v1/admin/keys/{segment(key_id)}")

    def audit(self, *, limit: int | None = 100) -> list[replies.AuditRecord]:
        """The changes made by admins and by models' own settings, newest first."""
        return [replies.AuditRecord(**item) for item in islice(self._api.pages("/v1/admin/audit"), limit)]

    def workers(self) -> list[replies.Worker]:
        """Those that are alive."""
        return [replies.Worker(**item) for item in self._api.json("GET", "/v1/admin/workers")["items"]]

    def is_alive(self) -> bool:
        """Whether the service answers, within the retries."""
        return self._answers("/healthz")

    def is_ready(self) -> bool:
        """Whether its database answers too."""
        return self._answers("/readyz")

    def _answers(self, path: str) -> bool:
        try:
            self._api.json("GET", path)
        except (ApiError, UnreachableError):
            return False
        return True
