"""Scoring jobs from the shell."""

import numpy as np
import pandas as pd
from PIL import Image

from tests.harness.api import blobs


def test_a_file_and_the_stored_batches_are_scored_fetched_and_deleted(gmat, name, tmp_path):
    samples, labels = blobs(0, 1)
    pd.DataFrame(samples, columns=list("abcd")).assign(kind=labels).to_csv("rows.csv", index=False)
    gmat("learn", name, "rows.csv", "--label-column", "kind")
    assigned = gmat("assign", name, "rows.csv", "--keep", "kind", "--no-reasons")
    scored = gmat("score", name, "-", "--keep", "kind", typed=(tmp_path / "rows.csv").read_text())
    assert list(scored.rows[0]) == list(assigned.rows[0])
    assert [(row["kind"], row["label"], row["is_novel"]) for row in scored.rows] == [
        (row["kind"], row["label"], row["is_novel"]) for row in assigned.rows
    ]
    assert scored.err.splitlines()[-1] == assigned.err.splitlines()[-1]

    job = gmat("score", name, "--no-wait").out.strip()
    assert "of 120 samples" in gmat("wait", job).out
    assert [(row["source"], row["rows"]) for row in gmat("scorings", name).rows] == [
        ("stored", "120"),
        ("file", "120"),
    ]
    gmat("scorings", name, job, "-o", "stored.parquet", "--delete")
    assert list(pd.read_parquet("stored.parquet").given_label) == labels
    assert "expired or was deleted" in gmat("scorings", name, job, "-o", "stored.parquet", status=1).err
    assert len(pd.read_parquet("stored.parquet")) == 120
    assert "being scored" in gmat("score", name, "rows.csv", "-o", "rows.csv", status=2).err


def test_a_folder_of_images_keeps_its_file_names(gmat, name, tmp_path):
    rng, names = np.random.default_rng(0), []
    for kind, level in (("dark", 0), ("light", 200)):
        (tmp_path / "images" / kind).mkdir(parents=True)
        for number in range(15):
            names.append(f"{kind}/{number:02}.png")
            Image.fromarray((level + rng.integers(0, 40, (4, 4))).astype(np.uint8)).save(
                f"images/{names[-1]}"
            )
    (tmp_path / "images/light").symlink_to((tmp_path / "images/light").rename(tmp_path / "elsewhere"))
    gmat("learn", name, "images")
    rows = gmat("score", name, "images").rows
    assert [(row["file"], row["label"]) for row in rows] == [(each, each.partition("/")[0]) for each in names]
