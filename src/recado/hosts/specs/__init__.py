"""What recado needs in each host's settings."""
