"""How envelopes travel. A route moves sealed bytes, and knows no key that opens them."""
