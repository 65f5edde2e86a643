"""Gateways to agents that speak another wire than recado's."""
