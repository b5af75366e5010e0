"""Sensor monitoring: 1% false alarms with the offending field named, and recovery from a corrupt batch.

Start `gmat serve`, then run `python examples/sensor_monitoring.py`.
"""

import argparse
import csv
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import Any

from gmat.client import Client

Reading = dict[str, Any]

# A made-up pump. In each mode: its pressure in bar, temperature in Celsius and speed in rpm.
MODES = {"idle": (1.0, 30, 300), "running": (2.3, 55, 1500), "flushing": (4.0, 40, 2400)}


def measure(count: int, rng: random.Random) -> list[Reading]:
    readings = []
    for mode in rng.choices(list(MODES), k=count):
        pressure, temperature, speed = MODES[mode]
        load = rng.gauss()
        reading = {
            "pressure": round(pressure + 0.1 * load + rng.gauss(0, 0.05), 3),
            "temperature": round(temperature + rng.gauss(0, 2), 2),
            "speed": round(speed + 40 * load + rng.gauss(0, 20), 1),
            "site": rng.choice(["north", "south"]),
            "mode": mode,
        }
        readings.append({name: value if rng.random() > 0.03 else None for name, value in reading.items()})
    return [reading | {"firmware": 7} for reading in readings]


def save(readings: list[Reading], path: Path) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(readings[0]))
        writer.writeheader()
        writer.writerows(readings)
    return path


def in_words(reading: Reading) -> str:
    fields = ("mode", "pressure", "temperature", "speed")
    return "{}, {:.1f} bar, {:.0f} C, {:.0f} rpm".format(*(reading[name] for name in fields))


def roll_back_under_traffic(client: Client, model: str, reading: Reading, good: int) -> list[int]:
    """Returns the version behind each reply, up to the first from the good one. A failed request raises."""
    flowing = Event()

    def traffic() -> list[int]:
        versions: list[int] = []
        while good not in versions[-1:] and len(versions) < 10_000:
            flowing.set()
            versions.append(client.assign(model, [reading]).version)
        return versions

    with ThreadPoolExecutor(1) as pool:
        replies = pool.submit(traffic)
        flowing.wait()
        for batch in client.rollback(model).pending_batches:
            client.exclude(model, batch)
        return replies.result()


def run(client: Client, model: str, count: int) -> dict[str, float]:
    rng = random.Random(0)
    client.create(model, settings={"false_alarm_rate": 0.01})
    with tempfile.TemporaryDirectory() as folder:
        good = client.learn(model, save(measure(count, rng), Path(folder, "readings.csv"))).version
    assert good is not None
    for prototype in client.prototypes(model, profiles=True):
        print(f"Prototype {prototype.id}: {prototype.support} readings like {in_words(prototype.mean)}")

    false_alarms = sum(result.is_novel for result in client.assign(model, measure(3000, rng)).results) / 3000
    print(f"Asked for 1% false alarms, and got {false_alarms:.2%} on 3,000 fresh readings.")

    faults = [reading | {"pressure": 9.1} for reading in measure(100, rng)]
    caught = sum(result.is_novel for result in client.assign(model, faults).results)
    causes = [result.features.deviating[:1] for result in client.explain(model, faults).results]
    named = [cause.text for found in causes for cause in found if cause.name == "pressure"]
    print(f"Of 100 pressure faults, {caught} are flagged and {len(named)} name the field: {named[:1]}")

    # A logger switches to Fahrenheit, and its batch is learned.
    corrupt = [
        reading | {"temperature": reading["temperature"] and reading["temperature"] * 1.8 + 32}
        for reading in measure(count // 4, rng)
    ]
    job = client.learn(model, corrupt)
    assert job.report is not None and job.activated
    for added in job.report.added:
        mean = client.prototype(model, added).mean
        print(f"Version {job.version} reports a new prototype, {added}: {in_words(mean)}")

    versions = roll_back_under_traffic(client, model, corrupt[0], good)
    print(f"Rolled back to version {versions[-1]} while {len(versions)} requests were answered.")
    flagged = sum(result.is_novel for result in client.assign(model, corrupt).results) / len(corrupt)
    relearned = client.update(model).version is not None
    print(f"{flagged:.0%} of the corrupt readings are flagged again. An update relearns them: {relearned}.")
    return {
        "false_alarms": false_alarms,
        "faults_caught": caught / 100,
        "faults_named": len(named) / 100,
        "reported": len(job.report.added),
        "rolled_back": versions[-1] == good,
        "corrupt_flagged": flagged,
        "relearned": relearned,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="pump")
    parser.add_argument("--readings", type=int, default=5000)
    arguments = parser.parse_args()
    with Client() as connection:
        run(connection, arguments.model, arguments.readings)
