"""A task in words. Its progress, its result and a refusal are the friend's, and are set apart."""

import json

from recado.results import Task
from recado.util.escaping import fenced, one_line


def headline(task: Task) -> str:
    return f"{task.id} {task.state}: {one_line(task.to)} {one_line(task.action)}"


def about(task: Task, most: int | None = None) -> str:
    """With at `most` so many characters of each of the friend's values."""
    lines = [headline(task)]

    def add(label: str, words: str) -> None:
        is_cut = most is not None and len(words) > most
        lines.extend([f"[{label}{', cut short' if is_cut else ''}]", fenced(words[:most])])

    if task.is_open:
        lines.append(f"It is stopped at {task.deadline.astimezone():%Y-%m-%d %H:%M:%S %Z}.")
    if task.progress is not None and task.state != "completed":
        add("its progress", as_text(task.progress))
    if task.state == "completed":
        add("its result", as_text(task.result))
    if task.error and task.error.refused:
        add("their refusal", f"{task.error.code}: {task.error.message}")
    elif task.error:
        lines.append(f"{task.error.message} {task.error.hint}")
    return "\n".join(lines)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
