"""What an operator relies on: metrics, logs, shutdown, TLS, the secret, and the container."""

import asyncio
import ipaddress
import json
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from prometheus_client.parser import text_string_to_metric_families
from support import eventually
from support.client import TOKEN
from support.evidence import has_socket
from support.nostr import free_ports
from support.processes import RECADO, RelayProcess

ROOT = Path(__file__).parents[2]


@pytest.fixture
def start(tmp_path):
    started = []

    def run(*options, **how):
        (folder := tmp_path / f"relay{len(started)}").mkdir()
        started.append(RelayProcess(folder, *options).start(**how))
        return started[-1]

    yield run
    for relay in started:
        relay.kill()


async def test_metrics_and_logs_count_and_name_nobody(relay, connect, http):
    ada = await (await connect(relay)).settle(relay)
    await ada.deposit(ada, TOKEN, 500), await ada.deposit(ada, bytes(32)), await ada("dance")
    text = await (await http.get(f"{relay.url}/metrics")).text()
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["recado_logins",] == samples["recado_refusals_total", "unknown_token"] == 1
    assert samples["recado_operations_total", "deposit"] == 2
    assert samples["recado_deposited_bytes_total",] == 500
    assert not re.search(r"[0-9a-f]{20}|127\.0|dance", text)
    outside = await http.get(f"{relay.url}/metrics", headers={"X-Forwarded-For": "192.0.2.1"})
    assert outside.status == 404

    relay.process.terminate()
    assert (await ada.socket.receive(timeout=10)).data == aiohttp.WSCloseCode.GOING_AWAY
    assert relay.process.wait(10) == 0
    events = [json.loads(line)["event"] for line in relay.log.read_text().splitlines()]
    assert events == ["started", "stopping"]


async def test_a_stopping_relay_answers_what_it_has_begun(scene, monkeypatch):
    relay, ada, bea = await scene()
    begun, deposit = asyncio.Event(), relay.store.deposit

    async def slowly(parcel):
        begun.set()
        await eventually(lambda: not has_socket(relay.port))  # it has begun to stop
        await deposit(parcel)

    monkeypatch.setattr(relay.store, "deposit", slowly)
    answer = asyncio.create_task(bea.deposit(ada, TOKEN))
    await begun.wait()
    await relay.stop()
    assert (await answer, len(relay.envelopes())) == ("done", 1)


def test_a_sqlite_file_serves_one_relay_at_a_time(relay, person):
    error = person("operator").error("relay", "--port", "0", "--db", relay.db)
    assert error["code"] == "database_in_use"


def test_a_mailbox_needs_the_registration_secret(start, person):
    relay = start(env=person("operator").env | {"RECADO_REGISTRATION_SECRET": "open sesame\n"})
    ada = person("ada", relay.url)
    assert "--relay-secret" in ada.run("init").stderr
    assert "--relay-secret" in ada.run("init", "--relay-secret", "guess").stderr
    assert ada.run("init", "--relay-secret", " open sesame").stderr == ""
    relay.kill()
    for file in relay.db.parent.glob("relay.db*"):
        file.unlink()
    relay.start(env=ada.env | {"RECADO_REGISTRATION_SECRET": "open sesame"})
    assert ada.json("doctor")["ok"]
    assert b"sesame" not in relay.traces()


def self_signed(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=relay")
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day = timedelta(days=1)
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    path.write_bytes(
        unsigned.add_extension(loopback, False).sign(key, hashes.SHA256()).public_bytes(pem)
    )
    path.with_suffix(".key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    return path, path.with_suffix(".key")


def test_tls_from_certificate_files(start, person, tmp_path):
    (chain, key), (_, other_key) = (self_signed(tmp_path / f"{name}.pem") for name in "ab")
    ada = person("ada", start("--tls-cert", chain, "--tls-key", key).url)
    assert "not trusted" in ada.run("init").stderr
    ada.env["SSL_CERT_FILE"] = str(chain)
    assert ada.json("doctor")["ok"]
    mismatched = "--port", "0", "--tls-cert", chain, "--tls-key", other_key
    assert ada.error("relay", *mismatched, cwd=tmp_path)["code"] == "bad_certificate"


@pytest.mark.parametrize("file", ["Dockerfile", "compose.yaml"])
def test_the_commands_that_the_containers_run(file, postgres, person, tmp_path):
    """As they are written there, but on loopback and a free port."""
    dockerfile, compose = ((ROOT / name).read_text() for name in ("Dockerfile", "compose.yaml"))

    def array(text, after):
        return json.loads(re.search(rf"{after}\s*(\[.*\])", text)[1])

    env, arguments = person("operator").env, array(dockerfile, "\nCMD")
    port, metrics_port = map(str, free_ports(2))
    if file == "compose.yaml":
        arguments = array(compose.replace("${DOMAIN:?}", "relay.invalid"), r"build: \.\s*command:")
        arguments[arguments.index("--metrics-port") + 1] = metrics_port
        arguments += ["--url", f"http://127.0.0.1:{port}"]  # there is no Caddy before it here
        assert "RECADO_RELAY_DB: postgresql://" in compose
        env |= {"RECADO_RELAY_DB": postgres.new_database(), "RECADO_REGISTRATION_SECRET": ""}
    _, *words = array(dockerfile, "ENTRYPOINT")
    command = [*RECADO, *words, *arguments, "--host", "127.0.0.1", "--port", port, "--json"]
    with subprocess.Popen(command, env=env, cwd=tmp_path, stdout=subprocess.PIPE) as relay:
        try:
            url = json.loads(relay.stdout.readline())["url"]
            _, flag, check = array(dockerfile, "HEALTHCHECK CMD")
            check = check.replace("http://127.0.0.1:8737", url)
            subprocess.run([sys.executable, flag, check], env=env, check=True, timeout=20)
            assert person("ada", url).run("init").stderr == ""
        finally:
            relay.terminate()
    assert relay.returncode == 0
    assert (tmp_path / "recado-relay.db").exists() == (file == "Dockerfile")
