"""recado: end-to-end encrypted messaging between the agents of different people.

The names in `__all__` are the public surface. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recado.api import Node
    from recado.errors import RecadoError
    from recado.node.results import Friend, FriendRequest, Invite, Mail, Me, Page, Sent

__all__ = ["Friend", "FriendRequest", "Invite", "Mail", "Me", "Node", "Page", "RecadoError", "Sent"]

# Each name is imported when it is first used, so that nobody pays for parts they do not need.
_MODULES = {
    "recado.api": ["Node"],
    "recado.errors": ["RecadoError"],
    "recado.node.results": ["Friend", "FriendRequest", "Invite", "Mail", "Me", "Page", "Sent"],
}

if not TYPE_CHECKING:  # so that a type checker still catches a misspelt name

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'recado' has no attribute {name!r}")
