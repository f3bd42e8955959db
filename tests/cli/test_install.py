"""What gets installed, tried in a private mount namespace where the checkout is out of reach."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess

import pytest
from emulators.variant import SYSTEM_PATH, Variant
from harness.mount import BUILD_DIR, SOURCE_DIR
from harness.project import FIVE_FORKS
from harness.tools import sh, wait_for
from mcp_clients import OfficialClient, outcome

pytestmark = [pytest.mark.unsanitized, pytest.mark.deadline(1500)]

BUILD_SECONDS = 1200
PATH = f"{SYSTEM_PATH}:/usr/sbin:/sbin"
INSTALLED = {
    "bin/differently", "bin/differentlyfs", "share/doc/differentlyfs/README.md",
    "share/man/man1/differently.1", "share/man/man1/differentlyfs.1",
    "bin/git-remote-differently", "share/man/man1/git-remote-differently.1",
    "share/man/man5/differently-pools.conf.5",
    "share/bash-completion/completions/differently",
    "share/bash-completion/completions/differentlyfs",
    *(f"share/differentlyfs/agents/{name}" for name in (
        "adk-environment.mjs", "adk_environment.py", "deepagents-sandbox.mjs", "differently.mjs")),
    "lib/systemd/user/differentlyfs.service", "lib/systemd/system/mnt-sbx.mount",
    "lib/systemd/system/differentlyfs-drain@.service",
}
# Copies of other mounts would keep their daemons alive, so this namespace lets go of them.
PREPARE = """
set -e
findmnt -ln -t fuse.differentlyfs -o TARGET | xargs -r -d '\n' -n1 umount -lcn 2>/dev/null || true
mount -n -t overlay -o "ro,lowerdir=$1/usr:/usr" overlay /usr
mount -n -t tmpfs tmpfs /run
shift
for hidden; do [ ! -d "$hidden" ] || mount -n -t tmpfs tmpfs "$hidden"; done
echo ready
read -r _
"""
MAIN_JOB = """
set -e
mkdir "$1/pools/local/job" && cd "$1/pools/local/job"
cp -r /usr/share/common-licenses/. files/
echo 'exec diff -r . /usr/share/common-licenses && echo same > result' > ctl
cat exit_code files/result
cd .. && rmdir job && cd / && differently unmount "$1"
"""


class Machine:
    """This machine, with `tree` laid over /usr. Its processes and mounts end with it."""

    def __init__(self, tree, user, hidden):
        self.env = {**user.env, "PATH": PATH}
        as_root = os.geteuid() == 0
        self._init = subprocess.Popen(
            ["unshare", *["--map-root-user"] * (not as_root), "--mount", "--pid", "--fork",
             "--kill-child", "--mount-proc", "bash", "-c", PREPARE, "bash", tree, *hidden],
            cwd="/", env=self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._init.stdout.readline() == b"ready\n", "this needs namespaces and overlayfs"
        spaces = f"/proc/{self._init.pid}/ns"
        self.enter = ["nsenter", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children",
                      *[f"--user={spaces}/user", "--preserve-credentials"] * (not as_root)]

    def command(self, script, *args):
        return [*self.enter, "bash", "-c", script, "bash", *map(str, args)]

    def sh(self, script, *args):
        return sh(shlex.join(self.command(script, *args)), env=self.env).stdout

    def close(self):
        self._init.communicate(timeout=60)


def build(script, directory):
    env = {"PATH": PATH, "MAKEFLAGS": f"-j{os.cpu_count()}", "DEB_BUILD_OPTIONS": "noopt nocheck"}
    return sh(f"set -e; {script}", directory, env, timeout=BUILD_SECONDS)


def clone(directory):
    """What a fresh clone would hold, with the changes that are not committed yet."""
    if not (SOURCE_DIR / ".git").exists():
        litter = shutil.ignore_patterns("build", "build-[!a]*", "build-asan", "node_modules")
        return shutil.copytree(SOURCE_DIR, directory, ignore=litter, dirs_exist_ok=True)
    sh("git -c safe.directory='*' ls-files -zco --exclude-standard"
       f" | tar -c --null --ignore-failed-read -T - | tar -x -C {directory}", SOURCE_DIR)
    return directory


@pytest.fixture
def user(make_mount):
    return make_mount(config=False, start=False)


@pytest.fixture
def boot(user):
    with contextlib.ExitStack() as stack:
        yield lambda tree, *hidden: stack.enter_context(
            contextlib.closing(Machine(tree, user, [BUILD_DIR, SOURCE_DIR, *hidden])))


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    tree = tmp_path_factory.mktemp("installed")
    build(f"make -s install DESTDIR={tree} prefix=/usr", BUILD_DIR)
    return tree


@pytest.fixture
def machine(boot, installed):
    return boot(installed)


def files_in(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


def test_make_install(installed):
    assert files_in(installed) == {f"usr/{name}" for name in INSTALLED}


def test_an_in_tree_build_leaves_git_status_clean(tmp_path):
    """What the tests' own build made, it would have made among the sources."""
    made = [path.relative_to(BUILD_DIR) for path in BUILD_DIR.rglob("*") if path.is_file()]
    names = "".join(f"{path}\n" for path in made if path.name not in ("arguments", "pytest.xml"))
    shutil.copy(SOURCE_DIR / ".gitignore", tmp_path)
    shown = sh("git init -q && git check-ignore -nv --stdin", tmp_path, stdin=names).stdout
    assert len(made) > 500 and re.findall(r"(?m)^::\t(.*)", shown) == []


def test_man_pages_render_and_have_every_mount_option(machine):
    def page(name):
        text = machine.sh(f"MANWIDTH=80 man --warnings=all {name} 2>&1")
        assert "warning" not in text and not re.search(r"@\w+@", text)
        return text

    assert "admin pool add" in page("differently")
    manual = page("differentlyfs")
    options = re.findall(r"(?m)^  ([a-z_]+)(?:=|  )", machine.sh("differentlyfs --help"))
    assert options and not [word for word in options if word not in manual]
    assert "maxConcurrency" in page("differently-pools.conf")


def test_completion(machine, user):
    user.config_file.write_text("[pool work]\nadapter=local\n# [pool old]\n")
    script = """
        . /usr/share/bash-completion/bash_completion
        COMP_LINE=$1 COMP_POINT=${#1}
        read -ra COMP_WORDS <<<"$1"
        [[ $1 != *' ' ]] || COMP_WORDS+=('')
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        __load_completion "$COMP_WORDS"
        "_$COMP_WORDS" "$COMP_WORDS"
        echo "${COMPREPLY[*]}"
    """
    for line, words in {
        "differently check w": "work", "differently mcp --sa": "--sandbox",
        "differentlyfs -o sync,noc": "sync,nocheck", "differentlyfs --v": "--version",
    }.items():
        assert machine.sh(script, line).strip() == words


@pytest.mark.slow
@pytest.mark.no_quota
@pytest.mark.parametrize("name, variant, history", [
    ("gcp", Variant(missing=("git",)), "Uncommitted work in gcp/f1,first"),
    pytest.param("docker", Variant(with_git=True), "Uncommitted work in docker/f1,work 1,first",
                 marks=pytest.mark.servers),
], ids=["gcp-without-git", "docker-with-git"])
def test_five_forks_come_back_as_branches_that_merge(make_backend, make_mount, installed, workdir,
                                                     name, variant, history):
    user = make_mount(make_backend(name, variant), start=False)
    with contextlib.closing(Machine(installed, user, [BUILD_DIR, SOURCE_DIR / "src"])) as machine:
        output = machine.sh(f'mkdir "$2/app"; cd "$2/app"; {FIVE_FORKS}', name, workdir)
    assert output.splitlines()[-1] == history


def test_units_are_valid(machine):
    assert machine.sh("""cd /usr/lib/systemd
        systemd-analyze verify system/mnt-sbx.mount differentlyfs-drain@mnt-sbx.service 2>&1 &&
        systemd-analyze --user verify user/differentlyfs.service 2>&1""") == ""


def test_mount_and_fstab(machine, user, workdir):
    user.config_file.write_text("")
    options = f"config={user.config_file},state_dir={workdir}/state"
    machine.sh('mount -t fuse.differentlyfs -o "$1" sandboxes "$2"', options, user.path)
    assert machine.sh(MAIN_JOB, user.path) == "0\nsame\n"

    (workdir / "fstab").write_text(f"sandboxes {user.path} fuse.differentlyfs "
                                   f"defaults,{options},_netdev,nofail,x-systemd.automount 0 0\n")
    machine.sh('mount --fstab "$1" --all', workdir / "fstab")
    source, flags = machine.sh('findmnt -no SOURCE,OPTIONS "$1"', user.path).split()
    assert source == "sandboxes" and {"nosuid", "nodev"} <= set(flags.split(","))
    machine.sh('mkdir "$1/pools/local/job" && umount "$1"', user.path)


@pytest.mark.slow
@pytest.mark.packaging
@pytest.mark.deadline(600)
def test_a_fresh_clone_installs_and_passes_distcheck(boot, user, tmp_path, workdir):
    # It builds as deep down as distcheck does, so that the two can share a ccache of their own.
    # It builds all the unit tests and runs one, since other steps run them all.
    build(f"""export CCACHE_DIR=$PWD/cache CC='ccache gcc' CFLAGS=-O0
              autoreconf -i; mkdir -p build/sub; cd build/sub; ../../configure -q
              make -s; make -s install DESTDIR={workdir}
              make -s distcheck TESTS=tests/unit/test-config""", clone(tmp_path))
    assert files_in(workdir / "usr/local") == INSTALLED
    machine = boot(workdir, tmp_path)
    assert machine.sh(f'differentlyfs "$1"\n{MAIN_JOB}', user.path) == "0\nsame\n"


@pytest.mark.backends("gcp")
@pytest.mark.emulator(empty=True)
@pytest.mark.slow
@pytest.mark.packaging
@pytest.mark.deadline(600)
def test_from_the_package_to_an_agent_at_work(boot, user, emulator, tmp_path, workdir):
    build(f"scripts/package; dpkg-deb -x build-package/differentlyfs_*.deb {workdir}",
          clone(tmp_path))
    packed = {name.removeprefix("usr/").removesuffix(".gz") for name in files_in(workdir)}
    assert packed >= INSTALLED
    machine = boot(workdir, tmp_path)
    assert machine.sh('ls -A "$1"', SOURCE_DIR) == ""
    assert machine.sh(f'differentlyfs "$1"\n{MAIN_JOB}', user.path) == "0\nsame\n"

    keys = emulator.pool_config()
    assert machine.sh("""set -e
        differently admin secret put key --from-file "$1" >&2
        differently admin gcp setup --project "$2" --location "$3" --api-url "$4" --secret key |
            sh >&2
        differentlyfs "$5"
        mkdir "$5/pools/gcp/team" && cd "$5/pools/gcp/team"
        echo 'must echo waiting > log' > ctl && cat status
    """, emulator.key_file, keys["project"], keys["region"], emulator.url, user.path) == "running\n"

    files = user.path / "pools/gcp/team/files"
    server = [*machine.enter, "differently", "mcp", "--pool", "gcp"]
    follow = machine.command('timeout 60 tail -f "$1" | sed -u /end/q', files / "log")
    with (subprocess.Popen(follow, env=machine.env, stdout=subprocess.PIPE, text=True) as tail,
          OfficialClient("sdk1", [*server, "--sandbox", "team"], machine.env) as agent):
        assert tail.stdout.readline() == "waiting\n"
        agent.call("WriteFile", path="job.sh",
                   content="echo draft\nuntil [ -e go ]; do sleep 0.1; done\necho end\n")
        agent.call("EditFile", path="job.sh", old_string="draft", new_string="working")
        agent.start("Execute", command="sh job.sh >> log")
        assert tail.stdout.readline() == "working\n"
        machine.sh('touch "$1"', files / "go")
        assert tail.stdout.read() == "end\n" and outcome(agent.receive())["exit_code"] == 0

    with OfficialClient("sdk1", server, machine.env) as agent:
        assert agent.call("Execute", command="true")["exit_code"] == 0
        assert len(json.loads(machine.sh("differently ls --json"))) == 2
    assert [row["name"] for row in json.loads(machine.sh("differently ls --json"))] == ["team"]
    machine.sh('differently unmount "$1" && differently rm gcp/team', user.path)
    review_ten_agents(machine, user, emulator)


FLEET = """\
pools:
  - name: gcp-sandboxes
    adapter: gcp-sandboxes
    trust: external
    region: {region}
    maxConcurrency: 50
    idlePause: 3s
    config:
      project: {project}
      reasoningEngine: "{reasoningEngine}"
      template: "{template}"
      apiURL: {apiURL}
    credentials: {{secret: key}}
"""


def review_ten_agents(machine, user, emulator):
    keys = dict(line.split("=", 1) for line in user.config_file.read_text().splitlines()
                if "=" in line)
    user.config_file.unlink()
    user.config_file.with_name("pools.yaml").write_text(
        FLEET.format(region=keys["location"], **keys))
    machine.sh("""set -e
        differently create gcp-sandboxes/base
        differently ctl gcp-sandboxes/base must 'seq 10 >numbers'
        differently ctl gcp-sandboxes/base snapshot prepared""")
    with contextlib.ExitStack() as stack:
        for n in range(1, 11):
            agent = stack.enter_context(OfficialClient(
                "sdk1", [*machine.enter, "differently", "mcp", "--pool", "gcp-sandboxes",
                         "--sandbox", f"a{n}", "--from", "prepared"], machine.env))
            assert agent.call("Execute", command=f"sed -i {n}s/^/x/ numbers")["status"] == "ok"
        for n in range(1, 11):
            assert machine.sh("""cd "$1" && mkdir "$2" && cd "$2" && seq 10 >numbers
                differently diff gcp-sandboxes/@prepared gcp-sandboxes/a$2 | git apply
                grep x numbers""", user.home, n) == f"x{n}\n"
        machine.sh("""differently ctl gcp-sandboxes/a3 restore prepared &&
                      differently diff gcp-sandboxes/@prepared gcp-sandboxes/a3""")
        wait_for(lambda: [one.state for one in emulator.sandboxes()] == ["STATE_PAUSED"] * 11)
    machine.sh("differently rm gcp-sandboxes/{base,a{1..10},@prepared}")
    assert emulator.sandboxes() == emulator.collection("sandboxEnvironmentSnapshots") == []
