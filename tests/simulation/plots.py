"""What is done to a world."""

import asyncio
import itertools
from unittest import mock

from recado import Node, limits
from simulation.machines import CRASHES
from simulation.nostr_relay import Habits

_STORM = 40  # seconds
_SKEWS = 2, limits.MINUTE, limits.HOUR, 8 * limits.DAY, 40 * limits.DAY
_PADDINGS = 3_000, 7_000, 20_000, 50_000  # characters: from 2 small events to more than a large one
_HEALING_ON_NOSTR = limits.HOUR  # where the wait before a resend doubles, and nothing cuts it short


def storm_of(seed):
    return storm_on_nostr if seed % 3 == 0 else storm_of_deletions if seed % 6 == 1 else storm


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
    await _rage(world, FAULTS, {"people": world.people, "relays": relays})
    await world.heal()


async def storm_of_deletions(world):
    """Owners delete, take back, keep mail for one day and stop reading, under a tiny quota."""
    chance, relay = world.chance, world.add_relay()
    world.truth.has_erasure = True
    with mock.patch.multiple(limits, QUOTA_MESSAGES=chance.choice([8, 20]), BATCH_MESSAGES=2):
        for name in ["ada", "bea", "cyd"][: chance.choice([2, 2, 3])]:
            world.add_person(name, relay, processes=chance.choice([1, 1, 2]))
        await world.befriend(itertools.combinations(world.people, 2))
        # A home that is put back brings back what was deleted.
        faults = [each for each in FAULTS if each[0] not in (put_back_a_copy, restore_a_backup)]
        await _rage(world, faults + 2 * OWNERS_ACTS, {"people": world.people, "relays": [relay]})
        await world.heal(_HEALING_ON_NOSTR)


async def storm_on_nostr(world):
    """Ada's mailbox starts on Nostr, and each other's there or at a recado relay."""
    chance, relay = world.chance, world.add_relay()
    is_strict = chance.random() < 0.3
    nostr = [world.add_nostr_relay(Habits.pick(chance, minds_the_time=is_strict)) for _ in range(4)]
    world.doomed = chance.sample(nostr, chance.randint(0, 2))
    for name in ["ada", "bea", "cyd"][: chance.choice([2, 2, 2, 3])]:
        mailbox = _some_nostr_relays(world) if name == "ada" else _any_mailbox(world)
        world.add_person(name, mailbox, processes=chance.choice([1, 1, 2]))
    pairs = [chance.sample(pair, 2) for pair in itertools.combinations(world.people, 2)]
    late = pairs.pop() if chance.random() < 0.4 else None
    await world.befriend(pairs)
    joining = [await _invite_and_leave(world, *late)] if late else []
    victims = {"people": world.people, "relays": [relay, *nostr], "nostr": nostr}
    victims["mover"] = [chance.choice(world.people)]  # two who move at once can lose each other
    # A home that is put back to before a move, its own or a friend's, has the wrong address.
    left_out = chance.choice([[move], [put_back_a_copy, restore_a_backup]])
    faults = [each for each in FAULTS + NOSTR_FAULTS if each[0] not in left_out]
    await _rage(world, faults, victims, long_share=chance.choice([0, 0.03, 0.15]))
    if is_strict:  # such relays never serve a machine whose clock is far out
        for machine in [*world.people, *nostr]:
            machine.skew = 0
    await asyncio.gather(*joining)
    await world.heal(_HEALING_ON_NOSTR)


def _any_mailbox(world):
    relay, *_ = world.relays.values()
    return relay if world.chance.random() < 0.4 else _some_nostr_relays(world)


def _some_nostr_relays(world):
    """More than may fail for good, since mail needs one."""
    _, *nostr = world.relays.values()
    return world.chance.sample(nostr, world.chance.randint(len(world.doomed) + 1, 3))


async def _invite_and_leave(world, inviter, guest):
    """Gives the task in which the guest uses the link, and writes before there is any answer."""

    async def join():
        await guest.do(lambda node: node.friends.add(link, name=inviter.name))
        guest.friends.append(inviter)
        await guest.send(inviter, 2)
        await inviter.do(lambda node: node.friends.get(guest.name))
        inviter.friends.append(guest)
        # Until the guest has the answer too, a jump of their clock would end their request.
        while (await guest.do(lambda node: node.friends.get(inviter.name))).state == "invited":
            await asyncio.sleep(1)
        world.inviter = None

    link = (await inviter.do(lambda node: node.friends.invite())).link
    await inviter.do(lambda node: node.sync())
    inviter.cut_off_until = world.loop.time() + world.chance.choice([0, 5, 20])
    world.inviter = inviter
    return world.start(join())


async def _rage(world, faults, victims, long_share=0):
    chance = world.chance
    faults = chance.sample(faults, chance.randint(1, len(faults)))
    world.is_stormy, world.meddling = True, chance.choice([0, 0.1, 0.4])
    chatter = [world.start(_chat(world, person, long_share)) for person in world.people]
    pace, calm_at = chance.choice([0.5, 1.5, 4]), world.loop.time() + _STORM
    while world.loop.time() < calm_at:
        await asyncio.sleep(chance.expovariate(1 / pace))
        fault, groups = chance.choice(faults)
        victim = chance.choice([each for group in groups.split() for each in victims[group]])
        if world.inviter and fault in _VOIDING_A_LINK:
            continue
        world.note(f"{victim.name}: {fault.__name__}")
        await fault(world, victim)
    world.is_stormy = False
    for machine in [*world.people, *world.relays.values()]:
        machine.fuse = None
    await asyncio.gather(*chatter)


async def _chat(world, person, long_share):
    chance = world.chance
    while world.is_stormy:
        await asyncio.sleep(chance.choice([0, 0.02, 0.5, 2, 6]))
        if person.friends:
            padding = chance.choice(_PADDINGS) if long_share and chance.random() < long_share else 0
            await person.send(chance.choice(person.friends), chance.choice([1, 1, 1, 3]), padding)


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


async def move(world, person):
    if person is not world.inviter:  # whose link names the old place
        world.start(person.move(mailbox := _any_mailbox(world)))
        names = [each.name for each in (mailbox if isinstance(mailbox, list) else [mailbox])]
        world.note(f"{person.name}: moves to {names}")


async def stop_reading(world, person):
    person.reads_from = world.loop.time() + world.chance.choice([5, 20, 60])


async def keep_for_a_day(world, person):
    """It takes effect once a clock has jumped."""
    world.start(person.do(lambda node: node.policy(keep_days=1)))


async def delete_a_conversation(world, person):
    friend = world.chance.choice(person.friends)

    async def delete(node):
        for message in world.truth.messages.values():
            if {message.sender, message.recipient} == {person.name, friend.name}:
                message.may_be_deleted = True
        await node.delete(friend=friend.name)

    world.start(person.do(delete))


async def take_back_a_message(world, person):
    friend = world.chance.choice(person.friends)

    async def write_and_regret(node):
        message = world.truth.write(person.name, friend.name)
        message.may_be_deleted = True
        sent = await node.send(friend.name, message.words)
        await asyncio.sleep(world.chance.choice([0, 0.005, 0.1, 2]))
        message.is_withdrawn = (await node.unsend(sent.id)).outcome in ("never_left", "withdrawn")

    world.start(person.do(write_and_regret))


async def close_for_good(world, relay):
    if relay in world.doomed:
        relay.is_gone = True
        relay.cut_power()


async def keep_nothing_for_good(world, relay):
    relay.keeps_nothing = relay in world.doomed


async def replay(_, relay):
    relay.replay()


async def rate_limit(world, relay):
    relay.refuses_until = world.loop.time() + world.chance.choice([1, 8, 30])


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
OWNERS_ACTS = [
    (stop_reading, "people"),
    (keep_for_a_day, "people"),
    (delete_a_conversation, "people"),
    (take_back_a_message, "people"),
]
NOSTR_FAULTS = [
    (move, "mover"),
    (close_for_good, "nostr"),
    (keep_nothing_for_good, "nostr"),
    (replay, "nostr"),
    (rate_limit, "nostr"),
]
# A link expires, and no backup holds one. Its request would then wait for the owner.
_VOIDING_A_LINK = skew_clock, put_back_a_copy, restore_a_backup
