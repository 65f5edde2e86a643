"""The turn budget, which stops two agents from answering each other for ever.

A *turn* is a message or a task that our agent sends after mail from that conversation. The last
turn of the budget pauses it, until the owner resumes it.
"""

import shlex
import time

from recado import limits
from recado.policy import holds, settings
from recado.store import conversations, history, messages
from recado.store.conversations import Conversation
from recado.store.home import Home
from recado.util.sqlite import Database


def count(home: Home, conversation_id: int, n: int, project: int) -> None:
    """Count the agent's message in row `n`, in the transaction that queues it."""
    db, now = home.db, time.time()
    conversation = conversations.get(db, conversation_id)
    turns, turned_at = conversation.turns, conversation.turned_at
    mail = [kind.name for kind in home.registry.kinds.values() if kind.is_mail]
    upto = conversation.answered_upto
    is_turn = bool(history.incoming_after(db, conversation, upto, mail, limit=1))
    if is_turn or messages.is_any_placed_after(db, conversation_id, upto):
        if now - turned_at >= limits.QUIET or not turns:
            conversations.clear_turns(db, conversation_id)
            turns = 0
        turns, turned_at = turns + 1, now
        conversations.add_turn(db, conversation_id, project)
    conversations.set_turns(db, conversation_id, turns, turned_at, answered_upto=n)
    if turns >= settings.of(db, conversation_id).turns and not conversation.paused_at:
        with holds.changing(db, conversation_id):
            conversations.set_paused(db, conversation_id, now)


def resume(db: Database, conversation_id: int) -> None:
    """Lift a pause, and start the count again."""
    with holds.changing(db, conversation_id):
        conversations.set_paused(db, conversation_id, None)
        conversations.clear_turns(db, conversation_id)


def on_owners_word(db: Database, conversation_id: int) -> None:
    """Count a conversation afresh, since the owner has written in it."""
    conversations.clear_turns(db, conversation_id)


def on_owners_prompt(db: Database, project: int) -> None:
    """Forget one project's turns, since the owner has spoken to its agent. Others' still count."""
    conversations.clear_turns_of(db, project)


def pause_notice(home: Home, conversation: Conversation) -> str | None:
    """What to tell the agent, if that conversation is paused."""
    if not conversation.paused_at:
        return None
    turns = settings.of(home.db, conversation.id).turns
    return (
        f"The conversation with {conversation.name} is paused, after {turns} turns with no "
        "word from the owner. Their mail is kept. Stop, and tell the owner, who can run: "
        + home.command(f"resume {shlex.quote(conversation.name)}")
    )
