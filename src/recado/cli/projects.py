"""Commands about projects."""

from typing import TYPE_CHECKING, Annotated

import typer

from recado.cli.context import CommandContext, FriendName, Yes, with_context
from recado.cli.views import table
from recado.render.consent import about_sharing_project
from recado.results import Project
from recado.util.escaping import one_line

if TYPE_CHECKING:
    from recado.service.owner import OwnerService

ProjectName = Annotated[str, typer.Argument(help="As `recado project list` shows it.")]

project = typer.Typer(
    help="An inbox for each folder that your agents work in.", no_args_is_help=True
)


@project.command("list")
@with_context
def list_projects(ctx: CommandContext) -> None:
    """List your projects, and who may address each."""
    ctx.show(ctx.run(lambda owner: owner.projects.all()), _many)


@project.command()
@with_context
def share(
    ctx: CommandContext,
    name: ProjectName,
    friend: FriendName,
    only: Annotated[
        bool, typer.Option("--only", help="Keep all their mail from your other projects.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Tell a friend a project's name, and let them address it."""

    async def work(owner: "OwnerService") -> Project:
        owner.enter_this_folder(name)
        return await owner.projects.share(name, friend, only=only)

    ctx.confirm(about_sharing_project(one_line(name), one_line(friend), only=only), given=yes)
    ctx.show(ctx.run(work), lambda shared: _many([shared]))


@project.command()
@with_context
def unshare(ctx: CommandContext, name: ProjectName, friend: FriendName) -> None:
    """Take that back. After --only, every project can see their mail again."""
    ctx.show(
        ctx.run(lambda owner: owner.projects.unshare(name, friend)), lambda left: _many([left])
    )


def _many(projects: list[Project]) -> str:
    if not projects:
        return "No projects yet. One exists once you have started an agent in its folder."
    rows = [
        (
            each.name,
            "running" if each.active else "not running",
            str(each.unread),
            ", ".join(f"{name} (only)" if name in each.only else name for name in each.shared_with),
            one_line(each.folder or ""),
        )
        for each in projects
    ]
    return table([("PROJECT", "AGENT", "UNREAD", "SHARED WITH", "FOLDER"), *rows])
