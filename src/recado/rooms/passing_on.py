"""Giving a new member a room's earlier messages, as its owner's word for what was said.

They are made ready when the owner invites, since files may have to be fetched, and sent on joining.
"""

import asyncio
import secrets
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from recado.errors import RecadoError
from recado.files import attachments, encryption, erasing, pieces, receiving, scratch, uploads
from recado.messages import text
from recado.messages.send import MessageSender, compose
from recado.messages.text import TEXT, Attachment, Text
from recado.policy import outgoing
from recado.policy.roles import Role
from recado.protocol import card, wire
from recado.protocol.batch import Item
from recado.store import conversations, erasure, history, messages, outbox
from recado.store.home import Home
from recado.store.peers import Endpoint, RoomMember
from recado.store.profile import ca_of, our_name
from recado.transport.relay import Relays
from recado.util.sqlite import Database

_NO_FILES = "[Its files could not be passed on.]"


async def prepare(home: Home, role: Role, room_id: int, count: int) -> list[Item]:
    """The room's last messages that the role may see, each marked with its writer's name."""
    db, items = home.db, []
    rows = history.latest(db, [TEXT], role.hidden(), conversations.get(db, room_id), None, count, 0)
    async with Relays(ca_of(db)) as relays:
        for n in reversed(rows):
            for message in messages.load_intact(db, [n]):
                said = text.decode(message.body)
                # The roster's name for them, since ours is ours alone.
                writer = (
                    our_name(db) if message.is_outgoing else RoomMember.get(db, message.peer).name
                )
                content = Text(
                    said.text, said.reply_to, quiet=True, passed_on=said.passed_on or writer
                )
                try:
                    content.files = await _encrypted_anew(home, relays, n) if said.files else ()
                except RecadoError:
                    content.text = f"{said.text}\n{_NO_FILES}".lstrip()
                items.append(Item(message.id, TEXT, message.sent_at, wire.encode(content)))
    return items


async def check_files(home: Home, role: Role, friend: int, items: list[Item]) -> None:
    """Raise unless the role may send their files to that friend."""
    files = [file for item in items for file in text.decode(item.body).files]
    for file in [] if role.is_owner else files:
        if objection := role.objection(friend, await attachments.scan(home.path, file)):
            erasing.remove_ours(home, files)
            raise outgoing.refusal(objection)


def keep(db: Database, room_id: int, friend: int, items: list[Item]) -> None:
    db.run("DELETE FROM guest_history WHERE room = ? AND peer = ?", room_id, friend)
    rows = [(room_id, friend, wire.encode(item)) for item in items]
    db.run_many("INSERT INTO guest_history VALUES (?, ?, ?)", rows)


def kept(db: Database, room_id: int, friend: int) -> list[Item]:
    sql = "SELECT item FROM guest_history WHERE room = ? AND peer = ? ORDER BY rowid"
    return [wire.decode(item, Item, "bad_message") for (item,) in db.run(sql, room_id, friend)]


def on_erasing(home: Home, rows: list[int]) -> list[int]:
    """Erase the copies of these messages that wait for a guest to join."""
    db = home.db
    waiting = db.run("SELECT rowid, room, item FROM guest_history")
    erased = erasure.originals(db, rows) if waiting else set()
    for rowid, room, stored in waiting:
        if (room, (item := wire.decode(stored, Item, "bad_message")).id) in erased:
            erasing.remove_ours(home, text.decode(item.body).files)
            db.run("DELETE FROM guest_history WHERE rowid = ?", rowid)
    return []


def send(home: Home, room_id: int, friend: Endpoint, items: list[Item]) -> None:
    """Queue them for a friend who has just become a member, and tell the room."""
    db, members = home.db, RoomMember.present_in(home.db, room_id)
    member = next((each for each in members if each.fingerprint == friend.fingerprint), None)
    if member is None or not items:
        return
    shows_marks = card.PROJECTS in card.read_card(friend.card).caps
    for item in items:
        content = text.decode(item.body)
        if content.files and not _offer(home, content.files, member.id):
            content.text, content.files = f"{content.text}\n{_NO_FILES}".lstrip(), ()
        if not shows_marks:
            content.text = f"[Passed on. {content.passed_on} wrote this earlier.]\n{content.text}"
        outbox.enqueue(db, member.id, [replace(item, body=wire.encode(content))])
    notice = f"I have passed on {len(items)} of this room's earlier messages to {member.name}."
    MessageSender(home, Role(home)).queue(
        compose(conversations.get(db, room_id).name, notice, None)
    )


def _offer(home: Home, files: tuple[Attachment, ...], member: int) -> bool:
    """False if they were swept while the invitation waited, or can no longer be sent."""
    if all(encryption.sent(home.path, file.id).exists() for file in files):
        with suppress(RecadoError), home.db.transaction():
            # Under an id of their own, or the original would count as queued until they are up.
            uploads.begin(home, secrets.token_bytes(16), files, [member])
            return True
    return False


async def _encrypted_anew(home: Home, relays: Relays, n: int) -> tuple[Attachment, ...]:
    """A message's files under ids and keys of our own, so that no member can choose those."""
    sender, files, _ = receiving.attached_to(home, n)
    pieces.check_size(home.db, sum(file.size for file in files))
    copies = []
    for file in files:
        with scratch.folder(home.path) as folder:
            plain, ours = Path(folder, "plain"), encryption.sent(home.path, file.id)
            if sender:
                await receiving.receive(home, relays, sender, file, plain)
            else:
                await asyncio.to_thread(encryption.decrypt, ours, file, plain, receiving.unwatched)
            new = await asyncio.to_thread(encryption.encrypt, home.path, plain, receiving.unwatched)
        copies.append(replace(file, id=new.id, key=new.key, sealed=new.sealed))
    return tuple(copies)
