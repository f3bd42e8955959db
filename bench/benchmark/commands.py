"""The `differently` command with no mount, against rsync, git and Docker's own commands."""

import contextlib
import shlex
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness import tree

from . import project, trees
from .results import Figure
from .streams import EXECS, Settings, compare, make_payload, through_docker_exec, timed_transfer
from .subjects import linked_backend, new_sandbox, scratch, ssh_host, unmounted
from .workloads import require, shell, timed

EDITS = 3
RUNS = 9
GIT = "git -c user.name=bench -c user.email=bench@localhost -c gc.auto=0"


@contextlib.contextmanager
def ssh_sandbox(zstd: bool = True) -> Iterator[tuple[Any, Any, Path]]:
    """Gives the host, what runs the command, and the folder of the sandbox ssh/box."""
    with ssh_host(zstd) as host, unmounted(host) as user:
        user.cli("create", "ssh/box")
        yield host, user, next(host.far.glob("*/*/sandboxes/box/*/work"))


def user_words(user: Any) -> str:
    """Shell words that run a command as the user of that mount."""
    return shlex.join(["env", *(f"{key}={value}" for key, value in user.env.items())])


def copy_both_ways(source: Path, zstd: bool) -> tuple[float, float]:
    with ssh_sandbox(zstd) as (_, user, far):
        shell("rm -rf out && mkdir out && sync -f .", source)
        inward = timed(lambda: user.cli("cp", source / "original/tree", "ssh/box:"))[0]
        outward = timed(lambda: user.cli("cp", "ssh/box:tree", source / "out"))[0]
        wanted = tree(source / "original/tree")
        require(tree(far / "tree") == tree(source / "out/tree") == wanted, "the trees differ")
        return inward, outward


def cp(settings: Settings) -> Iterator[Figure]:
    source = project.make_source(settings.folder, "wide")
    tasks = project.TASKS["cp-in"], project.TASKS["cp-out"]
    runs: dict[str, list[tuple[float, ...]]] = {"rsync": [], "ssh": [], "ssh-gzip": []}
    for _ in range(settings.repeat):
        runs["rsync"].append(tuple(project.with_rsync(task, source).seconds for task in tasks))
        for subject in ("ssh", "ssh-gzip"):
            runs[subject].append(copy_both_ways(source, subject == "ssh"))
    for way, title in enumerate(("`differently cp` in", "`differently cp` out")):
        median = {name: statistics.median(run[way] for run in runs[name]) for name in runs}
        for subject in ("ssh", "ssh-gzip"):
            yield Figure(title, median[subject], "s", 0.9, group="The wide tree, with no mount",
                         subject=subject, reference=median["rsync"], reference_name="rsync")


def edit(folder: Path, text: str) -> list[str]:
    names = sorted(path.name for path in (folder / "python").glob("*.py"))[:EDITS]
    for name in names:
        with open(folder / "python" / name, "a") as file:
            file.write(f"# {text}\n")
    return names


def push_and_pull(work: Path, with_git: bool) -> tuple[float, float, float]:
    """The first push, a push of a commit, and a fetch of the far side's commit."""
    with ssh_sandbox() as (host, user, far), scratch() as folder:
        shell('cp -a "$SOURCE" work', folder, work)
        work = folder / "work"
        push, pull = (f"{user_words(user)} differently {verb} ssh/box" for verb in ("push", "pull"))
        if with_git:
            shell("git init -q && git config receive.denyCurrentBranch updateInstead", far)
            git = f"GIT_SSH_COMMAND='ssh -F {host.config}' git"
            push, pull = f"{git} push far:{far} HEAD", f"{git} fetch far:{far} HEAD:sandbox/box"
        shell("sync -f .", work)
        first = timed(lambda: shell(push, work))[0]
        edit(work, "ours")
        shell(f"{GIT} commit -qam ours", work)
        second = timed(lambda: shell(push, work))[0]
        [name, *_] = edit(far, "theirs")
        shell(f"{GIT} commit -qam theirs", far)
        back = timed(lambda: shell(pull, work))[0]
        require(shell(f"git show sandbox/box:python/{name}", work).endswith(b"# ours\n# theirs\n"),
                "the edits are lost")
        return first, second, back


def push(settings: Settings) -> Iterator[Figure]:
    with scratch() as folder:
        trees.make_wide(folder / "work")
        shell(f"{trees.COMMIT} && git -c gc.autoDetach=false gc -q", folder / "work")
        runs = [[push_and_pull(folder / "work", with_git) for with_git in (False, True)]
                for _ in range(settings.repeat)]
    rows = {"`differently push`, the first time": "`git push`",
            "`differently push` of three edits": "`git push`",
            "`differently pull` of three edits": "`git fetch`"}
    for step, (title, reference) in enumerate(rows.items()):
        ours, theirs = (statistics.median(run[who][step] for run in runs) for who in (0, 1))
        yield Figure(title, ours, "s", 1.25, group="The wide tree as a repository, on `ssh`",
                     reference=theirs, reference_name=reference)


def requests(settings: Settings) -> Iterator[Figure]:
    with linked_backend("gcp") as backend, unmounted(backend) as user:
        user.cli("create", "gcp/box")
        backend.emulator.reset_log()
        user.cli("exec", "--sandbox", "gcp/box", "--", "true")
        count = backend.emulator.count() - backend.emulator.count("token")
        yield Figure("`differently exec --sandbox … true`, with its clean-up and without the login",
                     count, "requests", 3)


def docker_tree(settings: Settings) -> Iterator[Figure]:
    source = project.make_source(settings.folder, "wide")
    task = project.TASKS["cp-in"]
    ours, theirs = [], []
    for _ in range(settings.repeat):
        with new_sandbox("docker") as box, project.checked(task, source, box.root):
            ours.append(timed(lambda: shell(task.command, box.files, source))[0])
        with new_sandbox("docker") as box, project.checked(task, source, box.root):
            info = box.info()
            theirs.append(timed(lambda: box.backend.engine.run(
                "cp", source / "original/tree", f"{info['id']}:{info['root']}"))[0])
    yield from compare("`cp -a` of the wide tree into Docker", ours, theirs, "s", "`docker cp`",
                       1.25)


def docker_file(settings: Settings) -> Iterator[Figure]:
    with scratch() as folder:
        payload = make_payload(folder, settings.mib)
        ours, theirs = [], []
        for _ in range(settings.repeat):
            with new_sandbox("docker") as box:
                command = f'{user_words(box.mount)} differently cp "$SOURCE" docker/box:big'
                ours.append(timed_transfer(command, folder, payload))
                shell('cmp "$SOURCE" big', box.root, payload)
            with new_sandbox("docker") as box:
                theirs.append(through_docker_exec(box, payload).inward)
    yield from compare(f"{settings.size} into Docker, with `differently cp`", ours, theirs, "s",
                       "`docker exec -i … cat`", 1.25)


def in_turn(count: int, *actions: Callable[[], object]) -> list[list[float]]:
    times = [[1000 * timed(action)[0] for action in actions] for _ in range(count)]
    return [list(column) for column in zip(*times)]


def docker_commands(settings: Settings) -> Iterator[Figure]:
    with linked_backend("docker") as backend, unmounted(backend) as user:
        user.cli("create", "docker/box")
        [container] = backend.engine.containers()
        ours, theirs = in_turn(
            EXECS, lambda: user.cli("exec", "--sandbox", "docker/box", "--", "true"),
            lambda: backend.engine.run("exec", container, "true"))
        yield from compare("`differently exec --sandbox … true` on Docker", ours, theirs, "ms",
                           "`docker exec`", 1.25)
        user.cli("rm", "docker/box")
        ours, theirs = in_turn(
            RUNS, lambda: user.cli("run", "--pool", "docker", "--", "true"),
            lambda: backend.engine.run("run", "--rm", "--network=none", backend.image, "true"))
        yield from compare("`differently run … true` on Docker", ours, theirs, "ms",
                           "`docker run --rm`", 1.5)


Part = Callable[[Settings], Iterator[Figure]]
OVER_THE_LINK: dict[str, Part] = {"direct-cp": cp, "push": push, "direct-exec": requests}
ON_DOCKER: dict[str, Part] = {"docker-tree": docker_tree, "docker-file": docker_file,
                              "docker-commands": docker_commands}
