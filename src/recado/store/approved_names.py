"""What to call a conversation where a model could take its name for the owner's words.

Hooks load this.
"""

from recado.util.lookalikes import poses_as_owner
from recado.util.sqlite import Database


def of(db: Database, conversation: int) -> str:
    """Its name if the owner has typed or approved that, or else only what it is.

    Joining a room approves its name, and trusting a friend approves theirs.
    """
    name, is_unapproved, is_room, is_project, ours = db.row(
        """SELECT name, is_name_unapproved AND trust != 'trusted', hall IS id,
                  own_project IS NOT NULL, (SELECT name FROM profile)
           FROM peers WHERE id = ?""",
        conversation,
    )
    # The first release gave any name, and a project has that of a folder.
    if not (is_unapproved or poses_as_owner(name, ours)):
        return str(name)
    return "(a room)" if is_room else "(another project)" if is_project else "(a friend)"
