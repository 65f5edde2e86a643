"""What is wrong with a home, and how to mend it."""

import os
import shlex
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from recado import limits
from recado.errors import RecadoError
from recado.node import doors, errand, holding, outbox, requests
from recado.node.channel import Channel
from recado.node.home import Home
from recado.node.peer import ACTIVE, INVITED, REMOVED, Peer
from recado.node.profile import Profile
from recado.node.record import load_problem
from recado.node.store import DATABASE
from recado.protocol.address import host_of, is_loopback

_LOW_DISK = 100 * limits.MIB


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
        _database(home),
        _disk(home.path),
    ]
    problem = await errand.collect(home)
    await outbox.flush(home, limits.CONNECT_TIMEOUT + 1)
    findings.append(Finding.of("relay", problem) if problem else _relay(me.relay))
    return [*findings, *_direct(home), *_friends(home)]


def _permissions(path: Path) -> Finding:
    private = [path, *path.glob(f"{DATABASE}*")]
    exposed = [str(p) for p in private if stat.S_IMODE(p.stat().st_mode) & 0o077]
    if exposed and os.name == "posix":
        mend = f"Run: chmod go-rwx {shlex.join(exposed)}"
        return Finding("permissions", "problem", "Other users could read your keys.", mend)
    return Finding("permissions", "ok", "Only you can read the home.")


def _database(home: Home) -> Finding:
    if home.db.value("PRAGMA quick_check") == "ok":
        return Finding("database", "ok", "It is intact.")
    mend = "Move the home away, then run `recado restore FILE` with your latest backup."
    return Finding("database", "problem", "It is damaged.", mend)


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
    if port := doors.our_port(home):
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
        if theirs := holding.explain(peer.name, peer.their_hold):
            yield Finding("delivery", "note", theirs)
    if held := home.db.value("SELECT count(*) FROM held"):
        yield Finding("mail", "note", f"Messages held for you: {held}.", "Run `recado held`.")
    if unverified := [p.name for p in peers if p.state == ACTIVE and not p.verified and p.card]:
        mend = "Compare fingerprints with each, and run `recado verify NAME`."
        yield Finding("friends", "note", f"Not verified: {', '.join(unverified)}.", mend)
    if count := len(requests.pending(home)):
        waiting = f"Friend requests waiting for you: {count}."
        yield Finding("requests", "note", waiting, "Run `recado requests`.")
