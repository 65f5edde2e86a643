"""Write docs/vectors/*.json. Run it by hand, and only when the protocol changes.

Keys are new on every run. What each case must give is stated here, not asked of the parser.
"""

import base64
import hashlib
import json
import secrets
from pathlib import Path

from cryptography.hazmat.primitives import hashes, padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from mnemonic import Mnemonic
from msgspec import msgpack, structs

from recado.protocol import olm, xwing
from recado.protocol.identity import Identity

VECTORS = Path(__file__).parents[2] / "docs" / "vectors"
RELAY = "https://relay.example.com"
QUOTE = "worth-fiction-hen-tragic.awake"
NOW = 1_800_000_000
LOW, HIGH = bytes(range(32)), bytes(range(32, 64))
GRANT, TOKEN = b"\xaa" * 32, b"\xbb" * 32
MESSAGE_ID = (NOW * 1000).to_bytes(6) + bytes(range(10))
TEXT_ITEM = [MESSAGE_ID, "text", NOW * 1000, msgpack.encode({"text": "olá"})]


def sha256(data):
    return hashlib.sha256(data).digest()


def flipped(data, position):
    damaged = bytearray(data)
    damaged[position] ^= 1
    return bytes(damaged)


def without(fields, key):
    return {name: value for name, value in fields.items() if name != key}


def quotes():
    words = Mnemonic("english").wordlist

    def case(name, x25519, ed25519):
        fingerprint = sha256(x25519 + ed25519)
        bits = f"{int.from_bytes(fingerprint):0256b}"
        five = [words[int(bits[start : start + 11], 2)] for start in range(0, 55, 11)]
        return {
            "name": name,
            "x25519": x25519,
            "ed25519": ed25519,
            "fingerprint": fingerprint,
            "quote": "{}-{}-{}-{}.{}".format(*five),
            "prefix": int(bits[:44], 2),
        }

    candidates = (number.to_bytes(32) for number in range(2**20))
    leading_zeros = next(key for key in candidates if sha256(key + HIGH).hex().startswith("000"))
    return {
        "about": "Two public keys give a fingerprint, a quote and the prefix that `lookup` takes.",
        "cases": [
            case("counting bytes", LOW, HIGH),
            case("the same keys swapped", HIGH, LOW),
            case("fingerprint that begins with zeros", leading_zeros, HIGH),
        ],
    }


def addresses():
    invitation = {"fingerprint": sha256(LOW + HIGH), "secret": LOW[:16], "expires_at": NOW}
    packed = invitation["fingerprint"] + invitation["secret"] + NOW.to_bytes(7)
    link = "recado:" + base64.b32encode(packed).decode().lower()

    def good(name, typed, relay=None, invitation=None):
        target = {"quote": QUOTE, "relay": relay, "invitation": invitation}
        return {"name": name, "typed": typed, "target": target}

    def bad(name, typed, refusal):
        return {"name": name, "typed": typed, "refusal": refusal}

    local = "http://127.0.0.1:8737"
    return {
        "about": "What a person typed gives a target or a refusal. Expiry is not checked here.",
        "cases": [
            good("quote", QUOTE),
            good("quote with spaces and capitals", "`Worth Fiction hen_tragic, AWAKE`."),
            good("address", f"{QUOTE}@relay.example.com", RELAY),
            good("address spelt loosely", f"<{QUOTE}@HTTPS://Relay.Example.com:443/>", RELAY),
            good("address with a path", f"{QUOTE}@relay.example.com:8443/r", f"{RELAY}:8443/r"),
            good("address with plain http", f"{QUOTE}@{local}", local),
            good("link", f"{link}@relay.example.com", RELAY, invitation),
            good(
                "link in capitals, over two lines",
                f"{link[:50]}\n {link[50:]}@relay.example.com".upper(),
                RELAY,
                invitation,
            ),
            bad("nothing", "", "bad_quote"),
            bad("four words", "worth-fiction-hen-tragic", "bad_quote"),
            bad("six words", f"{QUOTE}.zoo", "bad_quote"),
            bad("word outside the list", "worth-fiction-hens-tragic.awake", "bad_quote"),
            bad("empty relay", f"{QUOTE}@", "bad_relay_url"),
            bad("other scheme", f"{QUOTE}@ftp://relay.example.com", "bad_relay_url"),
            bad("relay with a user", f"{QUOTE}@https://me@relay.example.com", "bad_relay_url"),
            bad("relay with a query", f"{QUOTE}@relay.example.com/?a=1", "bad_relay_url"),
            bad("port out of range", f"{QUOTE}@relay.example.com:65536", "bad_relay_url"),
            bad("relay of 201 characters", f"{QUOTE}@{RELAY}/".ljust(232, "a"), "bad_relay_url"),
            bad("link without a relay", link, "bad_link"),
            bad("link one digit short", f"{link[:-1]}@relay.example.com", "bad_link"),
            bad("link five bytes short", f"{link[:-8]}@relay.example.com", "bad_link"),
            bad("link with a digit outside base32", f"{link[:-1]}1@relay.example.com", "bad_link"),
        ],
    }


def cards():
    ada = Identity.generate(RELAY, NOW)
    fields = structs.asdict(ada.card)

    def signed(fields, label=b"recado/1 card\0"):
        body = msgpack.encode(fields)
        return ada.account.sign(label + body) + body

    def good(name, card, relay):
        expected = {"fingerprint": ada.fingerprint, "header": ada.card.header}
        return {"name": name, "card": card, "gives": expected | {"relay": relay, "serial": NOW}}

    def bad(name, card, refusal, **more):
        return {"name": name, "card": card, **more, "refusal": refusal}

    def proof(name, message, **outcome):
        return {"name": name, "challenge": LOW, "proof": ada.account.sign(message), **outcome}

    plain, label = signed(fields), b"recado/1 register\0"
    grown = {"later": [1, 2]} | dict(reversed((fields | {"relay": None}).items()))
    oversized = signed(fields | {"later": bytes(4097 - len(plain) - 9)})
    assert len(oversized) == 4097
    return {
        "about": "Verify `card`, as that of the identity `expected` if there is one. "
        "`registrations` are proofs for the card of the first case.",
        "cases": [
            good("card", plain, RELAY),
            good("no relay, an unknown key and another order", signed(grown), None),
            bad("signature alone", plain[:64], "bad_card"),
            bad("4097 bytes", oversized, "bad_card"),
            bad("no X-Wing key", signed(without(fields, "xwing")), "bad_card"),
            bad("short X-Wing key", signed(fields | {"xwing": LOW}), "bad_card"),
            bad("byte after the map", plain + b"\0", "bad_card"),
            bad("relay in another spelling", signed(fields | {"relay": f"{RELAY}/"}), "bad_card"),
            bad("serial changed after signing", flipped(plain, -1), "bad_signature"),
            bad("signed without the label", signed(fields, b""), "bad_signature"),
            bad("card of another identity", plain, "wrong_identity", expected=LOW),
        ],
        "registrations": [
            proof("proof", label + LOW + plain),
            proof("proof for another challenge", label + HIGH + plain, refusal="bad_signature"),
            proof("proof without the card", label + LOW, refusal="bad_signature"),
        ],
    }


def batches():
    least = {"sender": LOW, "recipient": HIGH, "grant": GRANT}
    receipts = {"after": LOW[:16], "got": HIGH[:16], "read": [HIGH[:16]], "resend": True}
    full = least | {"token": TOKEN, "items": [TEXT_ITEM], **receipts}
    other_kind = [MESSAGE_ID, "later", 0, b"\xc1"]

    def good(name, sent, read=None):
        return {"name": name, "plaintext": msgpack.encode(sent), "batch": read or sent}

    def bad(name, sent):
        plaintext = sent if isinstance(sent, bytes) else msgpack.encode(sent)
        return {"name": name, "plaintext": plaintext, "refusal": "bad_batch"}

    return {
        "about": "The plaintext of an envelope. `batch` leaves out fields at their defaults.",
        "cases": [
            good("text and receipts", full),
            good("defaults written out", least | {"token": None, "bye": False}, least),
            good(
                "unknown key, kind and trailing field",
                least | {"later": 1, "items": [[*other_kind, "later"]]},
                least | {"items": [other_kind]},
            ),
            bad("array for a map", [LOW, HIGH, GRANT]),
            bad("byte after the map", msgpack.encode(least) + b"\0"),
            bad("key that is not a string", least | {1: 2}),
            bad("no grant", without(least, "grant")),
            bad("short token", least | {"token": TOKEN[:31]}),
            bad("str for bin", least | {"grant": "a" * 32}),
            bad("integer for a boolean", least | {"bye": 1}),
            bad("item without a body", least | {"items": [TEXT_ITEM[:3]]}),
            bad("kind of 33 characters", least | {"items": [[MESSAGE_ID, "k" * 33, 0, b""]]}),
            bad("time past 2^47", least | {"items": [[MESSAGE_ID, "text", 2**47 + 1, b""]]}),
            bad("name of 41 characters", least | {"request": {"card": b"", "name": "n" * 41}}),
        ],
    }


def raw_olm_keys(account):
    """vodozemac gives private keys only inside a pickle, whose key is all zeros here."""
    keys = HKDF(hashes.SHA256(), 80, b"\0", b"Pickle").derive(bytes(32))
    decryptor = Cipher(algorithms.AES(keys[:32]), modes.CBC(keys[64:])).decryptor()
    padded = decryptor.update(base64.b64decode(account.dump() + "==")[:-8]) + decryptor.finalize()
    unpadder = padding.PKCS7(128).unpadder()
    pickle = json.loads(unpadder.update(padded) + unpadder.finalize())
    return {
        "x25519": bytes(pickle["diffie_hellman_key"]),
        "ed25519": bytes(pickle["signing_key"]["Normal"]),
        "fallback": bytes(pickle["fallback_keys"]["fallback_key"]["key"]),
    }


def recipient_after_one_rotation():
    """X-Wing keys come from 32-byte seeds here, because most libraries load no other form."""
    account, expanded_keys, generations = olm.Account(), [], []
    for serial in (NOW, NOW + 1):
        seed = secrets.token_bytes(32)
        expanded_keys.insert(0, hashlib.shake_256(seed).digest(96))
        body = msgpack.encode(
            {
                "x25519": account.x25519,
                "ed25519": account.ed25519,
                "fallback": account.rotate_fallback(),
                "xwing": xwing.PrivateKey(expanded_keys[0]).public,
                "relay": RELAY,
                "serial": serial,
            }
        )
        card = account.sign(b"recado/1 card\0" + body) + body
        stored = {"account": account.dump(), "xwing": expanded_keys, "card": card}
        private = raw_olm_keys(account) | {"xwing_seed": seed}
        generations.append((Identity(msgpack.encode(stored)), private))
    return generations


def envelopes():
    (earlier_bea, earlier_private), (bea, private) = recipient_after_one_rotation()
    ada, cal = Identity.generate(RELAY, NOW), Identity.generate(RELAY, NOW)
    least = {"sender": ada.fingerprint, "recipient": bea.fingerprint, "grant": GRANT}
    request = least | {"request": {"card": ada.signed_card, "name": "Ada", "note": "From work"}}
    goodbye = least | {"bye": True}
    text = least | {"token": TOKEN, "items": [TEXT_ITEM]}

    def context(card, recipient=bea.fingerprint):
        return b"recado/1 envelope\0" + recipient + card.header

    def in_olm(batch, card=bea.card):
        return ada.account.start_ratchet(card.x25519, card.fallback).encrypt(msgpack.encode(batch))

    def inner(message, signer=ada, signed_for=None):
        signature = signer.account.sign((signed_for or context(bea.card)) + sha256(message))
        keys = signer.card.x25519 + signer.card.ed25519
        return keys + signature + len(message).to_bytes(4) + message

    def in_hpke(plaintext, card=bea.card, info=None, pad=True):
        plaintext += bytes(-len(plaintext) % 1024 if pad else 0)
        return card.header + xwing.encrypt(card.xwing, plaintext, info or context(card))

    def sealed(batch, card=bea.card):
        return in_hpke(inner(in_olm(batch, card), signed_for=context(card)), card)

    def case(name, envelope, refusal=None, **more):
        return {"name": name, "envelope": envelope, **more} | (
            {"refusal": refusal} if refusal else {}
        )

    request_inner, text_olm = inner(in_olm(request)), in_olm(text)
    text_inner, for_cal = inner(text_olm), context(bea.card, cal.fingerprint)
    whole = in_hpke(text_inner)
    overlong = text_inner[:128] + (1024 - 132 + 1).to_bytes(4) + text_olm
    # What a pre-key message wraps is a normal message, after three keys and a two-byte length.
    normal_olm = b"\x01" + text_olm[2 + 3 * 34 + 3 :]
    borrowed_card = least | {"request": {"card": cal.signed_card, "name": "Cal"}}
    return {
        "about": "Each envelope reaches a recipient who has no friends and has opened nothing, "
        "except the case named in `opened_first`. `plaintext` is what Olm gives. `xwing_seed` "
        "is expanded by SHAKE256 to 96 bytes: the ML-KEM-768 seed, then the X25519 key. "
        "`recado_identity` is the same keys as recado stores them.",
        "recipient": {
            "current": {"card": bea.signed_card, "private": private},
            "previous": {"card": earlier_bea.signed_card, "private": earlier_private},
            "recado_identity": bea.dumped,
        },
        "cases": [
            case("request", in_hpke(request_inner), plaintext=msgpack.encode(request)),
            case(
                "goodbye sealed to the previous keys",
                sealed(goodbye, earlier_bea.card),
                opened_first="request",
                plaintext=msgpack.encode(goodbye),
            ),
            case("header alone", whole[:9], "bad_size"),
            case("version 2", b"\x02" + whole[1:64], "unknown_version"),
            case("key id of someone else", cal.card.header + whole[9:64], "unknown_key"),
            case("cut short", whole[:64], "bad_seal"),
            case("last bit flipped", flipped(whole, -1), "bad_seal"),
            case("inner part of 131 bytes", in_hpke(text_inner[:131], pad=False), "bad_size"),
            case("Olm length one past the end", in_hpke(overlong), "bad_size"),
            case(
                "signed for another recipient",
                in_hpke(inner(text_olm, signed_for=for_cal)),
                "bad_signature",
            ),
            case("Olm changed after signing", in_hpke(flipped(text_inner, -1)), "bad_signature"),
            case("request sealed again", in_hpke(request_inner), "repeat", opened_first="request"),
            case("wrong Olm MAC", in_hpke(inner(flipped(text_olm, -1))), "undecryptable"),
            case("normal message with no ratchet", in_hpke(inner(normal_olm)), "undecryptable"),
            case("Olm signed by someone else", in_hpke(inner(text_olm, cal)), "undecryptable"),
            case("plaintext is no batch", sealed("olá"), "bad_batch"),
            case("other sender", sealed(text | {"sender": cal.fingerprint}), "wrong_identity"),
            case(
                "other recipient", sealed(text | {"recipient": cal.fingerprint}), "wrong_identity"
            ),
            case("request with another's card", sealed(borrowed_card), "wrong_identity"),
            case("text from a stranger", whole, "ended_friendship", plaintext=msgpack.encode(text)),
        ],
    }


def frames():
    def good(name, sent, read=None):
        return {"name": name, "frame": msgpack.encode(sent), "operations": read or sent}

    def bad_frame(name, sent):
        frame = sent if isinstance(sent, bytes) else msgpack.encode(sent)
        return {"name": name, "frame": frame, "refusal": "bad_frame"}

    def bad_operation(name, operation):
        sent = [operation, ["challenge", 2]]
        return good(name, sent, [["refused", 1, "bad_operation", 0.0, None], ["challenge", 2]])

    return {
        "about": "A relay reads `requests` and a client `replies`. Among the `operations` of a "
        "request, a `refused` is the answer to one that cannot be read. Cards and envelopes "
        "are stand-ins, since reading a frame does not look into them.",
        "requests": [
            good(
                "registration",
                [["challenge", 1], ["register", 2, b"card", LOW + HIGH]],
                [["challenge", 1], ["register", 2, b"card", LOW + HIGH, None]],
            ),
            good("admission", [["register", 1, b"card", LOW + HIGH, LOW]]),
            good("reminder", [["remind", 1, LOW, b"card"]]),
            good(
                "owner",
                [["login", 1, LOW, HIGH], ["publish", 2, b"card", [GRANT]], ["collect", 3, [7]]],
            ),
            good("friend", [["deposit", 1, LOW, TOKEN, b"sealed"], ["holds", 2, LOW, HIGH]]),
            good("stranger", [["lookup", 1, 2**44 - 1], ["deposit", 2, LOW, None, b"sealed"]]),
            good("trailing field", [["lookup", 1, 5, "later"]], [["lookup", 1, 5]]),
            bad_operation("unknown tag", ["later", 1]),
            bad_operation("reply for a request", ["done", 1, None]),
            bad_operation("missing field", ["deposit", 1, LOW, None]),
            bad_operation("short fingerprint", ["login", 1, LOW[:31], HIGH]),
            bad_operation("str for bin", ["deposit", 1, LOW, None, "text"]),
            bad_operation("prefix of 45 bits", ["lookup", 1, 2**44]),
            bad_operation("65 ids to delete", ["collect", 1, list(range(65))]),
            bad_frame("no bytes", b""),
            bad_frame("map for an array", {"challenge": 1}),
            bad_frame("operation outside an array", ["challenge", 1]),
            bad_frame("one operation has no ref", [["challenge", 1], ["challenge"]]),
            bad_frame("negative ref", [["challenge", -1]]),
            bad_frame("byte after the array", msgpack.encode([["challenge", 1]]) + b"\0"),
            bad_frame("257 operations", [["", 1]] * 257),
        ],
        "replies": [
            good("values", [["done", 1, None], ["done", 2, True], ["done", 3, [b"card"]]]),
            good("pushed mail", [["mail", 0, [[7, b"sealed"]]]]),
            good("newer card", [["refused", 1, "stale_card", 0.0, b"card"]]),
            good(
                "optional fields left out",
                [["done", 1], ["refused", 2, "rate_limited", 3]],
                [["done", 1, None], ["refused", 2, "rate_limited", 3.0, None]],
            ),
            good("trailing field", [["mail", 1, [], "later"]], [["mail", 1, []]]),
            bad_frame("unknown tag", [["later", 0]]),
            bad_frame("third field beside an envelope", [["mail", 1, [[7, b"sealed", 0]]]]),
            bad_frame("negative wait", [["refused", 1, "rate_limited", -1.0]]),
            bad_frame("wait of over a day", [["refused", 1, "rate_limited", 86401.0]]),
        ],
    }


def laid_out(vectors):
    """One case a line, so that a change shows which cases it touched."""

    def line(value):
        return json.dumps(value, default=bytes.hex)

    def section(value):
        if isinstance(value, list):
            return "[\n" + ",\n".join(f"    {line(case)}" for case in value) + "\n  ]"
        return line(value)

    sections = (f"  {line(key)}: {section(value)}" for key, value in vectors.items())
    return "{\n" + ",\n".join(sections) + "\n}\n"


if __name__ == "__main__":
    for make in (quotes, addresses, cards, batches, envelopes, frames):
        (VECTORS / f"{make.__name__}.json").write_text(laid_out(make()))
