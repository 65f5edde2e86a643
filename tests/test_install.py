"""recado away from its checkout, and the README's own commands."""

import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support.processes import Person
from support.programs import need

ROOT = Path(__file__).parent.parent


def run(*command, **how):
    done = subprocess.run(command, capture_output=True, text=True, timeout=100, check=False, **how)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_once_installed(tmp_path, source):
    project = tmp_path / "project"
    shutil.copytree(ROOT / "src", project / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, project)
    if source == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=project)
        (target,) = project.glob("dist/*.whl")
    else:
        author = "-c", "user.name=test", "-c", "user.email=test@example.com"
        for step in (["init"], ["add", "."], [*author, "commit", "-m", "all"]):
            run(need("git"), *step, cwd=project)
        target = f"git+{project.as_uri()}"

    # The dependencies are borrowed from this environment, so that the test needs no network.
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = tmp_path / "venv/bin/python"
    run(
        python,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-build-isolation",
        "-I",
        "--no-deps",
        target,
    )
    shutil.rmtree(project)

    assert str(packages) in run(python, "-c", "import recado; print(recado)", cwd=tmp_path)
    story = run(tmp_path / "venv/bin/recado", "demo", cwd=tmp_path)
    assert "the text is not there" in story
    assert "| Reviewed." in story


def test_the_readme_gets_two_people_talking(tmp_path, nostr):
    nostr.local()
    people = {name: Person(tmp_path / name / "home", name, "") for name in ("Ada", "Bea")}
    steps = re.findall(r"^recado (.*?) +# (Ada|Bea)", (ROOT / "README.md").read_text(), re.M)
    assert [command.split()[0] for command, _ in steps[:2]] == ["setup", "join"]
    blanks, shown = {}, ""
    for command, who in steps:
        words = [blanks.get(word, word) for word in shlex.split(command)]
        done = people[who].run(*words, *["--yes"] * (words[0] in ("setup", "join")))
        assert done.returncode == 0, done.stderr
        shown = done.stdout
        blanks["LINK"] = next((word for word in shown.split() if word.startswith("recado-")), "")
    assert "| Phase 1 is done." in shown


def test_the_readmes_install_commands_pick_a_python_that_has_wheels():
    commands = re.findall(r"(?:pipx|uv tool) install [^#\n]*", (ROOT / "README.md").read_text())
    assert len(commands) == 2
    assert all(re.search(r"--python 3\.1[1-4] ", command) for command in commands)


def test_every_link_and_test_that_the_docs_name_exists():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    tests = "".join(file.read_text() for file in ROOT.glob("tests/**/test_*.py"))
    named = [name for page in pages for name in re.findall(r"`(test_\w+)`", page.read_text())]
    assert len(named) > 10
    assert [name for name in named if f"def {name}(" not in tests] == []
    for page in pages:
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
