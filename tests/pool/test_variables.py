"""The variables of create, and job output, belong to one sandbox."""

import errno
import subprocess

import pytest

from harness import fails_with, wait_for

SHOW = 'echo "$TOKEN|$OTHER"'
# What it prints is not in its own text, which is in a spool too.
SEARCH = ('grep -rlE "hush-(token|output)" "$HOME" "${TMPDIR:-/tmp}"/.differently~* '
          '"$(dirname "${TMPDIR:-/tmp}")"/var/tmp/.differently~*; '
          'env | grep "hush-[t]oken"; true')


def prepare(pool):
    """Returns a sandbox with a variable, a job's output and the snapshot "snap"."""
    source = pool.create("source", "env.TOKEN=hush-token")
    source.start("job", "printf hush-%s output")
    source.ctl("wait job")
    source.ctl("snapshot snap")
    return source


def crash_at_first_command(pool, ctl, line, creates):
    """Kills the mount when the provider has made the sandbox, and before that has run anything."""
    emulator = pool.backend.emulator
    made = emulator.faults.add("stalled", "create", nth=99)  # only counts
    rule = emulator.faults.add("stalled", "exec", when=lambda _: made.seen >= creates)
    with subprocess.Popen(["sh", "-c", f"echo {line} >{ctl}"], stderr=subprocess.DEVNULL):
        wait_for(lambda: rule.hits)
        pool.mount.kill()
    emulator.faults.clear()


@pytest.mark.backends("all")
def test_a_copy_has_none_and_a_restore_keeps_its_own(pool):
    source = prepare(pool)
    assert len(source.must(SEARCH).splitlines()) == 3
    copy = pool.create("copy", "from=snap", "env.OTHER=mine")
    assert (copy.must(SHOW), copy.must(SEARCH)) == ("|mine\n", "")
    copy.ctl("restore snap")
    assert (copy.must(SHOW), copy.must(SEARCH)) == ("|mine\n", "")
    assert source.must(SHOW) == "hush-token|\n"
    assert pool.mount.errors() == ""


@pytest.mark.backends("e2b")
def test_a_paused_sandbox_keeps_its_own_in_a_restore(pool):
    prepare(pool)
    other = pool.create("other", "env.OTHER=mine")
    other.ctl("pause")
    other.ctl("restore snap")
    assert other.must(SHOW) == "|mine\n"


@pytest.mark.backends("gcp")
def test_a_sandbox_that_cannot_tell_its_variables_is_restored(pool):
    source = prepare(pool)
    other = pool.create("other", "env.OTHER=mine")
    for sandbox in (source, other):
        (sandbox.guest.home / ".differently~env").write_text("damaged\n")
        sandbox.ctl("restore snap")
    assert (source.must(SHOW), source.errors()) == ("hush-token|\n", "")
    assert other.must(SHOW) == "|\n" and "no variables" in other.errors()


@pytest.mark.backends("e2b", "daytona")
@pytest.mark.pool({"env.OTHER": "pool"})
def test_those_that_an_earlier_release_gave_to_the_provider_are_unset(pool):
    source = pool.create("source", "env.TOKEN=hush-token", "env.OTHER=pool")
    source.guest.env["TOKEN"] = "hush-token"
    for name in ("copy", "second"):
        source.ctl(f"snapshot of-{name}")
        source = pool.create(name, f"from=of-{name}")
        assert source.must(SHOW) == "|pool\n"


@pytest.mark.backends("gcp")
@pytest.mark.parametrize("first", ["exec", "fork"])
def test_a_crash_in_a_create_leaks_nothing(pool, first):
    prepare(pool)
    crash_at_first_command(pool, pool.path / ".ctl", "create copy from=snap", 1)
    if first == "fork":
        pool.mount.cli("ctl", "gcp/copy", "fork", "twin")
    target = "gcp/twin" if first == "fork" else "gcp/copy"
    done = pool.mount.cli("exec", "--sandbox", target, "sh", "-c", f"{SHOW}; {SEARCH}")
    assert done.stdout == "|\n"


@pytest.mark.backends("gcp")
def test_a_crash_in_a_restore_keeps_its_own(pool):
    prepare(pool)
    other = pool.create("other", "env.OTHER=mine")
    before = other.info()["id"]
    crash_at_first_command(pool, other.path / "ctl", "restore snap", 2)
    pool.mount.start()
    assert (other.must(SHOW), other.must(SEARCH)) == ("|mine\n", "")
    assert other.info()["id"] != before
    assert not [path for path in pool.mount.state_dir.glob("notes/**/*.json")
                if "inherited" in path.read_text()]


@pytest.mark.backends("gcp")
def test_a_create_of_a_taken_name_leaves_that_sandbox_alone(pool, make_mount):
    source = prepare(pool)
    elsewhere = make_mount(pool.backend, start=False)
    assert elsewhere.cli("create", "gcp/source", "--from", "snap", check=False).returncode == 1
    done = elsewhere.cli("exec", "--sandbox", "gcp/source", "sh", "-c", SHOW)
    assert done.stdout == "hush-token|\n"
    with fails_with(errno.EEXIST):
        pool.create("source", "from=snap")
    assert source.must(SHOW) == "hush-token|\n"
