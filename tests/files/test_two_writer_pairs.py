"""Every pair of a change in the sandbox and one through a mount that has not seen it.

The result must be what a plain directory gives in either order, or else a visible refusal that
leaves their change alone. Each pair has a folder. DFS_PAIRS picks those whose title contains it.
"""

import contextlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.pairs import BY_DESCRIPTOR, BY_NAME
from harness.recovery import refused_changes
from harness.setups import one_setup_of_each_server, run_on, sample
from harness.writers import Writer, allowed_states, give_to_guest, populate, state_of

# Each half has both write modes and both kinds of tools.
HALF = [("gcp", "writeback", "gnu"), ("gcp", "sync", "busybox")]
OTHER_HALF = [("gcp", "writeback", "busybox"), ("gcp", "sync", "gnu")]
CROWD = 32  # pairs between two barriers

pytestmark = [pytest.mark.options("cache_timeout=3600"), pytest.mark.no_quota,
              pytest.mark.deadline(900)]


class Trial:
    """One pair, in a folder of its own."""

    def __init__(self, sandbox, number, pair):
        self.pair, self.name, self.sandbox = pair, f"pair{number}", sandbox
        self.real, self.shown = sandbox.root / self.name, sandbox.files / self.name
        self.unrelated = []
        self.error = self.theirs_worked = self.was_stale = self.barrier_failed = None
        populate(self.real, pair.entries)
        give_to_guest(self.sandbox, self.real)

    def play(self):
        state_of(self.shown)
        ours = Writer(self.shown, "ours", strict=True)
        self.error = ours.attempt(self.pair.ours[:self.pair.early])
        seen = self.glance()
        with contextlib.closing(Writer(self.real, "theirs")) as theirs:
            self.theirs_worked = not theirs.attempt(self.pair.theirs)
        give_to_guest(self.sandbox, self.real)
        self.was_stale = self.glance() == seen
        self.error = self.error or ours.attempt(self.pair.ours[self.pair.early:])
        closing_error = ours.attempt([("close",)])
        self.error = self.error or closing_error

    def glance(self):
        with contextlib.suppress(OSError):
            return {entry.name: entry.stat(follow_symlinks=False)[:7]
                    for entry in os.scandir(self.shown)}

    def play_among_new_files(self):
        self.add_unrelated_file("before")
        self.play()
        self.add_unrelated_file("after")

    def add_unrelated_file(self, suffix):
        self.unrelated.append(f"unrelated/{self.name}.{suffix}")
        (self.shown.parent / self.unrelated[-1]).write_text(self.name)

    def fsync_fails(self):
        with contextlib.closing(Writer(self.shown, "ours")) as writer:
            writer.open(".", os.O_DIRECTORY)
            try:
                os.fsync(writer.fd)
            except OSError:
                return True
        return False

    def faults(self, is_kept):
        allowed = allowed_states(self.pair, self.theirs_worked)

        def show(state):
            changed = sorted(state - allowed.start)
            names = {line.split()[0] for line in state}
            gone = sorted({line.split()[0] for line in allowed.start} - names)
            return "; ".join(changed + [f"no {name}" for name in gone]) or "as at first"

        got = state_of(self.real)
        refusal = self.error.strerror if self.error else self.barrier_failed and "at the barrier"
        if got not in (allowed.refused if refusal else allowed.landed):
            yield f"got      {f'refused ({refusal}), ' if refusal else ''}{show(got)}"
            yield from (f"allowed  {show(state)}" for state in allowed.landed)
            yield from (f"allowed  refused, {show(state)}" for state in allowed.refused)
        if refusal and not self.pair.may_conflict:
            yield f"refused ({refusal}), but these cannot conflict"
        if self.barrier_failed and not self.error and not is_kept:
            yield "the barrier failed, but refused/ has nothing"
        try:
            if (shown := state_of(self.shown)) != got:
                yield f"the mount shows {show(shown)}, but the sandbox has {show(got)}"
        except OSError as error:
            yield f"the mount cannot be read: {error}"
        for name in self.unrelated:
            path = self.real.parent / name
            if not path.exists() or path.read_text() != self.name:
                yield f"{name} did not land"


def prepare(sandbox, pairs):
    trials = [Trial(sandbox, number, pair) for number, pair in enumerate(pairs)
              if os.environ.get("DFS_PAIRS", "") in pair.title]
    time.sleep(1.1)  # the mount does not trust what it saw of a file that had only just changed
    sandbox.must("mkdir unrelated")
    state_of(sandbox.files)
    return trials


def barrier(sandbox, trials):
    if sandbox.ask("sync")["ok"]:
        return
    for trial in trials:
        trial.barrier_failed = trial.fsync_fails()
    if not any(trial.barrier_failed for trial in trials):
        for trial in trials:
            trial.barrier_failed = True
    sandbox.ctl("discard")


def play_in_crowds(sandbox, trials, mode):
    # With -o sync, only the changes of several threads can share a batch.
    with ThreadPoolExecutor(CROWD if mode == "sync" else 1) as threads:
        for first in range(0, len(trials), CROWD):
            list(threads.map(Trial.play_among_new_files, trials[first:first + CROWD]))
            barrier(sandbox, trials[first:first + CROWD])


def judge(sandbox, trials):
    sandbox.must("true")
    kept = {change["path"].split("/")[1] for change in refused_changes(sandbox.mount)}
    wrong = ["\n    ".join([f"{trial.pair.title} ({trial.name})", *faults]) for trial in trials
             if (faults := list(trial.faults(trial.name in kept)))]
    if wrong:
        pytest.fail("\n".join([f"{len(wrong)} of {len(trials)} pairs end wrong", *wrong]), False)
    assert sum(trial.was_stale for trial in trials) > 0.8 * len(trials), "the mount was not stale"


@run_on(sample(HALF, OTHER_HALF + one_setup_of_each_server(0)))
@pytest.mark.slow
def test_alone_in_its_batch(sandbox):
    trials = prepare(sandbox, BY_NAME)
    for trial in trials:
        trial.play()
        barrier(sandbox, [trial])
    judge(sandbox, trials)


@run_on(sample(OTHER_HALF, HALF) + one_setup_of_each_server(0))
@pytest.mark.slow
def test_among_unrelated_files(sandbox, mode):
    trials = prepare(sandbox, BY_NAME)
    play_in_crowds(sandbox, trials, mode)
    judge(sandbox, trials)


@run_on(HALF + OTHER_HALF + one_setup_of_each_server(1))
def test_through_a_descriptor_opened_earlier(sandbox, mode):
    trials = prepare(sandbox, BY_DESCRIPTOR)
    play_in_crowds(sandbox, trials, mode)
    judge(sandbox, trials)
