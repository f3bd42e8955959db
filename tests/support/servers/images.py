"""Root file systems for containers, pods and SSH hosts, made with no registry."""

import hashlib
import io
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from .box import PROGRAMS

AGENT_MODULES = PROGRAMS / "agents/node_modules"
GNU_PACKAGES = ["bash", "coreutils", "dash", "diffutils", "findutils", "grep", "gzip", "hostname",
                "mawk", "procps", "sed", "tar", "util-linux"]
FILES = {
    "etc/passwd": "root:x:0:0:root:/root:/bin/sh\nuser:x:1000:1000:user:/home/user:/bin/sh\n",
    "etc/group": "root:x:0:\nuser:x:1000:\n",
}
FOLDERS = {"dev": 0o755, "etc": 0o755, "home": 0o755, "proc": 0o755, "root": 0o700, "run": 0o755,
           "sys": 0o755, "tmp": 0o1777, "usr": 0o755, "usr/bin": 0o755, "var": 0o755,
           "var/tmp": 0o1777, "work": 0o777}


def claude_program():
    """The package's install script, which we do not run, would only link to this."""
    [program] = [path for path in AGENT_MODULES.glob("@anthropic-ai/claude-code-linux-*/claude")
                 if not path.parent.name.endswith("-musl")]
    return program


def root_archive(kind):
    """A tar file of a kind below. Every program is in both /bin and /usr/bin."""
    recipe = Path(__file__).read_bytes() + (PROGRAMS / "engines.list").read_bytes()
    if kind == "claude":
        recipe += (AGENT_MODULES / "@anthropic-ai/claude-code/package.json").read_bytes()
    path = PROGRAMS / "images" / f"{kind}-{hashlib.sha256(recipe).hexdigest()[:12]}.tar"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                _add_skeleton(archive)
                {"busybox": _add_busybox, "gnu": _add_gnu, "node": _add_node,
                 "git": _add_git, "claude": _add_claude}[kind](archive)
        os.chmod(file.name, 0o644)
        os.replace(file.name, path)
    return path


def _add(archive, name, content=b"", **fields):
    entry = tarfile.TarInfo(name)
    entry.size, entry.mtime = len(content), 1_700_000_000
    for field, value in fields.items():
        setattr(entry, field, value)
    archive.addfile(entry, io.BytesIO(content))


def _link(archive, name, target):
    _add(archive, name, type=tarfile.SYMTYPE, linkname=target, mode=0o777)


def _copy(archive, name, source):
    _add(archive, name, Path(source).read_bytes(), mode=0o755)


def _output(*argv):
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True).stdout


def _add_skeleton(archive):
    for name, mode in FOLDERS.items():
        _add(archive, name, type=tarfile.DIRTYPE, mode=mode)
    _add(archive, "home/user", type=tarfile.DIRTYPE, mode=0o755, uid=1000, gid=1000)
    _link(archive, "bin", "usr/bin")
    for name, text in FILES.items():
        _add(archive, name, text.encode())


def _add_busybox(archive):
    busybox = shutil.which("busybox", path=f"{PROGRAMS}/bin:{PROGRAMS}/usr/bin")
    _copy(archive, "usr/bin/busybox", busybox)
    for applet in sorted(set(_output(busybox, "--list").split()) - {"busybox"}):
        _link(archive, f"usr/bin/{applet}", "busybox")


def _add_node(archive, **more_programs):
    """Like Node's own images: GNU's tools, util-linux's script and no Python. It has vim."""
    libc = Path(re.search(r"/\S+/libc\.so\S*", _output("ldd", "/bin/sh"))[0])
    for_addons = [str(libc.with_name(name)) for name in ("librt.so.1", "libutil.so.1")]
    programs = {name: shutil.which(name) for name in ("node", "script", "vim")}
    _add_gnu(archive, {**programs, **more_programs}, for_addons)


def _add_claude(archive):
    """Node's, with npm and Claude Code."""
    _add_node(archive, claude=claude_program())
    archive.dereference = True  # Debian's npm links to the packages that it uses
    archive.add(Path(shutil.which("npm")).resolve().parents[1], "opt/npm")
    _link(archive, "usr/bin/npm", "/opt/npm/bin/npm-cli.js")


def _add_git(archive):
    _add_gnu(archive, {"git": "/usr/bin/git"})


def _add_gnu(archive, more_programs=None, more_libraries=()):
    """This machine's own programs, and the libraries that they load."""
    listed = subprocess.check_output(["dpkg-query", "-L", *GNU_PACKAGES], text=True)
    programs = {os.path.basename(path): path
                for path in re.findall(r"^(?:/usr)?/bin/[^/\n]+$", listed, re.M)
                if os.path.isfile(path)}
    programs.pop("sh", None)
    programs.update(more_programs or {})
    for name, path in sorted(programs.items()):
        _copy(archive, f"usr/bin/{name}", path)
    _link(archive, "usr/bin/sh", "dash")
    _link(archive, "usr/bin/awk", "mawk")
    loaded = _output("ldd", *programs.values())
    libraries = sorted({*re.findall(r"(/\S+) \(0x", loaded), *more_libraries})
    folders = {str(folder)[1:] for path in libraries for folder in Path(path).parents}
    for folder in sorted(folders - {"", *FOLDERS}):
        _add(archive, folder, type=tarfile.DIRTYPE, mode=0o755)
    for path in libraries:
        _copy(archive, path[1:], path)
