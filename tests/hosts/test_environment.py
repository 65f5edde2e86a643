"""What a host passes on to the MCP server of its environment."""

import json
import re
import tomllib
from pathlib import Path

import pytest
import tomlkit

import recado

NOT_THE_SERVERS = {"RECADO_REGISTRATION_SECRET", "RECADO_RELAY_DB"}  # they are a relay's


@pytest.fixture
def ada(person):
    made = person("ada")
    made.env["PATH"] = ""  # this machine's own hosts must not run
    return made


def test_codex_is_told_of_every_variable_also_after_an_older_install(ada, tmp_path):
    ada.json("install", "codex")
    file = tmp_path / ".codex/config.toml"
    older = tomlkit.parse(file.read_text())
    older["mcp_servers"]["recado"]["env_vars"] = ["CODEX_HOME", "MINE"]
    file.write_text(tomlkit.dumps(older))
    assert ada.error("doctor", cwd=tmp_path)["code"] == "install_incomplete"
    ada.json("install", "codex")

    entry = tomllib.loads(file.read_text())["mcp_servers"]["recado"]
    source = "".join(file.read_text() for file in Path(recado.__file__).parent.rglob("*.py"))
    read = set(re.findall(r'"(RECADO_[A-Z_]+|[A-Z]+_PROXY|SSL_CERT_[A-Z]+)"', source))
    assert read > {"RECADO_WORKSPACE", "HTTPS_PROXY", "SSL_CERT_FILE"}
    wanted = read - NOT_THE_SERVERS | {"MINE", "https_proxy", "no_proxy"}
    assert wanted - {*entry["env_vars"], *entry["env"]} == set()


def test_gemini_is_given_the_certificates_and_a_password_is_left_to_the_owner(ada, tmp_path):
    ada.env |= {"SSL_CERT_FILE": "/ca.pem", "HTTPS_PROXY": "http://ada:hunter2@127.0.0.1:1"}
    told = ada.run("install", "gemini").stdout
    assert '"HTTPS_PROXY": "$HTTPS_PROXY"' in told
    assert "hunter2" not in told
    entry = json.loads((tmp_path / ".gemini/settings.json").read_text())["mcpServers"]["recado"]
    assert entry["env"] == {"RECADO_HOME": str(ada.home), "SSL_CERT_FILE": "${SSL_CERT_FILE:-}"}
