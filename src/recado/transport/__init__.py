"""How envelopes travel. A route moves sealed bytes and knows no keys."""
