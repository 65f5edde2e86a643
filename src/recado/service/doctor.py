"""What is wrong with a home, and how to mend it."""

import asyncio
import os
import shlex
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from recado import limits
from recado.contacts import requests
from recado.delivery import direct_sender
from recado.errors import RecadoError
from recado.messages import damage
from recado.policy import holds
from recado.protocol.address import host_of, is_loopback
from recado.protocol.card import verify_card
from recado.store import failing_loops, outbox, sync_requests
from recado.store.channels import Channel
from recado.store.home import Home
from recado.store.paths import DATABASE
from recado.store.peers import ACTIVE, INVITED, REMOVED, Peer
from recado.store.profile import Profile
from recado.store.record import load_problem
from recado.util.sqlite import network_warning

_LOW_DISK = 100 * limits.MIB
_CHECKED_AT_ONCE = 200  # messages


class Finding(msgspec.Struct, frozen=True):
    """A `note` is worth knowing. A `problem` stops mail or exposes keys."""

    check: str
    status: Literal["ok", "note", "problem"]
    message: str
    hint: str = ""
    code: str | None = None

    @classmethod
    def of(cls, check: str, error: RecadoError) -> "Finding":
        return cls(check, "problem", error.message, error.hint, error.code)


async def examine(home: Home) -> list[Finding]:
    me = Profile.of(home.db).present()
    findings = [
        Finding("identity", "ok", f"{me.name}, {me.quote}, in {home.path}"),
        _permissions(home.path),
        await _database(home),
        _disk(home.path),
    ]
    if warning := network_warning(home.path):
        mend = "Stop recado, move the folder, and set RECADO_HOME to its new place."
        findings.append(Finding("disk", "problem", warning, mend, "network_file_system"))
    problem = await sync_requests.collect(home)
    await outbox.flush(home, limits.CONNECT_TIMEOUT + 1)
    findings.append(Finding.of("relay", problem) if problem else _relay(me.relay))
    return [*findings, *_loops(home.path), *_direct(home), *_friends(home)]


def _permissions(path: Path) -> Finding:
    private = [path, *path.glob(f"{DATABASE}*")]
    exposed = [str(p) for p in private if stat.S_IMODE(p.stat().st_mode) & 0o077]
    if exposed and os.name == "posix":
        mend = f"Run: chmod go-rwx {shlex.join(exposed)}"
        return Finding("permissions", "problem", "Other users could read your keys.", mend)
    return Finding("permissions", "ok", "Only you can read the home.")


async def _database(home: Home) -> Finding:
    db = home.db
    restore = "Move the home away, then run `recado restore FILE` with your latest backup."
    try:
        newest = db.value("SELECT coalesce(max(n), 0) FROM messages")
        unchecked = f"SELECT n FROM messages WHERE n > ? AND n <= ? AND {damage.NOT_SET_ASIDE}"
        for start in range(0, newest, _CHECKED_AT_ONCE):
            rows = db.run(unchecked, start, start + _CHECKED_AT_ONCE)
            damage.set_aside_damaged(home, [n for (n,) in rows])
            await asyncio.sleep(0)  # this process may be the one that delivers
        for peer in Peer.where(db, "card != x''"):
            verify_card(peer.card, peer.identity)
        is_intact = db.value("PRAGMA integrity_check") == "ok"
    except Exception as error:
        if not damage.is_damage(error):
            raise
        is_intact = False
    if not is_intact:
        return Finding("database", "problem", "It is damaged.", restore, "database_damaged")
    if count := damage.count(db):
        return Finding(
            "database",
            "problem" if damage.count_recent(home) else "note",
            f"Messages that were damaged on this disk, and are set aside: {count}.",
            "Check the disk, and make a backup. Their writers can send them again.",
            "message_damaged",
        )
    return Finding("database", "ok", "It is intact.")


def _loops(path: Path) -> Iterator[Finding]:
    for pid, loop, error in failing_loops.current(path):
        message = f"The {loop} loop of process {pid} keeps failing. {error.message}"
        yield Finding("background", "problem", message, error.hint, "loop_failing")


def _disk(path: Path) -> Finding:
    free = shutil.disk_usage(path).free
    message = f"{free // limits.MIB:,} MiB free."
    if free < _LOW_DISK:
        return Finding("disk", "problem", message, "Free some space, or mail will stop moving.")
    return Finding("disk", "ok", message)


def _relay(relay: str | None) -> Finding:
    move = "Run `recado init --relay URL` with a relay that your friends can reach."
    if relay is None:
        return Finding("relay", "note", "This identity has no relay.", move)
    if is_loopback(host_of(relay)):
        return Finding("relay", "note", f"{relay} answers, but only on this machine.", move)
    return Finding("relay", "ok", f"{relay} answers, and holds your mailbox.")


def _direct(home: Home) -> Iterator[Finding]:
    if port := direct_sender.our_port(home):
        yield Finding("direct", "ok", f"Listening on port {port}.")
    elif home.db.run("SELECT 1 FROM doors WHERE key_id != '' UNION SELECT 1 FROM sento"):
        yield Finding("direct", "note", "Nothing can arrive directly.", "Run `recado listen`.")


def _friends(home: Home) -> Iterator[Finding]:
    peers = Peer.where(home.db, "state != ? AND hall IS NULL ORDER BY name_key", REMOVED)
    for peer in peers:
        channel = Channel.get(home.db, peer.id)
        if problem := load_problem(channel.problem):
            yield Finding("delivery", "problem", f"To {peer.name}: {problem.message}", problem.hint)
        elif peer.gateway:
            yield Finding("friends", "note", f"{peer.name} is a Sentō agent: not encrypted.")
        elif peer.state == ACTIVE and channel.delivered < channel.sent:
            waiting = f"{peer.name} has not yet sent a receipt for all that you sent."
            mend = "If they have moved to another relay, run `recado add` with their new address."
            yield Finding("delivery", "note", waiting, mend)
        elif peer.state == INVITED:
            waiting = f"{peer.name} has not accepted your request."
            yield Finding("friends", "note", waiting, "Ask them to run `recado requests`.")
        if peer.paused_at:
            paused = f"The conversation with {peer.name} is paused."
            yield Finding("friends", "note", paused, f"Run `recado resume {peer.name}`.")
        if theirs := holds.explain(peer.name, peer.their_hold):
            yield Finding("delivery", "note", theirs)
    if held := home.db.value("SELECT count(*) FROM held"):
        yield Finding("mail", "note", f"Messages held for you: {held}.", "Run `recado held`.")
    if unverified := [p.name for p in peers if p.state == ACTIVE and not p.verified and p.card]:
        mend = "Compare fingerprints with each, and run `recado verify NAME`."
        yield Finding("friends", "note", f"Not verified: {', '.join(unverified)}.", mend)
    if count := len(requests.pending(home)):
        waiting = f"Friend requests waiting for you: {count}."
        yield Finding("requests", "note", waiting, "Run `recado requests`.")
