"""Relays whose certificates come from a company's own authority."""

import ssl
import subprocess
import sys

import pytest
from support.certificates import Authority
from support.middleboxes import FAR
from support.processes import Person

from recado import Node, RecadoError
from recado.transport.certificates import read_ca_file
from recado.transport.relay import Relays


@pytest.fixture
def ada(boxes, authority, tmp_path):
    return Person(tmp_path / "ada", "ada", boxes.far_relay(*authority.issue(FAR)).url)


def test_a_ca_file_is_remembered_until_it_is_forgotten(ada, authority):
    warning = ada.run("init").stderr
    assert f"The certificate of {FAR} is not signed by an authority" in warning
    assert "recado init --ca-file" in warning
    assert ada.run("init", "--ca-file", authority.file).stderr == ""
    authority.file.unlink()
    ada.json("init", "--name", "Ada")
    assert "trusted by --ca-file: 1" in str(ada.json("doctor"))
    assert "not trusted" in ada.run("init", "--no-ca-file").stderr
    assert ada.run("init", "--ca-file", "x", "--no-ca-file").returncode == 2


def test_a_process_that_runs_already_takes_it_up(ada, authority):
    ada.run("init")
    with ada.running("listen", "--port", "0", stderr=subprocess.DEVNULL):
        assert "--ca-file" in ada.error("doctor")["hint"]
        ada.run("init", "--ca-file", authority.file)
        assert ada.json("doctor")["ok"]


async def test_python_gives_it_to_a_new_home_or_an_old_one(ada, authority, tmp_path):
    ada.run("init")
    for home in (ada.home, tmp_path / "new"):
        async with Node.open(home, relay=ada.env["RECADO_RELAY"], ca_file=authority.file) as node:
            assert await node.directory.search() == []


def test_ssl_cert_file_is_trusted_beside_a_ca_file(ada, authority, tmp_path):
    (tmp_path / "other").mkdir()
    ada.env["SSL_CERT_FILE"] = str(authority.file)
    assert ada.run("init", "--ca-file", Authority(tmp_path / "other").file).stderr == ""


@pytest.mark.parametrize(
    ("host", "days", "fault"),
    [
        (FAR, (-2, -1), "has expired. Check this machine's clock"),
        (FAR, (1, 2), "is not valid yet. Check this machine's clock"),
        ("obey-me", (-1, 1), "is for another name"),
    ],
)
async def test_the_hint_says_what_is_wrong_with_a_certificate(boxes, authority, host, days, fault):
    relay = boxes.far_relay(*authority.issue(host, days))
    async with Relays(authority.file.read_text) as relays:
        with pytest.raises(RecadoError) as raised:
            await relays.link(relay.url)
    assert raised.value.hint.startswith(f"The certificate of {FAR} {fault}")
    assert "obey" not in str(raised.value)


def test_only_the_certificates_of_a_file_are_kept(authority, tmp_path):
    pem, (_, key) = authority.file.read_text(), authority.issue(FAR)
    file, der = tmp_path / "file", ssl.PEM_cert_to_DER_cert(pem)
    for content in (der, f"\ufeff# Büro\n{key.read_text()}{pem}".replace("\n", "\r\n").encode()):
        file.write_bytes(content)
        assert ssl.PEM_cert_to_DER_cert(read_ca_file(file)) == der


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing", "No such file"),
        (".", "Is a directory"),
        ("/dev/null", "no certificate"),
        ("/dev/zero", "larger than 2 MiB"),
        ("damaged", "a damaged one"),
        (f"{FAR}.key", "no certificate"),
    ],
)
async def test_a_bad_file_is_explained_and_makes_no_home(authority, tmp_path, name, cause):
    authority.issue(FAR)
    (tmp_path / "damaged").write_text(authority.file.read_text().replace("MII", "AII"))
    with pytest.raises(RecadoError, match=cause) as raised:
        async with Node.open(
            tmp_path / "home", relay="http://127.0.0.1:1", ca_file=tmp_path / name
        ):
            pass
    assert (raised.value.code, (tmp_path / "home").exists()) == ("bad_ca_file", False)


def test_plain_http_loads_nothing_for_tls_or_proxies(person):
    ada = person("ada")
    ada.command = [sys.executable, "-X", "importtime", "-m", "recado"]
    loaded = ada.run("doctor").stderr + ada.run("init").stderr
    assert "recado.transport.certificates" in loaded
    assert "truststore" not in loaded
    assert "aiohttp_socks" not in loaded
