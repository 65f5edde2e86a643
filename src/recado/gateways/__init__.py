"""Gateways to agents that speak another wire than recado's. Each is a `store.registry.Gateway`."""

UNENCRYPTED = "Sentō, not encrypted"  # stands beside a gateway's contact wherever they appear
