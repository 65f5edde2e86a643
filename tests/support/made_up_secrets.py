"""Secrets that are made at run time, so that the repository holds none."""

import random
import string

ALNUM = string.ascii_letters + string.digits
HEX = "0123456789abcdef"
UPPER = string.ascii_uppercase + "234567"


def noise(length, alphabet=ALNUM):
    return "".join(random.Random(length).choices(alphabet, k=length))


def private_key(kind="RSA "):
    return f"-----BEGIN {kind}PRIVATE KEY-----\n{noise(64)}\n-----END {kind}PRIVATE KEY-----"


ANTHROPIC = f"sk-ant-api03-{noise(93)}AA"
