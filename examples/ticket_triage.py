"""Ticket triage: name the kinds of ticket, erase the tickets, and still learn a kind that comes later.

Start `gmat serve`, then run `python examples/ticket_triage.py`. It needs the `text` extra.
"""

import argparse
import random
from collections import Counter

from gmat.client import Client

# The tickets are made up: each is a subject, a complaint and a request, drawn at random.
TOPICS = {
    "login": (
        ["My password", "The sign-in code", "My account login", "The password reset link"],
        ["is rejected every time", "stopped working", "says it has expired", "has locked me out"],
        ["I can't sign in.", "Please unlock my account.", "How do I log in?", "Help me get back in."],
    ),
    "billing": (
        ["This month's invoice", "My last payment", "The subscription fee", "The charge on my card"],
        ["is too high", "was taken twice", "has the wrong tax", "doesn't match the price"],
        ["I want a refund.", "Please correct the bill.", "Send my money back.", "Why was I charged?"],
    ),
    "delivery": (
        ["My parcel", "The package I ordered", "The shipment", "My delivery"],
        ["never arrived", "is stuck at the depot", "went to the wrong address", "is a week late"],
        ["Where is it?", "Please ask the courier.", "When will it come?", "Send me the tracking number."],
    ),
    "overheating": (
        ["The battery", "The charger", "The power adapter", "The device's battery pack"],
        ["gets very hot", "smells of burning", "has started to swell", "sparks when plugged in"],
        ["Is it a fire risk?", "Should I unplug it?", "Is it safe to use?", "I'm afraid it will melt."],
    ),
}
FAMILIAR = ["login", "billing", "delivery"]


def write_tickets(topics: list[str], count: int, rng: random.Random) -> tuple[list[str], list[str]]:
    drawn = rng.choices(topics, k=count)
    return ["{} {}. {}".format(*map(rng.choice, TOPICS[topic])) for topic in drawn], drawn


def run(client: Client, model: str, count: int) -> dict[str, float]:
    rng = random.Random(0)
    client.create(model)
    client.learn(model, write_tickets(FAMILIAR, count, rng)[0])

    # A person would read each prototype's words and choose a name. Here the first two words are the name.
    for prototype in client.prototypes(model, profiles=True):
        client.rename(model, prototype.id, " ".join((prototype.words or ["unnamed"])[:2]))
        print(
            f"Prototype {prototype.id}: {prototype.support} tickets about {', '.join(prototype.words or [])}"
        )
    names = {prototype.id: prototype.name for prototype in client.prototypes(model)}
    old_tickets, _ = write_tickets(FAMILIAR, 100, rng)
    before = client.assign(model, old_tickets).results

    for batch in client.batches(model):
        client.erase(model, batch.id)
    print(f"Erased the tickets: {client.model(model).stored_rows} are stored.")

    arrivals, topics = write_tickets([*FAMILIAR, "overheating"], count // 2, rng)
    unseen = [ticket for ticket, topic in zip(arrivals, topics, strict=True) if topic == "overheating"]
    flagged = sum(result.is_novel for result in client.assign(model, unseen).results)
    print(
        f"{len(unseen)} of the next {len(arrivals)} tickets are about something new. {flagged} are flagged."
    )

    client.learn(model, arrivals)
    now = {prototype.id: prototype for prototype in client.prototypes(model, profiles=True)}
    homes = Counter(result.prototype for result in client.assign(model, unseen).results)
    for added in now.keys() - names.keys():
        print(f"New prototype {added} holds {homes[added]} of them: {', '.join(now[added].words or [])}")

    after = client.assign(model, old_tickets).results
    same = sum((a.prototype, a.name) == (b.prototype, b.name) for a, b in zip(before, after, strict=True))
    kept = sum(number in now and now[number].name == name for number, name in names.items())
    print(f"{kept} of {len(names)} old ids keep their name, and {same} of 100 old tickets their answer.")
    return {
        "flagged": flagged / len(unseen),
        "in_new_prototypes": sum(homes[added] for added in now.keys() - names.keys()) / len(unseen),
        "names_kept": kept / len(names),
        "answers_kept": same / 100,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="triage")
    parser.add_argument("--tickets", type=int, default=600)
    arguments = parser.parse_args()
    with Client() as connection:
        run(connection, arguments.model, arguments.tickets)
