import threading
from datetime import UTC, datetime

import httpx

from examples.chat_relay import relay
from tests.harness.api import eventually
from tests.harness.processes import free_port
from tests.harness.webhooks import announce


def test_the_example_posts_each_genuine_event_to_the_chat_once(make_api, receiver, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    api, chat, port = make_api(webhook_hosts="127.0.0.1"), receiver, free_port()
    api.trained()
    api.call("PATCH", "/v1/models/m/prototypes/0", {"name": "<!channel>"})
    made = api.call("POST", "/v1/admin/webhooks", {"url": f"http://127.0.0.1:{port}"})
    path = f"/v1/admin/webhooks/{made['id']}"
    with relay(made["secret"], chat.url, port) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            forged = {"webhook-id": "1", "webhook-signature": "v1,AAAA"}
            forged["webhook-timestamp"] = str(int(datetime.now(UTC).timestamp()))
            assert httpx.post(made["url"], json={"id": "1"}, headers=forged).status_code == 401
            chat.status = 500
            assert api.call("POST", f"{path}/test")["log"][0]["status_code"] == 502

            chat.status = 200
            announce(api.db, prototype=0)
            (delivery,) = eventually(lambda: api.items(f"{path}/deliveries", status="delivered"))
            api.call("POST", f"{path}/deliveries/{delivery['id']}/retry")
            eventually(lambda: api.get(path)["pending"] == 0)
        finally:
            server.shutdown()
    assert [each.json["text"] for each in chat.received] == [
        "gmat: This is a test of the webhook.",
        'm: "&lt;!channel&gt;" (prototype 0) did something.',
    ]
