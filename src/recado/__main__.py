"""The `recado` command."""

import sys


def main() -> None:
    match sys.argv[1:]:
        # Hosts run these after every tool call, so they skip the loading of the command line.
        case ["hook", "claude" | "codex" | "gemini" as host, *rest] if rest in ([], ["--wait"]):
            from recado.hosts import hook

            sys.exit(hook.main(host, wait=bool(rest)))
        case _:
            from recado.cli.app import run

            run()


if __name__ == "__main__":
    main()
