"""Ticket triage: a help desk's exports in; a workbook with a sheet for each team, and what is new, out.

Start `gmat serve`, then run `python examples/ticket_triage.py`. It needs the extra `text`.
"""

import argparse
import csv
import random
from collections import Counter, defaultdict
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

from openpyxl import Workbook

from gmat.client import Client

# The tickets are made up. Each team's are about a thing, say what is wrong with it, and ask for something.
TOPICS = {
    "Accounts": (
        ["My password", "The sign-in code", "My account login", "The password reset link"],
        ["is rejected every time", "stopped working", "says it has expired", "has locked me out"],
        ["I can't sign in.", "Please unlock my account.", "How do I log in?", "Help me get back in."],
    ),
    "Billing": (
        ["This month's invoice", "My last payment", "The subscription fee", "The charge on my card"],
        ["is too high", "was taken twice", "has the wrong tax", "doesn't match the price"],
        ["I want a refund.", "Please correct the bill.", "Send my money back.", "Why was I charged?"],
    ),
    "Shipping": (
        ["My parcel", "The package I ordered", "The shipment", "My delivery"],
        ["never arrived", "is stuck at the depot", "went to the wrong address", "is a week late"],
        ["Where is it?", "Please ask the courier.", "When will it come?", "Send me the tracking number."],
    ),
    "Safety": (
        ["The battery", "The charger", "The power adapter", "The device's battery pack"],
        ["gets very hot", "smells of burning", "has started to swell", "sparks when plugged in"],
        ["Is it a fire risk?", "Should I unplug it?", "Is it safe to use?", "I'm afraid it will melt."],
    ),
}
HISTORY_DAYS = 28
UNROUTED = "New"


def make_up(folder: Path, count: int) -> dict[str, str]:
    """Write `history.csv`, and `today.csv`, in which batteries overheat. Returns each ticket's team."""
    rng, teams = random.Random(0), dict[str, str]()
    midnight = datetime.combine(datetime.now(UTC).date(), time(), UTC)
    familiar = [team for team in TOPICS if team != "Safety"]
    folder.mkdir(parents=True, exist_ok=True)
    for name, topics, rows, days in (
        ("history.csv", familiar, count, (HISTORY_DAYS + 1, 1)),
        ("today.csv", list(TOPICS), max(60, count // 8), (1, 0)),
    ):
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["ticket", "opened", "customer", "subject", "body"])
            for age in sorted((rng.uniform(*days) for _ in range(rows)), reverse=True):
                ticket, team = f"T{len(teams) + 1:05}", rng.choice(topics)
                thing, fault, request = map(rng.choice, TOPICS[team])
                opened = (midnight - timedelta(age)).isoformat(timespec="seconds")
                writer.writerow([ticket, opened, f"c{rng.randrange(999)}", thing, f"It {fault}. {request}"])
                teams[ticket] = team
    return teams


def route(client: Client, model: str, tickets: Path, workbook: Path) -> dict[str, str]:
    """Write a sheet for each team, and one for the tickets that fit none. Returns each ticket's sheet."""
    with tickets.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    routes, sheets = {}, defaultdict(list)
    for row, result in zip(rows, client.assign(model, tickets).results, strict=True):
        team, _, kind = ("" if result.is_novel else result.name or "").partition(": ")
        routes[row[0]] = team or UNROUTED
        sheets[routes[row[0]]].append([*row, kind])
    book = Workbook()
    del book["Sheet"]
    for team in sorted(sheets):
        sheet = book.create_sheet(team)
        for row in [[*header, "kind"], *sheets[team]]:
            sheet.append(row)
            for cell in sheet[sheet.max_row]:
                cell.data_type = "s"  # a customer's "=..." is no formula
    book.save(workbook)
    return routes


def run(client: Client, model: str, count: int, folder: Path = Path("triage")) -> dict[str, float]:
    teams = make_up(folder, count)
    client.create(model)
    client.learn(
        model,
        folder / "history.csv",
        text_column=["subject", "body"],
        id_column="ticket",
        time_column="opened",
        meta_columns=["customer"],
    )

    # A person would read each kind's suggested name and a few tickets, and say whose it is. We look it up.
    for prototype in client.prototypes(model):
        (typical,) = client.members(model, prototype.id, by="typical", limit=1)
        name = f"{teams[typical.id]}: {prototype.suggested_name}"
        client.rename(model, prototype.id, name)
        print(f"{prototype.support:5} tickets of the kind {name!r}")
    names = {prototype.id: prototype.name for prototype in client.prototypes(model)}

    routes = route(client, model, folder / "today.csv", folder / "routed.xlsx")
    print(f"Wrote {folder / 'routed.xlsx'}: {dict(sorted(Counter(routes.values()).items()))}")

    client.learn(model, folder / "today.csv", id_column="ticket")
    print("What is new:")
    new_tickets: set[str] = set()
    for event in client.events(model, types="kind_added"):
        members = client.members(model, event.prototype, by="typical", limit=None)
        new_tickets.update(member.id for member in members)
        print(f"  {event.summary}")
        for member in members[:3]:
            print(f"    {member.id}, {member.time:%d %b %H:%M}: {' '.join(member.sample.split())}")

    def share(right: list[bool]) -> float:
        return sum(right) / len(right)

    unseen = [ticket for ticket in routes if teams[ticket] == "Safety"]
    now = {prototype.id: prototype.name for prototype in client.prototypes(model)}
    return {
        "routed": share([sheet == teams[ticket] for ticket, sheet in routes.items() if ticket not in unseen]),
        "set_apart": share([routes[ticket] == UNROUTED for ticket in unseen]),
        "reported": len(new_tickets.intersection(unseen)) / len(new_tickets.union(unseen)),
        "names_kept": share([now.get(prototype) == name for prototype, name in names.items()]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="triage")
    parser.add_argument("--tickets", type=int, default=600)
    parser.add_argument("--folder", type=Path, default=Path("triage"), help="for the files that it writes")
    arguments = parser.parse_args()
    with Client() as connection:
        run(connection, arguments.model, arguments.tickets, arguments.folder)
