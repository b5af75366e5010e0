"""Visual inspection: a folder of photos in; a sheet of rejects, with their heat maps, out.

Start `gmat serve`, then run `python examples/visual_inspection.py`. It needs the extra `photos`.
It makes up photos of cloth, unless you give folders of your own with `--good` and `--today`.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from gmat.client import Client, overlay

WIDTH, HEIGHT = 320, 240


def inspect(client: Client, model: str, today: Path, out: Path) -> list[dict[str, str]]:
    """Write `rejects.csv`, the worst first, and a picture for each of its rows."""
    scored = client.assign(model, today, id_column="filename")
    novel = sorted((each for each in scored.results if each.is_novel), key=lambda each: -each.novelty_score)
    (out / "maps").mkdir(parents=True, exist_ok=True)
    rejects = []
    for rank, result in enumerate(novel, 1):
        photo = today / str(result.id)
        features = client.explain(model, photo, version=scored.version).results[0].features
        reject = {"file": f"./{result.id}", "reason": "; ".join(found.text for found in features.deviating)}
        if heat := features.heat_map:
            reject |= {"x": str(heat.peak.x), "y": str(heat.peak.y), "map": f"maps/{rank}-{photo.stem}.jpg"}
            overlay(photo, heat).save(out / reject["map"])
        rejects.append(reject)
    with (out / "rejects.csv").open("w", newline="", encoding="utf-8") as file:
        sheet = csv.DictWriter(file, ["file", "reason", "x", "y", "map"])
        sheet.writeheader()
        sheet.writerows(rejects)
    print(f"{len(rejects)} of {len(scored.results)} photos are rejects. See {out / 'rejects.csv'}:")
    for reject in rejects:
        print(f"  {reject['file']}: {reject['reason']}")
    return rejects


def cloth(rng: np.random.Generator) -> Image.Image:
    """A weave, shifted, a little askew, unevenly lit and grainy."""
    down, across = np.indices((HEIGHT, WIDTH)) + rng.uniform(0, 100, (2, 1, 1))
    threads = np.tanh(3 * np.sin((across + rng.normal(0, 0.02) * down) / 2)) * np.sin(down / 3)
    light = rng.uniform(0.9, 1.1) * (1 + 0.25 * threads + rng.normal(0, 0.06, threads.shape))
    return Image.fromarray((light[..., None] * [90, 120, 160]).clip(0, 255).astype(np.uint8))


def photograph(folder: Path, count: int, flawed: int, rng: np.random.Generator) -> dict[str, complex]:
    """Fill a folder. Returns where each flaw is: a loose thread, or a drop of oil."""
    folder.mkdir(parents=True, exist_ok=True)
    flaws = {}
    for number, place in enumerate(rng.permutation(count)):
        photo, name = cloth(rng), f"roll-{place:03}.jpg"
        if number < flawed:
            x, y = rng.uniform(15, [WIDTH - 15, HEIGHT - 15])
            if number % 2:
                ImageDraw.Draw(photo).ellipse([x - 6, y - 5, x + 6, y + 5], "#403820")
            else:
                ImageDraw.Draw(photo).line([x - 12, y - 7, x + 12, y + 7], "#d8d8d0", 2)
            flaws[f"./{name}"] = complex(x, y)
        photo.save(folder / name, quality=92)
    return flaws


def run(client: Client, model: str, count: int, out: Path = Path("inspection")) -> dict[str, float]:
    """The whole job on made-up photos, and how well it went."""
    rng = np.random.default_rng(0)
    photograph(out / "good", count, 0, rng)
    flaws = photograph(out / "today", count // 2, 4, rng)
    client.create(model, input={"photo_side": 224})  # quicker, and enough for such small photos
    client.learn(model, out / "good")
    rejects = inspect(client, model, out / "today", out)
    caught = [row for row in rejects if row["file"] in flaws]
    misses = [abs(complex(int(row["x"]), int(row["y"])) - flaws[row["file"]]) for row in caught]
    return {
        "caught": len(caught) / len(flaws),
        "false_alarms": len(rejects) - len(caught),
        "farthest_miss": max(misses, default=0),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="cloth")
    parser.add_argument("--good", type=Path, help="a folder of good photos to learn")
    parser.add_argument("--today", type=Path, help="a folder of photos to inspect")
    parser.add_argument("--out", type=Path, default=Path("inspection"))
    arguments = parser.parse_args()
    with Client() as connection:
        if arguments.good:
            connection.learn(arguments.model, arguments.good, label_column="none")
        if arguments.today:
            inspect(connection, arguments.model, arguments.today, arguments.out)
        if not (arguments.good or arguments.today):
            run(connection, arguments.model, 80, arguments.out)
