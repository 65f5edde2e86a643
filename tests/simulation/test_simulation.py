"""The guarantees hold under every fault, and the simulation notices when they are taken out."""

import subprocess
import sys
from pathlib import Path

import pytest

from recado.delivery import open
from recado.relay.sqlite.mail import SqliteMail
from recado.store.leases import Lease
from recado.util.sqlite import Schema
from simulation import plots
from simulation.machines import CRASHES
from simulation.world import Violation, run

SEEDS, AT_A_TIME = 240, 20


@pytest.mark.parametrize("first", range(0, SEEDS, AT_A_TIME))
def test_all_that_was_accepted_comes_through_a_storm_once_and_in_order(first):
    for seed in range(first, first + AT_A_TIME):
        assert run(plots.storm_of(seed), seed).truth.messages


@pytest.mark.parametrize("crash", CRASHES, ids=str)
def test_a_crash_at_each_commit_in_turn(crash):
    def crashing_at(commit):
        async def plot(world):
            world.crashes[commit] = crash
            await plots.short_exchange(world)

        return run(plot, seed=0)

    commit = 1
    while any(str(crash) in line for line in crashing_at(commit).trace):
        commit += 1
    assert commit > 40


@pytest.mark.parametrize("seed", [14, 15])
def test_a_seed_replays_in_another_process(seed):
    command = [sys.executable, "-m", "simulation", str(seed)]
    replay = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True, timeout=60)
    assert replay.splitlines() == run(plots.storm_of(seed), seed).trace


def without_deduplication(patch):
    real = Schema.migrations

    def migrations(schema):
        return [
            script.replace("UNIQUE (id, peer, outgoing)", "CHECK (1)") for script in real(schema)
        ]

    patch.setattr(Schema, "migrations", migrations)


def without_the_check_for_gaps(patch):
    patch.setattr(open, "_follows_gap", lambda *_: False)


def acknowledging_before_the_home_has_synced(patch):
    patch.setattr(Lease, "write", Lease.write_unsynced)


def acknowledging_before_the_relay_has_synced(patch):
    real = SqliteMail._deposit_all

    def unsynced(mail, parcels):
        with mail._db.unsynced():
            return real(mail, parcels)

    patch.setattr(SqliteMail, "_deposit_all", unsynced)


@pytest.mark.parametrize(
    ("damage", "symptom"),
    [
        (without_deduplication, "repeated"),
        (without_the_check_for_gaps, "ahead of the truth|out of order"),
        (acknowledging_before_the_home_has_synced, "ahead of the truth"),
        (acknowledging_before_the_relay_has_synced, "ahead of the truth"),
    ],
)
def test_it_fails_when_a_safeguard_is_taken_out(monkeypatch, damage, symptom):
    damage(monkeypatch)
    with pytest.raises(Violation, match=f"^({symptom})"):
        [run(plots.storm, seed) for seed in range(SEEDS)]


@pytest.mark.parametrize(
    ("safeguard", "stand_in", "symptom"),
    [
        ("recado.policy.quota.takes", lambda *_: True, "over the quota"),
        ("recado.store.unsent.note_sealed", lambda *_: None, "not withdrawn"),
    ],
)
def test_so_it_does_for_the_owners_data(monkeypatch, safeguard, stand_in, symptom):
    monkeypatch.setattr(safeguard, stand_in)
    with pytest.raises(Violation, match=f"^{symptom}"):
        [run(plots.storm_of_deletions, seed) for seed in range(SEEDS)]
