import subprocess

from tests.harness.api import blobs


def test_a_dump_of_postgresql_restores_models_keys_and_queued_jobs(
    make_api, postgres, postgres_url, tmp_path
):
    live = make_api(database_url=postgres_url)
    live.trained()
    reader = live.bearer("read")
    live.upload(*blobs(2))
    job = live.submit("update")

    dump, empty = tmp_path / "gmat.dump", postgres.new_database()
    subprocess.run([postgres.program("pg_dump"), "--format=custom", "--file", dump, postgres_url], check=True)
    subprocess.run([postgres.program("pg_restore"), "--no-owner", "--dbname", empty, dump], check=True)

    restored = make_api(database_url=empty)
    samples = {"samples": blobs(0, 1, 2)[0]}
    assert restored.call("POST", "/v1/models/m/assign", samples, headers=reader) == live.assign(
        samples["samples"]
    )
    assert restored.wait(job)["version"] == 2
