"""Commands about the tasks that `call --detach` starts."""

from typing import Annotated

import typer

from recado.cli.context import CommandContext, with_context
from recado.render.tasks import about, headline

TaskId = Annotated[str, typer.Argument(help="As `recado task list` shows it.")]

task = typer.Typer(help="Come back to the tasks that you gave friends.", no_args_is_help=True)


@task.command("list")
@with_context
def list_tasks(ctx: CommandContext) -> None:
    """List the open tasks, and the latest others."""
    found = ctx.run(lambda owner: owner.tasks.all())
    ctx.show(found, lambda _: "\n".join(map(headline, found)) or "There are no tasks.")


@task.command()
@with_context
def show(ctx: CommandContext, id: TaskId) -> None:
    """Show a task's state, and its progress or its result."""
    ctx.show(ctx.run(lambda owner: owner.tasks.get(id)), about)


@task.command()
@with_context
def wait(
    ctx: CommandContext,
    id: TaskId,
    timeout: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Then show it as it stands.")
    ] = None,
) -> None:
    """Wait until a task has ended. To stop waiting does not cancel it."""
    ctx.show(ctx.run(lambda owner: owner.tasks.wait(id, timeout=timeout)), about)


@task.command()
@with_context
def cancel(ctx: CommandContext, id: TaskId) -> None:
    """Tell the friend to stop a task. It may have been done in part."""
    ctx.show(ctx.run(lambda owner: owner.tasks.cancel(id)), about)
