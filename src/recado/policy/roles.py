"""Who is acting: the owner, whom nothing binds, or their agent, whom the owner's rules do.

Features ask their role inside the transaction that queues or reads, so that no change of the
owner's can come between a check and what it allows.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from recado.errors import RecadoError
from recado.policy import holds, outgoing, turn_limit
from recado.policy.workspace import Workspace
from recado.scanning.scan import Scan, scan_text
from recado.store import conversations, inbox, projects
from recado.store.history import Hidden
from recado.store.home import Home
from recado.store.projects import COMMON, Selection
from recado.util.paths import AnyPath, absolute


class Role:
    """The owner's role. Each method is a question that an agent's role may answer otherwise."""

    is_owner = True
    workspace: Workspace | None = None

    def __init__(self, home: Home, project: int = COMMON, *, is_scoped: bool = False) -> None:
        """We write as `project`. With `is_scoped` we read only its inbox and the common one."""
        self.project = project
        self._home = home
        self._inboxes = (COMMON, project) if is_scoped else None

    def selection(self) -> Selection:
        """The mail that we read unless we ask for other."""
        return Selection(self._inboxes)

    def barred(self) -> list[int]:
        """The peers whose mail is confined to another project than ours."""
        return []

    def check_send(self, conversation: int) -> None:
        """Raise unless we may write in that conversation."""

    def objection(self, conversation: int, scan: Scan) -> str | None:
        """Why words with that scan have to wait for the owner, if they do."""
        return None

    def check_words(self, conversation: int, words: str) -> None:
        """Raise unless we may send words that are no message, such as a note or a topic."""

    def check_public(self, words: str) -> None:
        """Raise unless we may show a relay these words."""

    def count_send(self, conversation: int, n: int) -> None:
        """Note that we wrote the message in row `n` there."""

    def hidden(self) -> Hidden | None:
        """What we may not see of the history."""
        return None

    def may_hear(self, peer: int) -> bool:
        """Whether we may see words of theirs that no inbox would hold for the owner."""
        return True

    def check_hear(self, peer: int) -> None:
        """Raise unless we `may_hear` them."""

    def may_read(self, rows: Iterable[int]) -> bool:
        """Whether we may see all of this mail."""
        return True

    def check_read(self, peer: int, rows: Iterable[int]) -> None:
        """Raise unless we `may_read` this mail of theirs."""

    def attachable(self, typed: AnyPath, to: str) -> Path:
        """The file that we mean, if we may send it."""
        return absolute(typed)

    def save_folder(self, typed: AnyPath, message_id: str) -> Path:
        """The folder that we mean, if we may save there."""
        return absolute(typed)


class AgentRole(Role):
    """The role of an MCP server, and of `Node.open(role="agent")`."""

    is_owner = False
    workspace: Workspace

    def __init__(self, home: Home, project: int = COMMON, *, is_scoped: bool = False) -> None:
        super().__init__(home, project, is_scoped=is_scoped)
        self._db = home.db
        self.workspace = Workspace(home)

    def selection(self) -> Selection:
        return Selection(self._inboxes, agent_of=self.project)

    def barred(self) -> list[int]:
        return projects.barred(self._db, self.project)

    def check_send(self, conversation: int) -> None:
        if notice := turn_limit.pause_notice(self._home, conversations.get(self._db, conversation)):
            raise RecadoError("paused", "Nothing was sent.", notice)

    def objection(self, conversation: int, scan: Scan) -> str | None:
        return outgoing.objection(self._db, conversation, scan)

    def check_words(self, conversation: int, words: str) -> None:
        if words and (objection := self.objection(conversation, scan_text(words))):
            raise outgoing.refusal(objection)

    def check_public(self, words: str) -> None:
        if (scan := scan_text(words)).hits:
            raise outgoing.refusal(outgoing.suspicion(scan))

    def count_send(self, conversation: int, n: int) -> None:
        turn_limit.count(self._home, conversation, n, self.project)

    def hidden(self) -> Hidden:
        return holds.hidden(self._home)._replace(barred=self.barred(), project=self.project)

    def may_hear(self, peer: int) -> bool:
        return not holds.reason(conversations.speaker(self._db, peer)) and peer not in self.barred()

    def check_hear(self, peer: int) -> None:
        if not self.may_hear(peer):
            raise self._withheld(peer)

    def may_read(self, rows: Iterable[int]) -> bool:
        return not inbox.held_among(self._db, rows)

    def check_read(self, peer: int, rows: Iterable[int]) -> None:
        if peer in self.barred() or not self.may_read(rows):
            raise self._withheld(peer)

    def attachable(self, typed: AnyPath, to: str) -> Path:
        return self.workspace.attachable(os.fspath(typed), to)

    def save_folder(self, typed: AnyPath, message_id: str) -> Path:
        return self.workspace.writable(os.fspath(typed), message_id)

    def _withheld(self, peer: int) -> RecadoError:
        conversation = conversations.get(self._db, peer)
        if peer in self.barred():
            message = f"The owner keeps all that {conversation.name} writes to another project."
            return RecadoError("other_project", message, "Leave it to that project's agent.")
        if notice := turn_limit.pause_notice(self._home, conversation):
            return RecadoError("paused", "Their words wait for the owner.", notice)
        return RecadoError(
            "under_review",
            f"The owner reviews all that {conversation.name} writes, before you see it.",
            "Send them a message instead, or tell the owner.",
        )
