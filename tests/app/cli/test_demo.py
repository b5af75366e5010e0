import json
import re
import stat
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from gmat_app.cli.demo import MODEL, STREAM, run_demo
from gmat_app.settings import ServiceSettings


def test_the_demo_tells_its_story_keeps_its_key_out_of_logs_and_can_run_again(serve, capsys, monkeypatch):
    service = serve("--demo", admin_key=None)
    service.until(lambda: re.search(r"curl .*\n|The demo failed", service.output()))
    story = service.output()
    for news in ("A new kind was added", "may be of a new kind", "P3 has an open incident"):
        assert news in story, story
    assert service.api.items(f"/v1/models/{STREAM}/events", type="kind_surged"), story
    latest = service.api.items(f"/v1/models/{STREAM}/samples", limit=1)[0]["time"]
    assert timedelta(0) < datetime.now(UTC) - datetime.fromisoformat(latest) < timedelta(hours=1)
    assert int(re.search(r"novel (\d+)% of the digits 5-9", story)[1]) > 50, story
    assert float(re.search(r"([\d.]+)% of all held-out digits", story)[1]) >= 93

    curl = re.search(r"curl .*", story)[0]
    reply = json.loads(subprocess.run(["sh", "-c", curl], capture_output=True, check=True, cwd="/").stdout)
    assert reply["version"] == 2 and reply["results"][0]["label"].isdigit()

    page = Path(url2pathname(urlsplit(re.search(r"file://\S+", story)[0]).path))
    link = f"{service.url}/#key={service.key}"
    assert link in page.read_text()
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert service.key not in service.output()

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    run_demo(ServiceSettings(data_dir=service.data_dir), service.url, service.key)
    again = capsys.readouterr().out
    assert again.count("from an earlier run") == 2 and link in again and curl in again
    assert len(service.api.items(f"/v1/models/{MODEL}/versions")) == 2
