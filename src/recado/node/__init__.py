"""One identity: its friends, its mail, its store and its courier."""
