"""Moving envelopes. It runs only in the process that holds the delivery lease."""
