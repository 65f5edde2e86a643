"""Write both pages. `make reference` runs this."""

import sys

from reference.api_page import ApiPage
from reference.errors_page import ErrorsPage
from reference.source import (
    ROOT,
    Source,
    Unresolved,
)


def main() -> None:
    """Write both pages, and name what the API's page lacks."""
    source = Source()
    try:
        api, errors = ApiPage(source), ErrorsPage(source)
    except Unresolved as problem:
        sys.exit(str(problem))
    for name, text in (("reference.md", api.text), ("errors.md", errors.text)):
        (ROOT / "docs" / name).write_text(text, "utf-8", newline="\n")
    for name in api.undocumented:
        print(f"No docstring: {name}", file=sys.stderr)
    for name in api.unexported:
        print(f"Not exported: {name}", file=sys.stderr)


if __name__ == "__main__":
    main()
