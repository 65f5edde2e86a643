"""The operations on the owner's projects."""

from recado import limits
from recado.contacts import resolve, shared_projects
from recado.errors import RecadoError
from recado.policy.roles import Role
from recado.results import Project
from recado.store import inbox, project_readers, project_shares, projects
from recado.store.home import Home
from recado.store.projects import COMMON


class Projects:
    """`node.projects`. A project is named in any letter case."""

    def __init__(self, home: Home, role: Role) -> None:
        self._home = home
        self._db = home.db
        self._role = role

    async def all(self) -> list[Project]:
        """List our projects by name."""
        db, active = self._db, project_readers.active_projects(self._home)
        unread = inbox.count_by_inbox(db, self._role.selection()._replace(inboxes=None))
        found = []
        for each in projects.every(db):
            shares = project_shares.shares_of(db, each.id)
            found.append(
                Project(
                    name=each.name,
                    folder=each.folder,
                    active=each.id in active,
                    unread=unread.get(each.id, 0),
                    shared_with=[share.friend for share in shares],
                    only=[share.friend for share in shares if share.is_only],
                )
            )
        return found

    async def get(self, project: str) -> Project:
        """Give one project."""
        name = projects.name_of(self._db, self._named(project))
        return next(each for each in await self.all() if each.name == name)

    async def share(self, project: str, friend: str, *, only: bool = False) -> Project:
        """Tell a friend a project's name, and let them address it.

        With `only`, all their mail goes there, and no other project's agent can see any of it.
        """
        db = self._db
        with self._home.write():
            id, person = self._named(project), resolve.friend(db, friend)
            present = projects.confined(db).get(person.id)
            if present not in (None, id) and not only:
                name = projects.name_of(db, present or COMMON)
                raise RecadoError(
                    "other_project",
                    f"All mail from {person.name} is kept to {name}.",
                    f"To end that, run `recado project unshare {name} {person.name}`.",
                )
            # Sharing it again lifts no confinement: only `unshare` does.
            project_shares.share(db, person.id, id, is_only=only or present == id)
            if len(project_shares.shared_with(db, person.id)) > limits.SHARED_PROJECTS:
                message = f"A friend can address {limits.SHARED_PROJECTS} projects."
                raise RecadoError("too_many_projects", message, "Unshare one first.")
            shared_projects.tell(db, person.id)
        return await self.get(project)

    async def unshare(self, project: str, friend: str) -> Project:
        """Take that back. If it was their only one, every project can see their mail again."""
        db = self._db
        with self._home.write():
            person = resolve.person(db, friend)
            if project_shares.unshare(db, person.id, self._named(project)):
                shared_projects.tell(db, person.id)
        return await self.get(project)

    def _named(self, typed: str) -> int:
        if (id := resolve.project(self._db, typed)) == COMMON:
            message = "The common inbox is no project: every friend can write to it."
            raise RecadoError("unknown_project", message, "See `recado project list`.")
        return id
