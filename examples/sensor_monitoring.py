"""Sensor monitoring: a live feed of readings in; an incident, with its pump and its fields at fault, out.

Start `gmat serve`, then run `python examples/sensor_monitoring.py`.
"""

import argparse
import csv
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from gmat.client import Client

Reading = dict[str, Any]

PUMPS = ("pump-1", "pump-2", "pump-3")
# In each mode of a made-up pump: its pressure in bar, temperature in Celsius and speed in rpm.
MODES = ((1.0, 30, 300), (2.3, 55, 1500))
LIVE, LEAK, GLITCH = 120, range(30, 60), 15  # minutes: today's, those of pump-2's leak, and of a bad reading


def make_up(folder: Path, minutes: int) -> tuple[list[Reading], list[Reading]]:
    """A reading a minute from each pump, until now. They are also left in history.csv and today.csv."""
    rng, readings = random.Random(0), []
    now = datetime.now(UTC).replace(second=0, microsecond=0)
    for minute in range(-minutes, LIVE):
        for number, pump in enumerate(PUMPS):
            (pressure, temperature, speed), load = MODES[(minute // 100 + number) % 2], rng.gauss()
            pressure -= 0.25 * (pump == "pump-2" and minute in LEAK)
            temperature += 30 * (pump == "pump-1" and minute == GLITCH)
            readings.append(
                {
                    "time": (now + timedelta(minutes=minute - LIVE)).isoformat(),
                    "pump": pump,
                    "pressure": round(pressure + 0.1 * load + rng.gauss(0, 0.05), 3),
                    "temperature": round(temperature + rng.gauss(0, 2), 2),
                    "speed": round(speed + 40 * load + rng.gauss(0, 20), 1),
                }
            )
    history, today = readings[: minutes * len(PUMPS)], readings[minutes * len(PUMPS) :]
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in (("history", history), ("today", today)):
        with (folder / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
    return history, today


def run(client: Client, model: str, minutes: int, folder: Path = Path("sensors")) -> dict[str, Any]:
    history, today = make_up(folder, minutes)
    client.create(model, input={"series": {"time": "time", "entity": "pump"}})
    client.learn(model, folder / "history.csv")
    for prototype in client.prototypes(model):
        print(f"Mode {prototype.id}, {prototype.support} readings: {prototype.suggested_name}")

    # The feed brings each pump's recent past along. With `record`, the service follows the alarms.
    feed, alarms = client.feed(model, earlier=history), 0
    for start in range(0, len(today), len(PUMPS)):
        results = feed.assign(today[start : start + len(PUMPS)], record=True).results
        alarms += sum(result.is_novel for result in results)

    incidents = client.incidents(model)
    print(f"{alarms} of {len(today)} live readings raised an alarm. Incidents: {len(incidents)}.")
    for event in client.events(model, after="0"):  # a webhook would get these as they happen
        print(f"  {event.time:%H:%M} UTC  {event.summary}")
    for incident in incidents:
        rows = [row for row in today if row["pump"] == incident.entity]
        during = [
            incident.start <= datetime.fromisoformat(row["time"]) <= incident.last_novel for row in rows
        ]
        middle = during.index(True) + sum(during) // 2
        (why,) = client.explain(model, [rows[middle]], earlier=history + rows[:middle]).results
        print(f"{incident.entity}, {incident.start:%H:%M} to {incident.last_novel:%H:%M} UTC:")
        for finding in why.features.deviating:
            print(f"  {finding.text}")
    leak = datetime.fromisoformat(today[LEAK.start * len(PUMPS)]["time"])
    return {
        "incidents": [(each.entity, each.status, each.fields[0]) for each in incidents],
        "minutes_late": [(each.start - leak).total_seconds() / 60 for each in incidents],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="pumps")
    parser.add_argument("--minutes", type=int, default=1500, help="of history")
    parser.add_argument("--folder", type=Path, default=Path("sensors"), help="for the files that it writes")
    arguments = parser.parse_args()
    with Client() as connection:
        run(connection, arguments.model, arguments.minutes, arguments.folder)
