"""The vectors in docs/vectors hold for our code, and docs/protocol.md is enough to open one."""

import hashlib
import hmac
import json
import time
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import pytest
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.mlkem import MLKEM768PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from recado.delivery.open import open_envelope
from recado.errors import RecadoError
from recado.protocol import envelope, frames, wire
from recado.protocol.address import link_of, parse_target
from recado.protocol.batch import Batch
from recado.protocol.card import verify_card, verify_registration
from recado.protocol.identity import Identity
from recado.protocol.quote import fingerprint_of, prefix_of, quote_of
from recado.service.runtime import registry
from recado.service.setup import Settings, open_home
from recado.store.profile import Profile

DOCS = Path(__file__).parents[2] / "docs"
FILES = ["addresses", "batches", "cards", "envelopes", "frames", "quotes"]
FILES += ["direct", "files", "jobs", "pairing", "rosters", "seats"]  # for test_feature_vectors.py
VECTORS = {name: json.loads((DOCS / "vectors" / f"{name}.json").read_bytes()) for name in FILES}
RECIPIENT = VECTORS["envelopes"]["recipient"]

unhex = bytes.fromhex


def each(file, section="cases", *, having=None, lacking=None):
    cases = [
        case
        for case in VECTORS[file][section]
        if (having is None or having in case) and lacking not in case
    ]
    # pytest would skip an empty list, and pass.
    assert cases, f"{file}.json has no such {section}"
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["name"])


def named(file, name):
    (case,) = (case for case in VECTORS[file]["cases"] if case["name"] == name)
    return case


def as_json(value):
    plain = msgspec.to_builtins(value, builtin_types=(bytes,))
    return json.loads(json.dumps(plain, default=bytes.hex))


def operations_of(case):
    """With the defaults of the fields that were added after the vectors were made."""
    added = {"collect": [None], "mail": [False, None]}
    return [[*operation, *added.get(operation[0], [])] for operation in case["operations"]]


@contextmanager
def refused_as(case):
    with pytest.raises(RecadoError) as refusal:
        yield
    assert refusal.value.code == case["refusal"]


def test_no_vector_file_goes_unread():
    assert sorted(path.stem for path in (DOCS / "vectors").glob("*.json")) == sorted(FILES)


def test_every_refusal_in_the_vectors_is_in_the_document():
    sections = [s for file in VECTORS.values() for s in file.values() if isinstance(s, list)]
    codes = {case["refusal"] for section in sections for case in section if "refusal" in case}
    document = (DOCS / "protocol.md").read_text(encoding="utf-8")
    assert codes
    assert {code for code in codes if f"`{code}`" not in document} == set()


@each("quotes")
def test_keys_give_their_quote(case):
    fingerprint = fingerprint_of(unhex(case["x25519"]), unhex(case["ed25519"]))
    assert fingerprint.hex() == case["fingerprint"]
    assert quote_of(fingerprint) == case["quote"]
    assert prefix_of(case["quote"]) == case["prefix"]


def test_the_documents_example_quote_is_a_vector():
    case = named("quotes", "counting bytes")
    assert unhex(case["x25519"] + case["ed25519"]) == bytes(range(64))
    assert case["quote"] == "worth-fiction-hen-tragic.awake"


@each("addresses", lacking="refusal")
def test_address_is_read(case):
    assert as_json(parse_target(case["typed"])) == {"nostr": None} | case["target"]


@each("addresses", having="refusal")
def test_address_is_refused(case):
    with refused_as(case):
        parse_target(case["typed"])


def test_link_is_written_as_in_the_vector():
    typed = named("addresses", "link")["typed"]
    target = parse_target(typed)
    assert link_of(target.invitation, target.relay) == typed


@each("cards", lacking="refusal")
def test_card_is_read(case):
    card = verify_card(unhex(case["card"]), unhex(case["gives"]["fingerprint"]))
    assert as_json({field: getattr(card, field) for field in case["gives"]}) == case["gives"]


@each("cards", having="refusal")
def test_card_is_refused(case):
    with refused_as(case):
        verify_card(unhex(case["card"]), unhex(case.get("expected", "")) or None)


def register(case):
    card = unhex(named("cards", "card")["card"])
    return verify_registration(card, unhex(case["challenge"]), unhex(case["proof"]))


@each("cards", "registrations", lacking="refusal")
def test_registration_holds(case):
    assert register(case).fingerprint.hex() == named("cards", "card")["gives"]["fingerprint"]


@each("cards", "registrations", having="refusal")
def test_registration_is_refused(case):
    with refused_as(case):
        register(case)


@each("batches", lacking="refusal")
def test_batch_is_read(case):
    batch = wire.decode(unhex(case["plaintext"]), Batch, "bad_batch")
    assert as_json(batch) == case["batch"]


@each("batches", having="refusal")
def test_batch_is_refused(case):
    with refused_as(case):
        wire.decode(unhex(case["plaintext"]), Batch, "bad_batch")


@each("frames", "requests", lacking="refusal")
def test_requests_are_read(case):
    assert as_json(frames.read_requests(unhex(case["frame"]))) == operations_of(case)


@each("frames", "requests", having="refusal")
def test_requests_are_refused(case):
    answer = frames.read_requests(unhex(case["frame"]))
    assert answer == [frames.Refused(0, case["refusal"])]


@each("frames", "replies", lacking="refusal")
def test_replies_are_read(case):
    assert as_json(frames.read_replies(unhex(case["frame"]))) == operations_of(case)


@each("frames", "replies", having="refusal")
def test_replies_are_refused(case):
    with refused_as(case):
        frames.read_replies(unhex(case["frame"]))


@pytest.fixture
def recipient(tmp_path, case):
    home = open_home(tmp_path / "home", Settings("Bea", no_relay=True), registry())
    with closing(home.db):
        with home.write():
            keys = unhex(RECIPIENT["recado_identity"])
            Profile(1, "Bea", keys, time.time(), allow_http=False).save(home.db)
        if "opened_first" in case:
            open_envelope(home, unhex(named("envelopes", case["opened_first"])["envelope"]))
        yield home


def remembered(home):
    tables = ("seen", "requests", "peers", "ratchets", "messages")
    return {table: home.db.run(f"SELECT * FROM {table}") for table in tables}


@each("envelopes", lacking="refusal")
def test_envelope_is_taken(recipient, case):
    batch = msgspec.msgpack.decode(unhex(case["plaintext"]))
    open_envelope(recipient, unhex(case["envelope"]))
    waiting = recipient.db.run("SELECT fingerprint, token FROM requests")
    assert waiting == ([] if batch.get("bye") else [(batch["sender"], batch["grant"])])


@each("envelopes", having="refusal")
def test_envelope_is_refused_and_leaves_no_trace(recipient, case):
    before = remembered(recipient)
    with refused_as(case):
        open_envelope(recipient, unhex(case["envelope"]))
    assert remembered(recipient) == before


@each("envelopes", having="plaintext")
def test_envelope_gives_its_plaintext(case):
    me = Identity(unhex(RECIPIENT["recado_identity"]))
    _, batch = envelope.decrypt(me, envelope.unwrap(me, unhex(case["envelope"])), [])
    assert batch == wire.decode(unhex(case["plaintext"]), Batch, "bad_batch")


# From here on, opening uses no code of ours: only the document, the raw keys and `cryptography`.


def sha256(data):
    return hashlib.sha256(data).digest()


def private_keys(generation):
    raw = {name: unhex(key) for name, key in RECIPIENT[generation]["private"].items()}
    expanded = hashlib.shake_256(raw["xwing_seed"]).digest(96)
    return {
        "x25519": X25519PrivateKey.from_private_bytes(raw["x25519"]),
        "ed25519": Ed25519PrivateKey.from_private_bytes(raw["ed25519"]),
        "fallback": X25519PrivateKey.from_private_bytes(raw["fallback"]),
        "xwing_mlkem": MLKEM768PrivateKey.from_seed_bytes(expanded[:64]),
        "xwing_x25519": X25519PrivateKey.from_private_bytes(expanded[64:]),
    }


def public_keys(generation):
    public = {n: key.public_key().public_bytes_raw() for n, key in private_keys(generation).items()}
    public["xwing"] = public.pop("xwing_mlkem") + public.pop("xwing_x25519")
    return public


@pytest.mark.parametrize("generation", ["current", "previous"])
def test_raw_private_keys_derive_the_card(generation):
    signed, public = unhex(RECIPIENT[generation]["card"]), public_keys(generation)
    card = msgspec.msgpack.decode(signed[64:])
    assert {name: card[name] for name in public} == public
    signer = Ed25519PublicKey.from_public_bytes(public["ed25519"])
    signer.verify(signed[:64], b"recado/1 card\0" + signed[64:])


def protobuf_fields(data):
    def varint():
        number = shift = 0
        while (byte := next(stream)) & 0x80:
            number, shift = number | (byte & 0x7F) << shift, shift + 7
        return number | byte << shift

    stream, fields = iter(data), {}
    for tag in stream:
        number = varint()
        fields[tag >> 3] = bytes(next(stream) for _ in range(number)) if tag & 7 == 2 else number
    return fields


def open_first_olm_message(message, sender_x25519, private):
    assert message[:2] == b"\x00\x03"  # a pre-key message, in the format with an 8-byte MAC
    pre_key = protobuf_fields(message[2:])
    sender, base = map(X25519PublicKey.from_public_bytes, (sender_x25519, pre_key[2]))
    fallback, identity = private["fallback"], private["x25519"]
    shared = fallback.exchange(sender) + identity.exchange(base) + fallback.exchange(base)
    chain = HKDF(hashes.SHA256(), 64, None, b"OLM_ROOT").derive(shared)[32:]
    keys = HKDF(hashes.SHA256(), 80, None, b"OLM_KEYS").derive(hmac.digest(chain, b"\1", "sha256"))
    body, mac = pre_key[4][:-8], pre_key[4][-8:]
    assert hmac.digest(keys[32:64], body, "sha256")[:8] == mac
    decryptor = Cipher(algorithms.AES(keys[:32]), modes.CBC(keys[64:])).decryptor()
    padded = decryptor.update(protobuf_fields(body[1:])[4]) + decryptor.finalize()
    return padded[: -padded[-1]]


def open_by_the_document(sealed):
    private, public = private_keys("current"), public_keys("current")
    header = b"\x01" + sha256(public["xwing"])[:8]
    assert sealed[:9] == header
    context = b"recado/1 envelope\0" + sha256(public["x25519"] + public["ed25519"]) + header

    suite = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
    key = hpke.MLKEM768X25519PrivateKey(private["xwing_mlkem"], private["xwing_x25519"])
    inner = suite.decrypt(sealed[9:], key, info=context)
    assert len(sealed) == 9 + 1120 + len(inner) + 16

    x25519, ed25519, signature = inner[:32], inner[32:64], inner[64:128]
    end = 132 + int.from_bytes(inner[128:132])
    message, step = inner[132:end], max(1024, 2 ** (end.bit_length() - 4))
    assert inner[end:] == bytes(-end % step)
    Ed25519PublicKey.from_public_bytes(ed25519).verify(signature, context + sha256(message))
    return sha256(x25519 + ed25519), open_first_olm_message(message, x25519, private)


def test_the_document_is_enough_to_open_a_vector():
    case = named("envelopes", "request")
    sender, plaintext = open_by_the_document(unhex(case["envelope"]))
    assert plaintext.hex() == case["plaintext"]
    assert msgspec.msgpack.decode(plaintext)["sender"] == sender


# The vectors pin only opening, so our sealing is held to the document as well.
@pytest.mark.parametrize("body_bytes", [0, 1000, 20_000, 2**20])
def test_the_document_is_enough_to_open_what_we_seal(body_bytes):
    ada, card = Identity.generate(None, 0), verify_card(unhex(RECIPIENT["current"]["card"]))
    items = [[bytes(16), "text", 0, bytes(body_bytes)]]
    fields = {"sender": ada.fingerprint, "recipient": card.fingerprint, "grant": bytes(32)}
    batch = msgspec.convert(fields | {"items": items}, Batch)
    sealed = envelope.seal(ada, card, ada.account.start_ratchet(card.x25519, card.fallback), batch)
    sender, plaintext = open_by_the_document(sealed)
    assert sender == ada.fingerprint
    assert msgspec.msgpack.decode(plaintext) == fields | {"items": items}
