"""What is done to a world."""

import asyncio
import itertools

from recado import Node, limits
from simulation.machines import CRASHES

_STORM = 40  # seconds
_SKEWS = 2, limits.MINUTE, limits.HOUR, 8 * limits.DAY, 40 * limits.DAY


async def short_exchange(world):
    """Two strangers become friends and talk, with whatever crash the world has planned."""
    relay = world.add_relay()
    ada, bea = world.add_person("ada", relay), world.add_person("bea", relay)
    await world.befriend([(ada, bea)])
    await ada.send(bea, 2)
    await bea.rotate_keys()
    await bea.send(ada, 1)
    await ada.send(bea, 1)
    await world.heal()


async def storm(world):
    """Each seed picks its own few kinds of fault, since all at once would hide one another."""
    chance = world.chance
    relays = [world.add_relay() for _ in range(chance.randint(1, 2))]
    for name in ["ada", "bea", "cyd"][: chance.choice([2, 2, 3])]:
        world.add_person(name, chance.choice(relays), processes=chance.choice([1, 1, 2]))
    await world.befriend(itertools.combinations(world.people, 2))
    faults = chance.sample(FAULTS, chance.randint(1, len(FAULTS)))
    world.is_stormy, world.meddling = True, chance.choice([0, 0.1, 0.4])
    chatter = [world.start(_chat(world, person)) for person in world.people]
    pace, calm_at = chance.choice([0.5, 1.5, 4]), world.loop.time() + _STORM
    while world.loop.time() < calm_at:
        await asyncio.sleep(chance.expovariate(1 / pace))
        fault, victims = chance.choice(faults)
        victim = chance.choice(
            [*world.people] * ("people" in victims) + relays * ("relays" in victims)
        )
        world.note(f"{victim.name}: {fault.__name__}")
        await fault(world, victim)
    world.is_stormy = False
    for machine in [*world.people, *relays]:
        machine.fuse = None
    await asyncio.gather(*chatter)
    await world.heal()


async def _chat(world, person):
    chance = world.chance
    while world.is_stormy:
        await asyncio.sleep(chance.choice([0, 0.02, 0.5, 2, 6]))
        await person.send(chance.choice(person.friends), chance.choice([1, 1, 1, 3]))


def _any_process(machine):
    return machine.chance.choice(list(machine.processes.values()))


async def crash_at_a_commit(world, machine):
    machine.fuse = world.chance.randrange(6), world.chance.choice(CRASHES)


async def cut_power(_, machine):
    machine.cut_power()


async def stop(_, person):
    _any_process(person).stop()


async def suspend(world, machine):
    (process := _any_process(machine)).suspend()
    world.loop.call_later(world.chance.choice([0.1, 4, 12]), process.resume)


async def reset_connections(_, machine):
    for socket in _any_process(machine).sockets:
        socket.reset()


async def partition(world, machine):
    machine.cut_off_until = world.loop.time() + world.chance.choice([1, 8, 30])


async def skew_clock(world, machine):
    machine.skew = world.chance.choice(_SKEWS) * world.chance.choice([-1, 0, 1])


async def rotate_keys(world, person):
    world.start(person.rotate_keys())


async def lose_disk(_, relay):
    relay.cut_power()
    relay.disk.load(None)


async def put_back_a_copy(world, machine):
    """As from a snapshot of the disk, of which recado knows nothing. The first time, take it."""
    if machine.copy is None:
        machine.copy = machine.disk.synced
    else:
        _put_back(world, machine, machine.copy)


async def restore_a_backup(world, person):
    """By recado's own commands. The first time, make it."""
    file = world.folder / f"{person.name}.backup"
    if not file.exists():
        await person.do(lambda node: node.backup(file))
    else:
        Node.restore(file, home := world.folder / f"restored-{len(world.trace)}")
        _put_back(world, person, (home / "home.db").read_bytes())


def _put_back(world, machine, image):
    if is_person := machine in world.people:
        world.truth.check_order(machine.disk.db)
    machine.cut_power()
    machine.disk.load(image)
    if is_person:
        world.truth.put_back(machine.name, machine.disk.db)


FAULTS = [
    (crash_at_a_commit, "people relays"),
    (cut_power, "people relays"),
    (stop, "people"),
    (suspend, "people relays"),
    (reset_connections, "people relays"),
    (partition, "people relays"),
    (skew_clock, "people relays"),
    (rotate_keys, "people"),
    (lose_disk, "relays"),
    (put_back_a_copy, "people relays"),
    (restore_a_backup, "people"),
]
