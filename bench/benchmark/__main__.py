"""Measures differentlyfs against rsync, sshfs and rclone over one simulated link, against bindfs,
and on real sandboxes.

With no names it measures everything. Otherwise it measures those named, and keeps the other saved
results. The exit code is 1 if something that it measured failed or missed its target.
"""

import argparse
import datetime
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import servers
from harness import SOURCE_DIR, MountFailed

from . import cached, project, report
from .commands import ON_DOCKER, OVER_THE_LINK
from .extras import EXTRAS
from .floor import floor
from .interactive import echo, forward
from .proxy import proxy
from .results import OURS, PEERS, TITLES, Figure, Results, Run
from .streams import STREAMS, Settings
from .subjects import measure, ours, peer, scratch
from .workloads import WORKLOADS, Source, Workload, WrongResult

FAILURES = (WrongResult, OSError, subprocess.SubprocessError, MountFailed, AssertionError,
            servers.ServerError)
INTERACTIVE = {"echo": echo, "forward": forward, "proxy": proxy}
ON_SERVERS = {**ON_DOCKER, **STREAMS}
FAMILIES = {"project": [*project.TASKS], "commands": [*OVER_THE_LINK], "cached": ["cached"],
            "streams": [*ON_SERVERS],
            "interactive": [*INTERACTIVE], "extras": [*EXTRAS]}
PARTS = [name for names in FAMILIES.values() for name in names]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run", description=__doc__, formatter_class=argparse.RawTextHelpFormatter,
        epilog="example: bench/run --output /tmp/tuning gcp floor grep cp")
    parser.add_argument("names", nargs="*", metavar="NAME",
                        help=f"against rsync: {' '.join(project.TASKS)}, or project for them all\n"
                             f"with no mount: {' '.join(OVER_THE_LINK)}, or commands\n"
                             "against bindfs: cached\n"
                             f"against sshfs and rclone: {' '.join(WORKLOADS)}, or headers\n"
                             f"  only on: {' '.join(TITLES)}\n"
                             f"terminals and ports: {' '.join(INTERACTIVE)}, or interactive\n"
                             f"extras: {' '.join(EXTRAS)}, or extras for them all\n"
                             f"streams: {' '.join(ON_SERVERS)}, or streams for them all")
    parser.add_argument("--output", type=Path, default=SOURCE_DIR / "doc", metavar="DIR",
                        help="of performance.json, .md and .svg (default: doc)")
    parser.add_argument("--repeat", type=int, default=3, metavar="N",
                        help="runs of each quick measurement; the median counts (default: 3)")
    parser.add_argument("--cap", type=float, default=150, metavar="SECONDS",
                        help="when to stop a run (default: 150)")
    parser.add_argument("--size", type=int, default=1024, metavar="MIB",
                        help="of the file that the streams carry (default: 1024)")
    args = parser.parse_args()
    if unknown := set(args.names) - {*TITLES, *WORKLOADS, *PARTS, *FAMILIES, "headers"}:
        parser.error(f"unknown: {' '.join(sorted(unknown))}; see --help")
    if args.repeat < 1 or args.cap <= 0 or args.size < 1:
        parser.error("--repeat, --cap and --size must be positive")
    if os.geteuid() != 0 and {*ON_DOCKER, "docker", "kubernetes", "streams"} & set(args.names):
        parser.error("docker and kubernetes start real servers, which needs root; local does not")
    return args


def version(title: str, *command: str | Path) -> str:
    """`title` is what the program prints before its version."""
    try:
        text = subprocess.run(command, capture_output=True, text=True).stdout
    except FileNotFoundError:
        return f"no {title}"
    found = re.search(rf"{title} +(?:v|version )?(\d+(?:\.\d+)*)", text, re.IGNORECASE)
    return f"{title} {found[1] if found else '(unknown)'}"


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    programs = [version("rsync", "rsync", "--version"), version("sshfs", "sshfs", "-V"),
                version("rclone", "rclone", "version"), version("bindfs", "bindfs", "--version"),
                version("Docker", servers.PROGRAMS / "usr/bin/docker", "--version"),
                version("Kubernetes", servers.PROGRAMS / "kubernetes/bin/kubelet", "--version")]
    return (f"Measured on {datetime.date.today()} with {os.cpu_count()} cores of "
            f"{model[1] if model else os.uname().machine}, "
            f"Linux {os.uname().release.partition('-')[0]}, {', '.join(programs)}.")


def one_line(error: Exception) -> str:
    return " ".join(str(error).replace("|", "/").split())[:300] or type(error).__name__


def median_run(subject: str, workload: Workload, source: Source, repeat: int, cap: float) -> Run:
    start = peer if subject in PEERS else ours if subject in OURS else floor
    runs = []
    try:
        for _ in range(repeat):
            with start(subject) as cold:
                runs.append(measure(cold, workload, source, cap))
            if runs[-1].capped:
                break
        run = runs[-1] if runs[-1].capped else sorted(runs, key=lambda r: r.seconds)[repeat // 2]
    except FAILURES as error:
        run = Run(error=one_line(error))
    print(f"{subject} {workload.name}: {run.error or report.duration(run)}"
          + f", {run.requests} requests" * (run.requests is not None), file=sys.stderr)
    return run


def collect(name: str, measuring: Iterator[Figure]) -> list[Figure]:
    figures: list[Figure] = []
    try:
        for figure in measuring:
            figures.append(figure)
    except FAILURES as error:
        figures.append(Figure(name, error=one_line(error)))
    for figure in figures:
        print(report.verdict(figure), flush=True)
    return figures


def select_pairs(names: list[str]) -> list[tuple[str, Workload]]:
    subjects = [name for name in TITLES if name in names]
    workloads = [name for name in WORKLOADS if name in names]
    if names and not subjects and not workloads and "headers" not in names:
        return []
    return [(subject, WORKLOADS[name]) for subject in subjects or TITLES
            for name in workloads or WORKLOADS]


def select_parts(names: list[str], family: str) -> list[str]:
    if family == "streams" and not names and os.geteuid() != 0:
        print("Leaving out docker and kubernetes, which need root", file=sys.stderr)
        return ["local"]
    return [name for name in FAMILIES[family] if not names or name in names or family in names]


def measure_headers(args: argparse.Namespace, results: Results, source: Source) -> bool:
    """Returns whether all went well."""
    pairs = select_pairs(args.names)
    # These spend minutes waiting for round trips, so they can share the machine.
    slow = [pair for pair in pairs if pair[0] in PEERS and pair[1].speedup]
    with ThreadPoolExecutor(len(slow) + 1) as threads:
        runs = dict(zip(slow, threads.map(
            lambda pair: median_run(pair[0], pair[1], source, 1, args.cap), slow)))
    for subject, workload in pairs:
        run = runs.get((subject, workload)) or median_run(subject, workload, source, args.repeat,
                                                          args.cap)
        results.runs.setdefault(subject, {})[workload.name] = run
    for subject, workload in pairs:
        if subject in OURS:
            print(report.run_verdict(results, subject, workload.name), flush=True)
    return all(results.judge(subject, workload).met is not False if subject in OURS
               else not results.runs[subject][workload.name].error for subject, workload in pairs)


def measure_parts(args: argparse.Namespace, source: Source) -> dict[str, list[Figure]]:
    settings = Settings(args.size, args.repeat, source.path)
    found = {}
    for name in select_parts(args.names, "project"):
        found[name] = collect(name, project.measure(project.TASKS[name], source.path, args.repeat))
    for name in select_parts(args.names, "commands"):
        found[name] = collect(name, OVER_THE_LINK[name](settings))
    for name in select_parts(args.names, "cached"):
        found[name] = collect(name, cached.measure())
    for name in select_parts(args.names, "interactive"):
        found[name] = collect(name, INTERACTIVE[name]())
    for name in select_parts(args.names, "extras"):
        found[name] = collect(name, EXTRAS[name](source))
    servers.begin_run()
    try:
        for name in select_parts(args.names, "streams"):
            found[name] = collect(name, ON_SERVERS[name](settings))
    finally:
        servers.end_run()
    return found


def main() -> int:
    args = parse_arguments()
    os.umask(0o022)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it unmounts
    args.output.mkdir(parents=True, exist_ok=True)
    saved = args.output / "performance.json"
    results = Results.load(saved) if args.names else Results()
    results.machine = describe_machine()
    with scratch() as folder:
        source = Source(folder)
        good = measure_headers(args, results, source)
        found = measure_parts(args, source)
    figures = results.figures | found
    results.figures = {name: figures[name] for name in PARTS if name in figures}
    results.save(saved)
    report.write(results, args.output)
    return 0 if good and all(figure.met for part in found.values() for figure in part) else 1


try:
    sys.exit(main())
except KeyboardInterrupt:
    sys.exit("bench/run: interrupted; nothing was saved")
