"""The fuzzer's targets, on their seeds and on a few seeded changes of each."""

import random

import pytest

from fuzz.scene import Scene
from fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
async def test_damaged_input_is_refused_and_breaks_nothing(tmp_path, postgres, name):
    chance, scene = random.Random(0), await Scene(tmp_path, postgres.new_database()).set()
    async with TARGETS[name](scene) as (seeds, feed):
        assert seeds
        for seed in seeds:
            await feed(seed)
            for at in chance.choices(range(len(seed)), k=20):
                await feed(seed[:at] + chance.randbytes(1) + seed[at + chance.randrange(3) :])
    assert bool(scene.opened) == bool(scene.sealed), "nothing got past the envelope"
    scene.db.close()
