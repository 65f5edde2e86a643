"""Files that are encrypted under a passphrase, in the format of the `age` program."""

import re
import subprocess
import sys
from contextlib import suppress

from recado.errors import RecadoError

_HEADER = re.compile(
    rb"age-encryption\.org/v1\n-> scrypt "
    # The same in base64, as `age --armor` writes it.
    rb"|\s*-----BEGIN AGE ENCRYPTED FILE-----\s+YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0\+IHNjcnlwd"
)


def is_encrypted(head: bytes) -> bool:
    """Whether a file that starts so is an age file under a passphrase."""
    return bool(_HEADER.match(head))


def encrypt(plaintext: bytes, passphrase: str) -> bytes:
    """Encrypt in a child process, since pyrage stops all of Python's threads while it works."""
    command = [sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child:
        assert child.stdin
        assert child.stdout
        with suppress(BrokenPipeError), child.stdin:  # its exit status will tell
            child.stdin.write(f"{passphrase.encode().hex()}\n".encode())
            child.stdin.write(plaintext)
        ciphertext = child.stdout.read()
    if child.returncode:
        raise RecadoError(
            "encryption_failed",
            f"The process that encrypts ended with status {child.returncode}.",
            "Nothing was written. Free some memory, and try again.",
        )
    return ciphertext


def decrypt(ciphertext: bytes, passphrase: str, name: str) -> bytes:
    """Decrypt, or raise an error that tells of the file `name`."""
    import pyrage

    try:
        return bytes(pyrage.passphrase.decrypt(ciphertext, passphrase))
    except pyrage.DecryptError as error:
        why = str(error)  # it has one class for all of these
    if why == "Decryption failed":
        raise RecadoError(
            "wrong_passphrase", f"That passphrase does not open {name}.", "Try it again."
        )
    if why.startswith("Excessive work"):
        raise RecadoError(
            "passphrase_too_slow",
            f"{name} would take this machine too long to decrypt.",
            "Try again when it is idle, or decrypt the file with `age -d` and use the result.",
        )
    raise RecadoError("file_damaged", f"{name} is damaged or cut short.", "Use another copy of it.")


def _encrypt_stdin() -> None:
    import pyrage

    passphrase = bytes.fromhex(sys.stdin.buffer.readline().decode()).decode()
    sys.stdout.buffer.write(pyrage.passphrase.encrypt(sys.stdin.buffer.read(), passphrase))


if __name__ == "__main__":
    _encrypt_stdin()
