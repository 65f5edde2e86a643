"""The in-process bus. It needs no identity, disk or network, and imports no cryptography."""
