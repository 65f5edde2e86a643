"""The relay's default store: one SQLite file, for one process."""
