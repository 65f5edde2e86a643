"""Dates as people type them."""

from datetime import date, datetime, time

from recado.errors import RecadoError, quoted

When = str | date


def timestamp(when: When) -> float:
    """Seconds since 1970. A day means its start, and a time with no zone is local."""
    try:
        if isinstance(when, str):
            when = datetime.fromisoformat(when.strip().upper())
        moment = when if isinstance(when, datetime) else datetime.combine(when, time())
        return moment.timestamp()
    except (ValueError, TypeError, OverflowError):
        raise RecadoError(
            "bad_date",
            f"{quoted(str(when))} is not a date.",
            "Write it like 2027-01-31, or 2027-01-31T14:00.",
        ) from None
