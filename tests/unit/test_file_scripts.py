"""The scripts for files, as the build assembles them, under each shell and with no daemon."""

import base64
import gzip
import hashlib
import os
import re
import subprocess

import pytest

from emulators.variant import Variant
from harness import SOURCE_DIR

pytestmark = pytest.mark.unsanitized
SOURCE = SOURCE_DIR / "src"


def assemble(path):
    return subprocess.check_output([SOURCE_DIR / "build-aux/assemble", SOURCE / path], text=True)


class Shell:
    def __init__(self, name, directory):
        self.argv = ["sh"] if name == "busybox" else [name]
        self.root, self.scratch = directory / "root", directory / "scratch"
        self.session = self.scratch / "s.1"
        self.root.mkdir()
        self.session.mkdir(parents=True)
        self.tools = ":" if name == "busybox" else ":printf:bytes:nano:"
        self.env = {**Variant(busybox=name == "busybox").environment(), "TMPDIR": str(directory)}

    def run(self, text, stdin=b""):
        return subprocess.run([*self.argv, "-c", text], env=self.env, input=stdin, timeout=60,
                              capture_output=True).stdout

    def call(self, script, body, stdin=b""):
        """As the transports do."""
        return self.run(f"{assemble('shell/transport/common.sh')}dfs_mark=MARK "
                        f"dfs_root={self.root} dfs_scratch={self.scratch} "
                        f"dfs_session={self.session}\n{assemble(script)}{body}", stdin)

    def in_root(self, script, body):
        return self.call(script, f"dfs_enter {self.tools}\n{body}")


@pytest.fixture(params=["dash", "bash", "busybox"])
def shell(request, tmp_path):
    return Shell(request.param, tmp_path)


def test_every_script_parses(shell):
    scripts = list(SOURCE.rglob("*.sh"))
    assert len(scripts) > 40
    for path in scripts:
        done = subprocess.run([*shell.argv, "-n"], input=assemble(path), env=shell.env, text=True,
                              capture_output=True)
        assert (path.name, done.stderr, done.returncode) == (path.name, "", 0)


def test_probe(shell):
    root, scratch, uid, _, tools, spools, _ = shell.call(
        "shell/probe.sh", f"dfs_require; dfs_probe {shell.root}/new s.2").decode().split("\0")
    assert (root, uid, spools) == (f"{shell.root}/new", str(os.getuid()), scratch)
    assert os.path.exists(f"{scratch}/s.2/turn.0") and "t" in tools
    assert ("f" in tools) == ("printf" in shell.tools)


def test_frame(shell):
    reply = shell.call("shell/transport/frame.sh",
                       "dfs_main() { seq 2000; }; pack() { dfs_raw | gzip; }; dfs_reply pack 65536"
                       ).decode()
    length, md5, text = re.fullmatch(r"\nMARK text (\d+) (\w+) \d+\n(.*)\n", reply).groups()
    assert (int(length), md5) == (len(text), hashlib.md5(text.encode()).hexdigest())
    assert gzip.decompress(base64.b64decode(text)).endswith(b"1999\n2000\nMARK")


def test_a_kept_shell_runs_calls_and_never_data(shell):
    reader = assemble("shell/transport/reader.sh").replace("'", "'\\''")
    serve = f"{assemble('shell/transport/serve.sh')}dfs_serve TOKEN '{reader}'"
    call = b"echo $LC_ALL; exit 0"
    assert shell.run(serve, b"TOKEN %d\n%s" % (len(call), call)) == b"\nC\n"
    assert shell.run(serve, b"other %d\n%s" % (len(call), call)) == b"\n"


def test_listing_and_reading(shell):
    (shell.root / "d").mkdir()
    (shell.root / "d/a b").write_bytes(b"x" * 65536 + b"rest")
    listing = shell.in_root("shell/read/listing.sh", "dfs_list 9999 .")
    assert b"./d/a b" in listing and listing.count(b"Z 0\0") == 3
    parts = shell.in_root("shell/read/read.sh", "dfs_read @@ '' './d/a b' 1 1 0").split(b"@@")
    assert b"./d/a b" in parts[0] and parts[1:3] == [b"rest", b"ok"]
    assert shell.in_root("shell/read/holes.sh", "dfs_map 512 './d/a b'").startswith(b"M \0")


def test_block_sums(shell):
    (shell.root / "f").write_bytes(b"a" * 512 + b"b" * 512)
    has_tools = shell.run("command -v split && command -v cksum").count(b"\n") == 2
    sums = shell.in_root("shell/write/block-sums.sh", "dfs_sum_blocks ./f 512 1 1")
    assert (hashlib.md5(b"b" * 512).hexdigest().encode() in sums) == has_tools


@pytest.mark.parametrize("join", ["exact", "checked"])
def test_a_batch_runs_once(shell, join):
    blob = b"hello" + b"run(){ subject ./f 644 5&&append 0 5;}\nstep 7\n"
    (shell.session / "turn.0").touch()
    shell.call("shell/transport/put.sh", f"dfs_put 0 {shell.scratch}/u.1.0 0 {len(blob)}", blob)
    proof = len(blob) if join == "exact" else hashlib.md5(blob).hexdigest()
    body = (f"{assemble(f'shell/write/join-{join}.sh')}dfs_expect u.1 1 '' {proof}\n"
            f"dfs_last_piece() {{ :;}}\ndfs_steps(){{ dfs_from_blob 5;}}\n"
            f"dfs_batch {shell.session} 1")
    first, again = (shell.in_root("shell/write/batch.sh", body) for _ in range(2))
    assert b"\0P 7\0" in first and first.endswith(b"R finished\0") and b"Q\0" not in first
    assert again.startswith(b"Q\0P 7\0") and again.endswith(b"R finished\0")
    assert (shell.root / "f").read_text() == "hello"

    md5 = hashlib.md5(b"hello").hexdigest()
    judge = f"start=0; judge_append ./f 0 5 {md5}"
    assert shell.in_root("shell/write/aftermath.sh", judge) == b"landed\n"


@pytest.mark.parametrize("lost", [None, 0, 1])
def test_compressed_pieces_come_in_any_order_and_a_lost_one_is_noticed(shell, lost):
    data = os.urandom(3000)
    pieces = [gzip.compress(data[at:at + 1000]) for at in (0, 1000, 2000)]
    for number in (each for each in (2, 0, 1) if each != lost):
        offset = sum(map(len, pieces[:number]))
        put = f"dfs_put 0 {shell.scratch}/u.1.0 {offset} {len(pieces[number])}"
        shell.call("shell/transport/put.sh", put, pieces[number])
    status = shell.call("shell/write/join-exact.sh",
                        f"dfs_expect u.1 3 gzip {sum(map(len, pieces))} {len(data)}\n"
                        f"dfs_last_piece() {{ :;}}; dfs_unpack {shell.root}/f; echo $?")
    files = [path.read_bytes() for path in shell.root.iterdir()]
    assert (status, files) == ((b"0\n", [data]) if lost is None else (b"2\n", []))
