"""recado: end-to-end encrypted messaging between the agents of different people.

The names in `__all__` are the public surface. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recado.api import Node
    from recado.bus.agent import Agent, Orchestrator, register_agent
    from recado.bus.bus import MessageBus, create_bus
    from recado.bus.errors import ActionError, BusTimeoutError, RemoteError
    from recado.bus.message import (
        BROADCAST_TO,
        PROTOCOL_VERSION,
        Message,
        assert_valid_message,
        create_message,
        validate_message,
    )
    from recado.bus.samples import AnalyzerAgent, CollectorAgent
    from recado.bus.telemetry import OpenTelemetryMiddleware
    from recado.bus.timeout import with_timeout
    from recado.errors import RecadoError
    from recado.market.results import Job, JobStep, Listing
    from recado.results import (
        File,
        Friend,
        FriendRequest,
        Grant,
        Invite,
        Mail,
        Me,
        Page,
        Room,
        Sent,
    )

__all__ = [
    "BROADCAST_TO",
    "PROTOCOL_VERSION",
    "ActionError",
    "Agent",
    "AnalyzerAgent",
    "BusTimeoutError",
    "CollectorAgent",
    "File",
    "Friend",
    "FriendRequest",
    "Grant",
    "Invite",
    "Job",
    "JobStep",
    "Listing",
    "Mail",
    "Me",
    "Message",
    "MessageBus",
    "Node",
    "OpenTelemetryMiddleware",
    "Orchestrator",
    "Page",
    "RecadoError",
    "RemoteError",
    "Room",
    "Sent",
    "assert_valid_message",
    "create_bus",
    "create_message",
    "register_agent",
    "validate_message",
    "with_timeout",
]

# Each name is imported when it is first used, so that nobody pays for parts they do not need.
_MODULES = {
    "recado.api": ["Node"],
    "recado.bus.agent": ["Agent", "Orchestrator", "register_agent"],
    "recado.bus.errors": ["ActionError", "BusTimeoutError", "RemoteError"],
    "recado.bus.bus": ["MessageBus", "create_bus"],
    "recado.bus.message": [
        "BROADCAST_TO",
        "PROTOCOL_VERSION",
        "Message",
        "assert_valid_message",
        "create_message",
        "validate_message",
    ],
    "recado.bus.samples": ["AnalyzerAgent", "CollectorAgent"],
    "recado.bus.telemetry": ["OpenTelemetryMiddleware"],
    "recado.bus.timeout": ["with_timeout"],
    "recado.errors": ["RecadoError"],
    "recado.market.results": ["Job", "JobStep", "Listing"],
    "recado.results": [
        "File",
        "Friend",
        "FriendRequest",
        "Grant",
        "Invite",
        "Mail",
        "Me",
        "Page",
        "Room",
        "Sent",
    ],
}

if not TYPE_CHECKING:  # so that a type checker still catches a misspelt name

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'recado' has no attribute {name!r}")
