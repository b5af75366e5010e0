"""A receiver that is down at first, and a service that is killed. OUTAGE_EVENTS=1000 is the full size."""

import os

from standardwebhooks import Webhook

from gmat_app.settings import ServiceSettings
from gmat_app.store.database import Database
from tests.harness.api import eventually
from tests.harness.webhooks import Receiver, announce

EVENTS = int(os.environ.get("OUTAGE_EVENTS", "60"))
KILLS = [EVENTS // 4, EVENTS * 3 // 4][: 1 + (EVENTS >= 1000)]  # at which requests; a restart is what costs


def test_every_event_arrives_under_one_id(serve, database_url):
    quick = {"webhook_timeout_seconds": 5, "lease_seconds": 1}  # a killed attempt is repeated after their sum
    service = serve(database_url=database_url, webhook_hosts="127.0.0.1", embedded_worker=False, **quick)
    db = Database(ServiceSettings(data_dir=service.data_dir, database_url=database_url))
    api, interrupted = service.api, []

    def answer(handler):
        if len(receiver.received) in KILLS:  # after it arrived, and before the reply
            service.kill()
            interrupted.append(handler.headers["webhook-id"])
        handler.send_response(204)
        handler.end_headers()

    with Receiver(up=False) as receiver:
        receiver.answer = answer
        api.create()
        made = api.call("POST", "/v1/admin/webhooks", {"url": receiver.url})
        path = f"/v1/admin/webhooks/{made['id']}"
        sent = announce(db, EVENTS // 2)
        eventually(
            lambda: all(
                each["log"] for each in api.items(f"{path}/deliveries", order="asc", limit=EVENTS // 20)
            )
        )
        receiver.start()
        for kills in range(1, len(KILLS) + 1):
            eventually(lambda kills=kills: len(interrupted) == kills, "a kill")
            sent += announce(db, EVENTS // 2 // len(KILLS))  # as a worker would, while no API process is up
            service.start()
            service.ready()
        eventually(lambda: api.get(path)["pending"] == 0, "the outbox to drain")
    db.close()

    assert len(set(sent)) == EVENTS and api.get(path)["failed"] == 0
    assert set(receiver.ids()) == set(sent)
    assert all(receiver.ids().count(id) >= 2 for id in interrupted)
    bodies = {(each.headers["webhook-id"], each.body) for each in receiver.received}
    assert len(bodies) == EVENTS
    for each in receiver.received:
        assert Webhook(made["secret"]).verify(each.body, each.headers)["id"] == each.headers["webhook-id"]
    print(f"{EVENTS} events arrived in {len(receiver.received)} requests, through {len(KILLS)} kills.")
