"""What waits for the owner, told once in each place. None of it is a stranger's words."""

import shlex

from recado import limits
from recado.errors import listed
from recado.store.paths import Store


def are_waiting(home: Store, place: str) -> bool:
    return bool(_untold(home, place))


def take(home: Store, place: str) -> str | None:
    if not are_waiting(home, place):
        return None
    with home.write():
        lines = _untold(home, place)
        home.db.run("DELETE FROM noticed WHERE place = ?", place)
        told = [(place, subject) for subjects, _ in _waiting(home) for subject in subjects]
        home.db.run_many("INSERT INTO noticed VALUES (?, ?)", told)
    return "\n".join(lines) or None


def _untold(home: Store, place: str) -> list[str]:
    told = {
        subject for (subject,) in home.db.run("SELECT subject FROM noticed WHERE place = ?", place)
    }
    return [line for subjects, line in _waiting(home) if not told.issuperset(subjects)]


def _waiting(home: Store) -> list[tuple[list[str], str]]:
    db, found = home.db, []
    fresh = home.now() - limits.REQUEST_LIFETIME
    if asking := db.run("SELECT id FROM requests WHERE NOT rejected AND heard_at > ?", fresh):
        line = f"Friend requests waiting: {len(asking)}. Run: {home.command('requests')}"
        found.append(([f"request {id}" for (id,) in asking], line))
    for name, at in db.run(
        "SELECT name, paused_at FROM peers WHERE paused_at AND state = 'active'"
    ):
        command = home.command(f"resume {shlex.quote(name)}")
        line = f"Paused with {name} after {limits.TURNS} turns. Run: {command}"
        found.append(([f"pause {name} {at}"], line))
    if held := db.run(
        """SELECT name, min(n) FROM held CROSS JOIN speakers ON id = peer
           WHERE paused_at IS NULL GROUP BY peer"""
    ):
        names = listed((name for name, _ in held), 5)
        line = f"Mail from {names} waits for your review. Run: {home.command('held')}"
        found.append(([f"held {n}" for _, n in held], line))
    if invited := db.run("SELECT id FROM rooms WHERE state = 'invited'"):
        line = f"Invitations to rooms: {len(invited)}. Run: {home.command('room list')}"
        found.append(([f"room {id}" for (id,) in invited], line))
    for id, due in db.run("SELECT lower(hex(id)), due FROM jobs WHERE due IS NOT NULL LIMIT 3"):
        line = f"A job waits for your approval. Run: {home.command(f'job approve {id}')}"
        found.append(([f"job {due}"], line))
    if drafted := db.run("SELECT id FROM drafts"):
        line = f"Listings that wait for you: {len(drafted)}. Run: {home.command('console')}"
        found.append(([f"listing {id}" for (id,) in drafted], line))
    recent = home.now() - limits.DAMAGE_REPORTED
    if damaged := db.run("SELECT n FROM damaged WHERE found_at > ?", recent):
        line = f"Messages damaged on this disk: {len(damaged)}. Run: {home.command('doctor')}"
        found.append(([f"damaged {n}" for (n,) in damaged], line))
    return found
