"""Receives gmat's webhooks, checks their signatures, and posts each event to a chat.

    pip install standardwebhooks
    GMAT_WEBHOOK_HOSTS=127.0.0.1 gmat serve
    export WEBHOOK_SECRET=$(gmat webhooks create http://127.0.0.1:9000)
    CHAT_URL=https://hooks.slack.com/services/... python examples/chat_relay.py

`CHAT_URL` is an incoming webhook that takes `{"text": ...}`, as Slack's does.
"""

import html
import os
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import httpx
from standardwebhooks import Webhook, WebhookVerificationError

MAX_BYTES = 100_000


def chat_message(event: dict[str, Any]) -> dict[str, Any]:
    """Escaped, so that a prototype named `<!channel>` alerts nobody."""
    text = f"{event['model'] or 'gmat'}: {event['summary']}"
    return {"text": html.escape(text, quote=False), "mrkdwn": False}


def relay(secret: str, chat_url: str, port: int = 9000) -> HTTPServer:
    webhook = Webhook(secret)
    posted: set[str] = set()  # an event may come twice; keep these in a database to outlast a restart

    def handle(body: bytes, headers: dict[str, str]) -> HTTPStatus:
        try:
            event = webhook.verify(body, headers)
        except WebhookVerificationError:
            return HTTPStatus.UNAUTHORIZED
        if event["id"] not in posted:
            try:
                httpx.post(chat_url, json=chat_message(event)).raise_for_status()
            except httpx.HTTPError:
                return HTTPStatus.BAD_GATEWAY  # so gmat sends it again later
            posted.add(event["id"])
        return HTTPStatus.NO_CONTENT

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "")
            body = self.rfile.read(min(int(length), MAX_BYTES) if length.isdecimal() else 0)
            self.send_response(handle(body, dict(self.headers)))
            self.end_headers()

    return HTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    relay(os.environ["WEBHOOK_SECRET"], os.environ["CHAT_URL"]).serve_forever()
