"""The owner's local web page."""
