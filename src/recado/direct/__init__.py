"""Pairing by a code, and the serving end of the direct route."""
