"""Run by test_pairing.py in a network namespace. It makes a second one, and records the cable."""

import socket
import subprocess
import sys
import threading
from pathlib import Path

from support import processes
from support.processes import Person

folder = Path(sys.argv[1])
other = subprocess.Popen(
    ["unshare", "--net", "sh", "-c", "echo; sleep 100"], stdout=subprocess.PIPE
)
other.stdout.readline()
there = ["nsenter", "--net", "--target", str(other.pid)]
subprocess.run(f"ip link add here type veth peer there netns {other.pid}".split(), check=True)
for prefix, device, address in [([], "here", "10.9.0.1"), (there, "there", "10.9.0.2")]:
    for words in [f"addr add {address}/24 dev {device}", f"link set {device} up", "link set lo up"]:
        subprocess.run([*prefix, "ip", *words.split()], check=True)

cable = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
cable.bind(("here", 0))


def record():
    with (folder / "capture").open("wb", buffering=0) as capture:
        while True:
            capture.write(cable.recv(1 << 17))


threading.Thread(target=record, daemon=True).start()
ada, bea = Person(folder / "ada", "Adalberta", ""), Person(folder / "bea", "Beatriz", "")
bea.command = [*there, *processes.RECADO]
for person in (ada, bea):
    person.json("init", "--no-relay")
with ada.running("listen", "--host", "0.0.0.0"), ada.spawn("pair", "--yes", text=True) as host:
    bea.json("pair", host.stderr.readline().split()[1], "--at", "10.9.0.1", "--yes")
    with bea.running("listen", "--host", "10.9.0.2"):
        assert bea.json("send", "adalberta", "marmalade?")["status"] != "queued"
        assert ada.inbox("--wait", "20") == ["marmalade?"]
        ada.json("send", "beatriz", "marmalade!")
        assert bea.inbox("--wait", "20") == ["marmalade!"]
        assert "direct 10.9.0.2:9876" in ada.run("agents").stdout
