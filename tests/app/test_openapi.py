"""Schemathesis over the OpenAPI document. Set FUZZ_EXAMPLES to dig deeper."""

import os

import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.harness.api import blobs
from tests.harness.webhooks import Receiver

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "4"))
LONGEST_URL = 65_535  # the HTTP parser refuses a longer one before the service sees it


def deletions_last(operation):
    """And the model's own last of all, so that the others find something there."""
    return (True, -len(operation.path)) if operation.method.lower() == "delete" else (False, 0)


def test_no_request_gets_a_500_or_a_reply_outside_the_schema(api, serve, subtests):
    batch = api.trained()
    api.upload(*blobs(2))
    job = api.run("update")["id"]
    prototype = api.items("/v1/models/m/prototypes")[0]["id"]
    ids = {"prototypes": prototype, "samples": f"{batch}:0", "batches": batch, "jobs": job}
    service = serve(
        data_dir=api.settings.data_dir,
        embedded_worker=False,
        max_queued_jobs=10**6,
        webhook_hosts="127.0.0.1",
    )
    schema = schemathesis.openapi.from_dict(service.api.get("/openapi.json"))
    operations = sorted((result.ok() for result in schema.get_all_operations()), key=deletions_last)
    succeeded = set()

    def fuzz(session, operation, mode):
        collection = operation.path.partition("/{id}")[0].rpartition("/")[2]
        existing = {"name": "m", "number": 1, "version": 1, "id": ids.get(collection, "none")}

        @settings(
            max_examples=EXAMPLES,
            deadline=None,
            derandomize=True,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode), st.sampled_from([True, True, True, False]))
        def run(case, aim_at_what_exists):
            if aim_at_what_exists:
                case.path_parameters = {name: existing.get(name, "none") for name in case.path_parameters}
            if isinstance(case.body, dict) and isinstance(case.body.get("url"), str):
                case.body["url"] = receiver.url  # a webhook must not name a host that was made up
            reply = case.call(service.url, session, {"Authorization": f"Bearer {service.key}"}, timeout=120)
            if len(reply.request.path_url) > LONGEST_URL:
                assert reply.status_code == 400
                return
            case.validate_response(reply, checks=CHECKS)
            if reply.status_code < 300:
                succeeded.add(operation.label)

        run()

    with requests.Session() as session, Receiver() as receiver:
        session.trust_env = False
        for operation in operations:
            with subtests.test(operation.label):
                fuzz(session, operation, schemathesis.GenerationMode.POSITIVE)
                if operation.body or operation.query:
                    fuzz(session, operation, schemathesis.GenerationMode.NEGATIVE)
    assert len(succeeded) > len(operations) / 2
