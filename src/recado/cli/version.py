"""`recado --version`, apart from the rest so that it loads none of that."""

from importlib.metadata import version


def show_version() -> None:
    print(f"recado {version('recado')}")
