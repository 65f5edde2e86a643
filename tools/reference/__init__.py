"""Makes docs/reference.md and docs/errors.md from the source.

The source is parsed and never imported, so the pages are the same on every version of Python.
"""
