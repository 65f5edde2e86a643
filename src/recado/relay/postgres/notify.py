"""How the processes of a relay tell each other of mail and of logins.

NOTIFY takes one lock for the whole server as its transaction commits, so there is one for each
batch, never for each envelope. A process that was not listening just then finds out by polling.
"""

import asyncio
import logging
import secrets
from collections.abc import Collection

from recado import limits
from recado.errors import StorageError
from recado.relay.postgres.database import PostgresDatabase, Session
from recado.relay.store import Watcher

log = logging.getLogger(__name__)

_OWNERS = 120  # in one payload, which holds 8,000 bytes
# Without `OFFSET 0`, a plan that was made for an empty table goes on to hash every envelope.
_MISSED = """
    SELECT ours.owner, mailboxes.owner IS NOT NULL
    FROM unnest($1::bytea[], $2::bigint[]) ours (owner, session)
    LEFT JOIN mailboxes USING (owner, session)
    WHERE mailboxes.owner IS NULL
       OR EXISTS (SELECT FROM envelopes WHERE owner = ours.owner OFFSET 0)"""


class Notifier:
    """Sends this process's notifications, and listens for the others'."""

    def __init__(self, db: PostgresDatabase) -> None:
        self._db = db
        self._process_id = secrets.token_hex(8)

    async def tell_of_mail(self, session: Session, owners: Collection[bytes]) -> None:
        """Announce new mail in these mailboxes, once the transaction commits."""
        names = [owner.hex() for owner in owners]
        parts = [names[at : at + _OWNERS] for at in range(0, len(names), _OWNERS)]
        await self._tell(session, [f"mail {' '.join(part)}" for part in parts])

    async def tell_of_login(self, session: Session, owner: bytes, number: int) -> None:
        """Announce a mailbox's new session number, once the transaction commits."""
        await self._tell(session, [f"login {owner.hex()} {number}"])

    async def watch(self, watcher: Watcher) -> None:
        """Pass on what other processes announce, and poll for what was missed, until cancelled."""

        def on_notification(_connection: object, _pid: int, _channel: str, payload: object) -> None:
            match str(payload).split():
                case [sender, "mail", *owners] if sender != self._process_id:
                    for owner in owners:
                        watcher.notice_mail(bytes.fromhex(owner))
                case [sender, "login", owner, number] if sender != self._process_id:
                    watcher.notice_login(bytes.fromhex(owner), int(number))

        was_away = False
        while True:
            try:
                async with self._db.apart() as connection:
                    await connection.add_listener("recado", on_notification)
                    # It may have come back from a backup, or as a replica that was behind.
                    if was_away:
                        for owner, session in watcher.sessions().items():
                            watcher.end_session(owner, session)
                    while True:
                        ours = watcher.sessions()
                        for owner, is_ours in await connection.fetch(
                            _MISSED, list(ours), list(ours.values())
                        ):
                            if is_ours:
                                watcher.notice_mail(owner)
                            else:
                                watcher.end_session(owner, ours[owner])
                        await asyncio.sleep(limits.RELAY_POLL)
            except StorageError as error:
                log.error("%s", error.message, extra={"event": error.code})
            was_away = True
            await asyncio.sleep(1)

    async def _tell(self, session: Session, payloads: list[str]) -> None:
        sql = "SELECT pg_notify('recado', $1 || ' ' || payload) FROM unnest($2::text[]) payload"
        await session.execute(sql, self._process_id, payloads)
