"""The two processes behind a Box.

The keeper stays outside, and takes the box down when it is told to or when the owner is gone. The
other is process 1 inside, whose end is the end of every server, container and mount there.
"""

import contextlib
import ctypes
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_SHARED = 1, 32, 1 << 12, 1 << 14, 1 << 20
MNT_DETACH = 2
# These belong to the whole machine, and the kubelet sets them. It gets plain files instead.
KUBELET_SYSCTLS = ["vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic",
                   "kernel/panic_on_oops", "kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes"]

libc = ctypes.CDLL(None, use_errno=True)


def hierarchies():
    """{controllers: this process's cgroup} for each hierarchy of cgroup v1."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {controllers: path for _, controllers, path in lines
            if controllers and folder_of(controllers).is_dir()}


def folder_of(controllers):
    return CGROUPS / controllers.removeprefix("name=")


def make_cgroups(name, made):
    """They are children of the caller's, so that the caller's limits still hold."""
    if "freezer" not in hierarchies():
        sys.exit("the real servers are set up for cgroup v1, which this machine does not have. "
                 "Use a virtual machine booted with systemd.unified_cgroup_hierarchy=0")
    for controllers, path in hierarchies().items():
        group = folder_of(controllers) / path.lstrip("/") / name
        group.mkdir()
        made.append(group)
        if "cpuset" in controllers.split(","):
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (group / setting).write_text((group.parent / setting).read_text())


def take_down(cgroups):
    """Kills what is in these cgroups, paused containers too, and removes them."""
    deadline = time.monotonic() + 60
    while any(group.exists() for group in cgroups) and time.monotonic() < deadline:
        for group in cgroups:
            for folder, _, files in os.walk(group, topdown=False):
                with contextlib.suppress(OSError):
                    if "freezer.state" in files:
                        Path(folder, "freezer.state").write_text("THAWED")
                    for pid in Path(folder, "cgroup.procs").read_text().split():
                        os.kill(int(pid), signal.SIGKILL)
                    os.rmdir(folder)
        time.sleep(0.02)


def keep(name, owner, programs):
    owner_ended = os.pidfd_open(int(owner))
    if os.fork():
        return
    os.setsid()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # Not in $TMPDIR: the path of a socket has little room.
    directory = Path(tempfile.mkdtemp(prefix="dfs-box-", dir="/tmp"))
    directory.chmod(0o755)
    cgroups = []

    def join():
        for group in cgroups:
            (group / "cgroup.procs").write_text("0")

    try:
        make_cgroups(directory.name, cgroups)
        unshare = subprocess.Popen(
            ["unshare", "--mount", "--net", "--pid", "--uts", "--ipc", "--cgroup", "--fork",
             "--mount-proc", "--kill-child", sys.executable, "-IS", __file__, "init", name,
             directory, programs],
            preexec_fn=join, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if (said := unshare.stdout.readline()) != "ready\n":
            sys.exit(said + unshare.stdout.read())
        pid = int(Path(f"/proc/{unshare.pid}/task/{unshare.pid}/children").read_text())
        print(json.dumps({"name": name, "pid": pid, "keeper": os.getpid(),
                          "directory": str(directory), "cgroups": list(map(str, cgroups))}),
              flush=True)
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        select.select([owner_ended], [], [])
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        take_down(cgroups)
        subprocess.run(["rm", "-rf", "--one-file-system", directory])


def mount(source, target, kind="", flags=0, options=""):
    if libc.mount(*map(os.fsencode, (source, target, kind)), ctypes.c_ulong(flags),
                  options.encode()):
        sys.exit(f"cannot mount {target}: {os.strerror(ctypes.get_errno())}")


def drop_fuse_mounts():
    """A new namespace has a copy of each, which would keep its daemon alive."""
    for line in reversed(Path("/proc/self/mounts").read_bytes().splitlines()):
        _, path, kind, *_ = line.split()
        if kind.partition(b".")[0] in (b"fuse", b"fuseblk"):
            libc.umount2(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), path),
                         MNT_DETACH)


def mount_own_cgroups():
    wanted = hierarchies()
    libc.umount2(bytes(CGROUPS), MNT_DETACH)
    mount("sysfs", "/sys", "sysfs")
    mount("tmpfs", CGROUPS, "tmpfs")
    for controllers in wanted:
        folder = folder_of(controllers)
        folder.mkdir()
        mount("cgroup", folder, "cgroup",
              options=f"none,{controllers}" if "=" in controllers else controllers)
        for alias in set(folder.name.split(",")) - {folder.name}:
            (CGROUPS / alias).symlink_to(folder.name)


def cover_fixed_paths(directory, programs):
    """The servers write to these whatever their options say."""
    unpacked = os.open(programs, os.O_PATH)
    for path in ("/run", "/var/lib", "/var/log", "/opt"):
        mount("tmpfs", path, "tmpfs", options="mode=755")
    if not os.path.exists(programs):
        os.makedirs(programs)
        mount(f"/proc/self/fd/{unpacked}", programs, flags=MS_BIND)
    upper, work = f"{directory}/.etc", f"{directory}/.etc-work"
    os.mkdir(upper)
    os.mkdir(work)
    mount("overlay", "/etc", "overlay", options=f"lowerdir=/etc,upperdir={upper},workdir={work}")


def shield_sysctls():
    for folder in ("/proc/sys/vm", "/proc/sys/kernel", "/proc/sys/fs"):
        mount(folder, folder, flags=MS_BIND | MS_REC)
        mount(folder, folder, flags=MS_BIND | MS_REMOUNT | MS_RDONLY)
    for name in KUBELET_SYSCTLS:
        real, copy = Path("/proc/sys", name), Path("/run", f"sysctl.{os.path.basename(name)}")
        copy.write_text(real.read_text())
        mount(copy, real, flags=MS_BIND)


def init(name, directory, programs):
    os.umask(0o022)
    drop_fuse_mounts()
    socket.sethostname(name)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    mount_own_cgroups()
    cover_fixed_paths(directory, programs)
    shield_sysctls()
    # Shared within the box only: unshare has cut the link to the machine.
    mount("none", "/", flags=MS_SHARED | MS_REC)
    print("ready", flush=True)
    os.execvp("tini-static", ["tini-static", "--", "sleep", "infinity"])


if __name__ == "__main__":
    {"keep": keep, "init": init}[sys.argv[1]](*sys.argv[2:])
