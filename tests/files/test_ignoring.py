"""A folder leaves out what git does, with git itself as the judge."""

import os
import random
import subprocess

import pytest
from support.refusals import refused

from recado.files.packing import Folder

FILES = [
    f"{folder}{name}"
    for folder in ("", "a/", "a/b/", "a/b/c/", "b/", "b/a/", "build/", "a/build/", "x.log/")
    for name in ("one.log", "keep.log", "two.txt", "Two.MD", "#3", "!4", "end ", "é.txt", "[x]")
]
PATTERNS = [
    *("*.log", "keep.log", "build/", "/build", "build/*", "build/**", "a", "/a/", "b/", "a/b"),
    *("**/b", "a/**/c", "a/**/two.txt", "**/", "*/", "*", "/*", "**", "/**", "b/**/", "*/*.txt"),
    *("t?o.*", "[ot]*", "[!o]*.log", "*.md", "#3", r"\#3", r"\!4", r"end\ ", "end ", "two.txt  "),
    *("é*", r"\[x]", "two.txt/", "/", "", "[z-a]", "broken\\", " one.log", "a/b/*", "**/c/**"),
    *("*e*.*o*", "*[ek]*?.*g", "*o*o*", "**/*b*/*.*"),
]


def git(folder, *arguments):
    own = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "PATH": os.environ["PATH"]}
    command = "git", "-c", "user.name=Ada", "-c", "user.email=ada@example.org", *arguments
    return subprocess.run(command, cwd=folder, env=own, check=True, capture_output=True).stdout


def listed_by_git(folder):
    listing = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return set(os.fsdecode(listing).split("\0")[:-1])


def listed(folder):
    return {file.relative_to(folder).as_posix() for file in Folder(folder).files()}


def make_repository(root, *options):
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    git(root, "init", *options)
    return root


@pytest.mark.parametrize("ignorecase", ["false", "true"])
def test_random_rules_leave_out_what_git_does(tmp_path, ignorecase):
    root, choose = make_repository(tmp_path), random.Random(ignorecase)
    git(root, "config", "core.ignorecase", ignorecase)
    git(root, "add", "a/b/c/two.txt")  # so that there is always something to send
    for _ in range(150):
        rules = {}
        for file in (".git/info/exclude", ".gitignore", "a/.gitignore", "a/b/.gitignore"):
            lines = choose.sample(PATTERNS, choose.randrange(5))
            rules[file] = [choose.choice(["", "!"]) + line for line in lines]
            (root / file).write_text(choose.choice(["\n", "\r\n"]).join(rules[file]))
        expected = listed_by_git(root)
        assert listed(root) == expected, rules
        if "a/b/[x]" in expected:  # so git does not ignore the folder itself
            assert listed(root / "a/b") == listed_by_git(root / "a/b"), rules


@pytest.mark.parametrize("hash", ["sha1", "sha256"])
@pytest.mark.parametrize("version", ["2", "3", "4"])
def test_a_tracked_file_is_sent_though_a_rule_matches_it(tmp_path, version, hash):
    root = make_repository(tmp_path, f"--object-format={hash}")
    (root / "a" / ("long" * 50)).touch()
    git(root, "add", "a", "build/keep.log")
    if version != "2":
        git(root, "add", "--intent-to-add", "b/one.log")
    git(root, "update-index", "--index-version", version)
    (root / ".gitignore").write_text("*.log\nbuild/\n")
    assert "build/keep.log" in listed(root) == listed_by_git(root)


def test_a_worktree_has_its_repositorys_exclusions(tmp_path):
    root = make_repository(tmp_path / "main")
    git(root, "add", "a")
    git(root, "commit", "-m", "Start")
    git(root, "worktree", "add", other := tmp_path / "other")
    (root / ".git/info/exclude").write_text("*.log")
    (other / "new.log").touch()
    assert "new.log" not in listed(other) == listed_by_git(other)


def test_each_repository_has_only_its_own_rules(tmp_path):
    (tmp_path / ".gitignore").write_text("*.txt")
    outer = make_repository(tmp_path / "outer")
    (outer / ".gitignore").write_text("*.log")
    inner = make_repository(outer / "inner")
    assert listed(inner) == set(FILES)
    assert {"two.txt", "inner/one.log"} < listed(outer)
    assert not any(".git/" in name for name in listed(outer))


def test_an_ignored_folder_is_sent_when_it_is_named(tmp_path):
    (make_repository(tmp_path) / ".gitignore").write_text("build/\n*.log")
    assert listed(tmp_path / "build") & {"two.txt", "one.log"} == {"two.txt"}


def test_rules_hold_with_no_repository_and_with_a_damaged_index(tmp_path):
    (tmp_path / ".gitignore").write_text("\ufeff*.log")
    (tmp_path / "one.log").touch()
    assert listed(tmp_path) == {".gitignore"}
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/index").write_bytes(b"DIRC\0\0\0\4\xff\xff\xff\xff" + b"\xff" * 99)
    assert listed(tmp_path) == {".gitignore"}


def test_rules_of_many_stars_take_no_exponential_time(tmp_path):
    kept, ignored = "a" * 200, "a" * 199 + "b"
    for name in (kept, ignored):
        (tmp_path / name).touch()
    (tmp_path / ".gitignore").write_text("*a" * 30 + "*b\n")
    assert listed(tmp_path) == {".gitignore", kept}
    (tmp_path / ".gitignore").write_text("**/a/" * 20 + "b\n")
    with refused("bad_folder"):
        listed(tmp_path)
