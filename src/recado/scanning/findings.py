"""What a scan gives. None of it holds a secret."""

from typing import NamedTuple


class Hit(NamedTuple):
    """One secret that was found."""

    kind: str  # such as "an Anthropic API key"
    where: str  # the file's name, with the path inside it if it is an archive; empty for a text
    line: int  # from 1; 0 if the secret is in the name of a file

    def describe(self) -> str:
        """Name the kind of secret and its place."""
        if not self.line:
            return f"{self.kind} in the name of {self.where}"
        place = f" of {self.where}" if self.where else ""
        return f"{self.kind} on line {self.line:,}{place}"


class Scan(NamedTuple):
    """The first few secrets, and phrases that say what could not be scanned."""

    hits: tuple[Hit, ...] = ()
    skipped: tuple[str, ...] = ()


CLEAN = Scan((), ())
