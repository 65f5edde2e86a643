"""The `recado` command."""


def main() -> None:
    from recado.cli.app import run

    run()


if __name__ == "__main__":
    main()
