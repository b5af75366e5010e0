import logging
from datetime import timedelta

import pytest
from sqlalchemy import update
from standardwebhooks import Webhook, WebhookVerificationError

from gmat_app.store import deliveries
from gmat_app.store.tables import DeliveryRow, EventRow, now
from gmat_app.webhooks import dispatcher
from tests.harness.api import blobs, eventually, problem
from tests.harness.scoring import metric
from tests.harness.webhooks import Receiver, announce

WEBHOOKS = "/v1/admin/webhooks"


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(dispatcher, "POLL_SECONDS", 0.05)


@pytest.fixture
def api(make_api):
    api = make_api(webhook_hosts="127.0.0.1")
    api.create()
    return api


@pytest.fixture
def each_api(make_api, database_url):
    api = make_api(database_url=database_url, webhook_hosts="127.0.0.1")
    api.create()
    return api


def hook(api, url, **more):
    """Its path."""
    return f"{WEBHOOKS}/{api.call('POST', WEBHOOKS, {'url': url, **more})['id']}"


def until(api, path, status, count=1):
    eventually(lambda: len(api.items(f"{path}/deliveries", status=status)) == count, status)
    return api.items(f"{path}/deliveries", status=status)


def test_a_new_kind_arrives_signed_as_the_standard_says(api, receiver):
    made = api.call("POST", WEBHOOKS, {"url": receiver.url})
    other = api.call("POST", WEBHOOKS, {"url": receiver.url, "types": ["job_failed"]})
    for kinds in ((0, 1), (2,)):
        api.upload(*blobs(*kinds))
        api.run("update")
    (delivery,) = until(api, f"{WEBHOOKS}/{made['id']}", "delivered")
    (got,), (event,) = receiver.received, api.items("/v1/events")
    assert Webhook(made["secret"]).verify(got.body, got.headers) == event | {"timestamp": event["time"]}
    assert got.headers["webhook-id"] == event["id"] == delivery["event"]
    assert (delivery["type"], delivery["attempts"], delivery["log"][0]["status_code"]) == (
        "kind_added",
        1,
        204,
    )
    with pytest.raises(WebhookVerificationError):
        Webhook(other["secret"]).verify(got.body, got.headers)
    assert api.items(f"{WEBHOOKS}/{other['id']}/deliveries") == []
    assert metric(api, "gmat_recent_events", model="m", type="kind_added") == 1


def test_a_webhook_gets_only_its_model_and_goes_with_it(each_api, receiver):
    api = each_api
    api.create("other")
    announce(api.db)
    own, every = hook(api, f"{receiver.url}/own", model="m"), hook(api, f"{receiver.url}/every")
    (first,), (second,) = announce(api.db), announce(api.db, name="other")
    until(api, own, "delivered")
    until(api, every, "delivered", 2)
    got = {(each.path, each.json["id"]) for each in receiver.received}
    assert got == {("/own", first), ("/every", first), ("/every", second)}

    api.call("DELETE", "/v1/models/m")
    problem(api.http.get(own), 404, "unknown_webhook")
    assert [delivery["event"] for delivery in api.items(f"{every}/deliveries")] == [second]
    api.call("DELETE", every)
    assert api.items(WEBHOOKS) == []


def test_a_failure_is_retried_under_one_id_until_it_is_given_up_and_can_be_sent_again(
    each_api, receiver, monkeypatch
):
    api, receiver.status = each_api, 503
    monkeypatch.setattr(deliveries, "pause", lambda _: timedelta(0))
    monkeypatch.setattr(deliveries, "MAX_ATTEMPTS", 12)
    path = hook(api, receiver.url)
    (event,) = announce(api.db)
    (delivery,) = until(api, path, "failed")
    assert (delivery["attempts"], delivery["next_attempt_at"]) == (12, None)
    assert [attempt["error"] for attempt in delivery["log"]] == ["The receiver answered 503."] * 10
    assert api.get(path)["failed"] == metric(api, "gmat_webhook_failed") == 1

    receiver.status = 200
    assert api.call("POST", f"{path}/retry") == {"queued": 1}
    until(api, path, "delivered")
    assert api.call("POST", f"{path}/retry") == {"queued": 0}
    assert api.call("POST", f"{path}/deliveries/{delivery['id']}/retry")["status"] == "pending"
    until(api, path, "delivered")
    assert receiver.ids() == [event] * 14
    counted = [metric(api, "gmat_webhook_attempts_total", outcome=each) for each in ("failed", "delivered")]
    assert counted == [12, 2]
    problem(api.http.post(f"{hook(api, receiver.url)}/deliveries/{delivery['id']}/retry"), 404)


def test_the_pauses_grow_to_an_hour_and_last_over_two_days():
    pauses = [deliveries.pause(attempts) for attempts in range(1, deliveries.MAX_ATTEMPTS)]
    assert pauses[:11] == sorted(pauses[:11]) and pauses[0] < timedelta(seconds=3)
    assert max(pauses) <= timedelta(hours=1.2) and sum(pauses, timedelta()) > timedelta(days=2)


def test_a_pending_delivery_waits_and_keeps_its_event_from_expiring(each_api, receiver, monkeypatch):
    api, receiver.status = each_api, 500
    monkeypatch.setattr(deliveries, "pause", lambda _: timedelta(hours=1))
    path = hook(api, receiver.url)
    announce(api.db)
    eventually(lambda: api.items(f"{path}/deliveries")[0]["log"])
    assert api.call("POST", f"{path}/test")["status"] == "failed"
    with api.db.write() as session:
        for table in (EventRow, DeliveryRow):
            session.execute(update(table).values(created_at=now() - timedelta(days=366)))
    api.sweep()
    assert [delivery["attempts"] for delivery in api.items(f"{path}/deliveries")] == [1]
    assert api.get(path)["pending"] == metric(api, "gmat_webhook_pending") == 1
    assert metric(api, "gmat_webhook_delay_seconds") == pytest.approx(366 * 86_400, rel=1e-3)

    receiver.status = 200
    api.call("POST", f"{path}/retry")
    eventually(lambda: api.sweep() or api.items("/v1/events") == [])
    assert (api.items(f"{path}/deliveries"), len(receiver.received)) == ([], 3)


def test_receivers_that_hang_hold_up_no_other_webhook_and_no_request(make_api, receiver):
    api = make_api(webhook_hosts="127.0.0.1", webhook_timeout_seconds=120)
    api.create()
    with Receiver() as hanging:
        hanging.answer = lambda _: hanging.closing.wait()
        stuck = [hook(api, hanging.url, model=model) for model in ["m"] * 20 + [None] * 19]
        path = hook(api, receiver.url)
        problem(api.http.post(WEBHOOKS, json={"url": receiver.url}), 413)
        announce(api.db, 5)
        until(api, path, "delivered", 5)
        eventually(lambda: len(hanging.received) == len(stuck))
        api.upload(*blobs(0))
        api.call("DELETE", stuck.pop())
        assert not any(each["log"] for path in stuck for each in api.items(f"{path}/deliveries"))


def test_two_processes_share_the_outbox_and_send_each_event_once(make_api, database_url, receiver):
    one, _ = (make_api(database_url=database_url, webhook_hosts="127.0.0.1") for _ in range(2))
    one.create()
    path = hook(one, receiver.url)
    sent = announce(one.db, 40)
    eventually(lambda: one.get(path)["pending"] == 0)
    assert sorted(receiver.ids()) == sent


def test_a_private_host_is_refused_when_it_is_named_and_when_a_name_leads_to_it(make_api, receiver):
    api = make_api()
    problem(api.http.post(WEBHOOKS, json={"url": receiver.url}), 422, "host_not_allowed")
    tried = api.call("POST", hook(api, f"http://hooks.test:{receiver.server_port}") + "/test")
    assert (tried["status"], receiver.connections) == ("failed", 0)
    assert "GMAT_WEBHOOK_HOSTS" in tried["log"][0]["error"]


def test_the_url_and_the_secret_stay_out_of_logs_audit_and_metrics(make_api, receiver, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    api = make_api(webhook_hosts="127.0.0.1", access_log=True)
    made = api.call("POST", WEBHOOKS, {"url": f"{receiver.url}/s3cret"})
    path = f"{WEBHOOKS}/{made['id']}"
    for receiver.status in (200, 500):
        tried = api.call("POST", f"{path}/test")
    message = Webhook(made["secret"]).verify(receiver.received[1].body, receiver.received[1].headers)
    assert (message["id"], message["type"], tried["status"]) == (tried["id"], "test", "failed")
    assert [made] == [each | {"secret": made["secret"]} for each in api.items(WEBHOOKS)]
    shown = [api.http.get(each).text for each in (f"{path}/deliveries", "/metrics")]
    assert made["secret"] not in api.http.get(path).text + api.http.get(WEBHOOKS).text
    api.call("DELETE", path)
    audit = api.items("/v1/admin/audit", order="asc")
    assert [each["action"].removesuffix("_webhook") for each in audit] == ["create", "test", "test", "delete"]
    files = [file.read_text("latin-1") for file in api.settings.data_dir.iterdir()]
    for text in (*shown, str(audit), caplog.text, capfd.readouterr().err, *files):
        assert "s3cret" not in text and made["secret"] not in text
