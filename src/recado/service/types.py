"""The types from below that the faces name in their signatures."""

from recado.bus.agent import Agent
from recado.bus.bus import MessageBus
from recado.calls.bus_bridge import BusBridge, Names
from recado.calls.tasks import Tasks
from recado.contacts.friends import Friends
from recado.direct.pairing import Approve
from recado.market.directory import Directory
from recado.market.jobs import Jobs
from recado.messages.inbox import Taken
from recado.messages.projects import Projects
from recado.rooms.rooms import Rooms

__all__ = [
    "Agent",
    "Approve",
    "BusBridge",
    "Directory",
    "Friends",
    "Jobs",
    "MessageBus",
    "Names",
    "Projects",
    "Rooms",
    "Taken",
    "Tasks",
]
