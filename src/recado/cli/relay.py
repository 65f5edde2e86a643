"""Running a relay, and its operator's commands."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recado import limits
from recado.cli import views
from recado.cli.context import CommandContext, run_loop, with_context
from recado.util.paths import absolute

if TYPE_CHECKING:
    from recado.relay.store import RelayStore

_FILE = "recado-relay.db"


def _limit(about: str, least: int = 0) -> Any:
    return typer.Option(min=least, max=10**9, metavar="N", help=about, rich_help_panel="Limits")


Db = Annotated[
    str, typer.Option(metavar="FILE|URL", envvar="RECADO_RELAY_DB", help="SQLite or PostgreSQL.")
]
Who = Annotated[str, typer.Argument(help="A quote, an address or a whole fingerprint.")]


def _run(
    ctx: CommandContext,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8737,
    db: Db = _FILE,
    url: Annotated[
        list[str] | None, typer.Option(help="A URL that users reach it by, if that is a name.")
    ] = None,
    proxy: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS[/BITS]", help="A proxy whose X-Forwarded-For is believed."),
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="A PEM chain, to serve https.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its key.")] = None,
    share_port: Annotated[
        bool, typer.Option("--share-port", help="Let more processes serve this same port.")
    ] = False,
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Serve /metrics on this port alone.")
    ] = None,
    deposit_rate: Annotated[
        float, _limit("Envelopes a second for each friendship; 0: any.")
    ] = limits.DEPOSITS_PER_SECOND,
    stranger_rate: Annotated[
        float, _limit("Look-ups, registrations and the like, a minute for each address; 0: any.")
    ] = limits.STRANGER_CALLS_PER_MINUTE,
    connections: Annotated[int, _limit("For each address; 0: any.")] = limits.CLIENT_CONNECTIONS,
    mailbox_mib: Annotated[
        int, _limit("Of a mailbox; one friend may fill half.", least=3)
    ] = limits.MAILBOX_BYTES // limits.MIB,
    files_mib: Annotated[int, _limit("Of one identity's files.")] = limits.RELAY_FILE_BYTES
    // limits.MIB,
    keep_days: Annotated[int, _limit("Until mail and files expire.", least=1)] = limits.RETENTION
    // limits.DAY,
) -> None:
    """Run a relay: mailboxes for envelopes that it cannot read.

    With RECADO_REGISTRATION_SECRET set, only those who know it get a mailbox.
    """
    if ctx.has_subcommand:
        if db != os.environ.get("RECADO_RELAY_DB", _FILE):
            raise typer.BadParameter("Put --db after the subcommand.")
        return
    from recado.relay import logs, operator, server, stores
    from recado.relay.options import RelayOptions, parse_network
    from recado.relay.rules import Quotas
    from recado.relay.tls import Certificate

    if tls_key and not tls_cert:
        raise typer.BadParameter("--tls-key needs --tls-cert.")
    if share_port and not stores.is_postgres(db):
        raise typer.BadParameter("--share-port needs a postgresql:// URL as --db.")
    if metrics_port == port:
        raise typer.BadParameter("--metrics-port must differ from --port.")
    urls, proxies = operator.public_urls(url or []), tuple(map(parse_network, proxy or ()))
    secret = os.environ.get("RECADO_REGISTRATION_SECRET", "").strip() or None
    options = RelayOptions(
        urls, proxies, secret, deposit_rate, stranger_rate, connections, metrics_port
    )
    quotas = Quotas(
        mailbox_bytes=mailbox_mib * limits.MIB,
        friend_bytes=mailbox_mib * limits.MIB // 2,
        file_bytes=files_mib * limits.MIB,
        retention=keep_days * limits.DAY,
    )
    certificate = (
        Certificate(absolute(tls_cert), tls_key and absolute(tls_key)) if tls_cert else None
    )
    by_name = "\nUsers can reach it by IP address. For a name, add --url https://NAME."

    async def work() -> None:
        store = await stores.open_store(db, quotas)
        async with server.serve(
            store, host, port, options, certificate, share_port=share_port
        ) as at:
            note = by_name if operator.is_reached_by_address_alone(host, urls) else ""
            ctx.show({"url": at}, lambda _: f"Relay listening on {at}{note}")
            await asyncio.Event().wait()

    logs.log_as_json()
    server.allow_many_sockets()
    with suppress(KeyboardInterrupt), stores.claimed(db):
        run_loop(work())


relay = typer.Typer(callback=with_context(_run), invoke_without_command=True)


@relay.command()
@with_context
def ban(ctx: CommandContext, who: Who, db: Db = _FILE) -> None:
    """Delete an identity's mailbox, files and listings, and let it register no more."""
    _change_bans(ctx, db, who, lambda store, fingerprint: store.ban(fingerprint))


@relay.command()
@with_context
def unban(ctx: CommandContext, who: Who, db: Db = _FILE) -> None:
    """Let an identity register again."""
    _change_bans(ctx, db, who, lambda store, fingerprint: store.unban(fingerprint))


@relay.command()
@with_context
def backup(
    ctx: CommandContext, file: Annotated[Path, typer.Argument(help="A new file.")], db: Db = _FILE
) -> None:
    """Copy a SQLite relay while it runs. To restore, give the copy as --db."""
    from recado.relay import stores

    stores.back_up(db, target := absolute(file))
    ctx.show({"path": str(target)}, lambda _: f"Saved {file}.")


@relay.command()
@with_context
def move(
    ctx: CommandContext, url: Annotated[str, typer.Argument(help="postgresql://…")], db: Db = _FILE
) -> None:
    """Copy a SQLite relay into an empty PostgreSQL database. Stop the relay first."""
    from recado.relay import stores

    counts = run_loop(stores.move(db, url))
    rows = [(table, f"{count:,}") for table, count in counts.items()]
    ctx.show(counts, lambda _: f"{views.table(rows)}\nStart the relay with that URL as --db.")


def _change_bans(
    ctx: CommandContext,
    db: str,
    who: str,
    change: "Callable[[RelayStore, bytes], Awaitable[None]]",
) -> None:
    from recado.relay import operator, stores
    from recado.relay.rules import Quotas

    async def work() -> list[dict[str, str]]:
        store = await stores.open_store(db, Quotas(), may_create=False)
        try:
            await change(store, await stores.identify(store, who))
            return await operator.banned(store)
        finally:
            await store.close()

    banned = run_loop(work())
    rows = [("BANNED", "FINGERPRINT"), *(tuple(each.values()) for each in banned)]
    ctx.show(banned, lambda _: views.table(rows) if banned else "Nobody is banned.")
