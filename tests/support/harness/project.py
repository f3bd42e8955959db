"""A user with a git repository, for the tests of push and pull."""

import hashlib
import struct
import zlib
from pathlib import Path

from .tools import sh

SECRET = "s3cret-of-the-host"
PROJECT = rf"""git init -qb main . && mkdir src
    printf '.env\nnode_modules/\n*.log\n' >.gitignore
    for name in a b c src/d src/e; do seq 9 | sed "s|^|$name |" >$name; done
    git add . && git commit -qm first
    echo {SECRET} >.env; git remote add origin file:///nonexistent/{SECRET}"""

# The whole job, with only `differently` and git on PATH. Its argument is a pool's name, and it runs
# in an empty folder. Each fork uses git if it has that.
FIVE_FORKS = rf"""set -eu; pool=$1
    git config --global user.name 'A User'; git config --global user.email user@example.com
    {PROJECT}
    differently create $pool/base
    differently push $pool/base
    for n in 1 2 3 4 5; do differently ctl $pool/base fork f$n; done
    work() {{
        differently exec --sandbox $pool/f$1 -- sh -ec "$2
            if command -v git >/dev/null; then git add -A; git commit -qm 'work $1'; fi
            echo $1 >note$1; mkdir node_modules; echo $1 | tee node_modules/x >run.log"
    }}
    work 1 'echo one >>a'
    work 2 'sed -i "1s/.*/two/" b'
    sed -i '9s/.*/user/' b; git commit -qam "the user's"
    work 3 'mv c moved'
    work 4 'chmod +x src/d; ln -s d src/link'
    work 5 'rm src/e'
    echo draft >draft; git add draft; echo more >>draft
    state() {{ cat .git/HEAD .git/index draft .env a b c src/*; git rev-parse HEAD; ls -A . src; }}
    before=$(state | md5sum)
    differently pull $pool/f{{1,2,3,4,5}}
    [ "$(state | md5sum)" = "$before" ]

    git commit -qam draft
    for n in 1 2 3 4 5; do git merge -q --no-edit sandbox/f$n; done
    git fsck --strict --no-dangling
    [ "$(echo $(tail -n1 a; head -n1 b; tail -n1 b; cat note?))" = 'one two user 1 2 3 4 5' ]
    [ -f moved -a ! -e c -a -x src/d -a -L src/link -a ! -e src/e -a ! -e node_modules ]
    [ "$(cat .env)" = {SECRET} ]
    for name in base f{{1,2,3,4,5}}; do
        rm -rf ../copy; mkdir ../copy
        differently exec --sandbox $pool/$name -- sh -c 'tar -cf - . "$HOME"' | tar -xf - -C ../copy
        git -c safe.directory='*' -C ../copy cat-file --batch-all-objects --batch >../copy/objects
        grep -q 'src/d 9' ../copy/objects
        [ -z "$(grep -rl {SECRET} ../copy)" ]
    done
    git log --format=%s sandbox/f1 | paste -sd,
"""


def make_delta_bomb(size):
    """A valid pack of some 200 bytes, whose second blob repeats the first up to `size` bytes."""
    def varint(number):
        rest = number >> 7
        return bytes([number & 127 | 128]) + varint(rest) if rest else bytes([number])

    def entry(kind, data, base_id=b""):
        head = bytes([128 | kind << 4 | len(data) & 15]) + varint(len(data) >> 4)
        return head + base_id + zlib.compress(data)

    base = bytes(1 << 16)
    delta = varint(len(base)) + varint(size) + b"\x80" * (size // len(base))
    base_id = hashlib.sha1(b"blob %d\0%s" % (len(base), base)).digest()
    pack = struct.pack(">4sII", b"PACK", 2, 2) + entry(3, base) + entry(7, delta, base_id)
    return pack + hashlib.sha1(pack).digest()


class Project:
    """`user` is a Mount, which need not be started."""

    def __init__(self, user, pool, path):
        self.user, self.pool, self.path = user, pool, Path(path)
        self.box = f"{pool}/box"
        self.path.mkdir(exist_ok=True)
        (user.home / ".gitconfig").write_text(
            '[user]\nname = A "\\"User\\""\nemail = user@example.com\n'
            '[protocol "file"]\nallow = always\n')

    def sh(self, script, **options):
        return sh(f"set -e; {script}", self.path, self.user.env, **options).stdout

    def git(self, arguments):
        return self.sh(f"git {arguments}").strip()

    def cli(self, *args, code=0, **options):
        done = self.user.cli(*args, check=False, errors="surrogateescape",
                             **{"cwd": self.path, **options})
        assert done.returncode == code, f"{args}: {done.returncode}\n{done.stdout}{done.stderr}"
        return done

    def create(self):
        self.cli("create", self.box, "--push", ".")

    def inside(self, script, box=None):
        return self.cli("exec", "--sandbox", box or self.box, "--", "sh", "-ec", script).stdout

    def push(self, *args, **options):
        return self.cli("push", self.box, *args, **options)

    def pull(self, *args, **options):
        return self.cli("pull", self.box, *args, **options)

    def changes(self, since="HEAD", branch="sandbox/box"):
        """Each changed path to its letter."""
        fields = self.sh(f"git diff --no-renames --name-status -z {since} {branch}").split("\0")
        return dict(zip(fields[1::2], fields[0::2]))

    def fingerprint(self):
        """Of every file, also in .git."""
        return {path: hashlib.md5(path.read_bytes()).hexdigest()
                for path in self.path.rglob("*") if path.is_file()}

    def refusal(self):
        """Why a pull fails, which must leave no trace."""
        before = self.fingerprint()
        said = self.pull(code=1, timeout=60).stderr
        assert self.fingerprint() == before
        assert not list(Path(self.user.env["TMPDIR"]).glob("differently-*"))
        return said
