"""Files: each is encrypted once under its own key, which travels inside its message."""
