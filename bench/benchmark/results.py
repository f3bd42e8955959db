"""What was measured, how it is saved, and whether it meets the targets."""

import dataclasses
import json
from pathlib import Path

from .workloads import Workload

VERSION = 2
PEERS = ["sshfs", "rclone"]
OURS = ["gcp", "e2b", "daytona"]
TITLES = {"sshfs": "sshfs", "rclone": "rclone", "floor": "Floor", "gcp": "Agent Platform",
          "e2b": "E2B", "daytona": "Daytona"}
OF_FLOOR = 1.25  # bulk data through commands
OF_PEER = 1.15  # bulk data through a provider's own transfers


@dataclasses.dataclass
class Run:
    seconds: float = 0
    requests: int | None = None
    capped: bool = False  # it was stopped after `seconds`
    error: str = ""


@dataclasses.dataclass
class Figure:
    title: str
    value: float = 0
    unit: str = ""
    limit: float | None = None  # of the ratio, if there is a reference
    error: str = ""
    group: str = "Other costs, on Agent Platform"
    subject: str = ""
    reference: float = 0
    reference_name: str = ""
    requests: int | None = None
    most_requests: int | None = None

    @property
    def judged(self) -> float:
        return self.value / self.reference if self.reference else self.value

    @property
    def met(self) -> bool:
        return (not self.error and (self.limit is None or self.judged <= self.limit)
                and (self.requests or 0) <= (self.most_requests or 0))


@dataclasses.dataclass
class Verdict:
    result: str
    target: str
    met: bool | None  # None if there is nothing to compare with


@dataclasses.dataclass
class Results:
    machine: str = ""
    runs: dict[str, dict[str, Run]] = dataclasses.field(default_factory=dict)  # by subject
    figures: dict[str, list[Figure]] = dataclasses.field(default_factory=dict)  # by part

    @classmethod
    def load(cls, path: Path) -> "Results":
        if not path.exists():
            return cls()
        saved = json.loads(path.read_text())
        if saved["version"] != VERSION:
            raise SystemExit(f"{path} has version {saved['version']}; move it away")
        return cls(saved["machine"],
                   {subject: {name: Run(**run) for name, run in runs.items()}
                    for subject, runs in saved["runs"].items()},
                   {name: [Figure(**figure) for figure in figures]
                    for name, figures in saved["figures"].items()})

    def save(self, path: Path) -> None:
        saved = {"version": VERSION, **dataclasses.asdict(self)}
        path.write_text(json.dumps(saved, indent=1) + "\n")

    def get(self, subject: str, workload: Workload) -> Run | None:
        return self.runs.get(subject, {}).get(workload.name)

    def fastest(self, subjects: list[str], workload: Workload) -> Run | None:
        """None unless all of them were measured."""
        runs = [run for name in subjects if (run := self.get(name, workload)) and not run.error]
        return min(runs, key=lambda run: run.seconds) if len(runs) == len(subjects) else None

    def judge(self, subject: str, workload: Workload) -> Verdict:
        run = self.runs[subject][workload.name]
        by_floor = not workload.speedup and subject == "gcp"
        other = self.fastest(["floor"] if by_floor else PEERS, workload)
        limit = OF_FLOOR if by_floor else OF_PEER
        target = f"{workload.speedup}× faster" if workload.speedup else f"{limit}"
        if run.error or run.capped or (run.requests or 0) > workload.most_requests:
            within: bool | None = False
        else:
            within = None if other is None else True
        if run.error or run.capped or other is None:
            return Verdict(run.error or "–", target, within)
        if workload.speedup:
            factor = other.seconds / run.seconds
            return Verdict(f"{'over ' * other.capped}{factor:.1f}× faster", target,
                           within and factor >= workload.speedup)
        share = run.seconds / other.seconds
        return Verdict(f"{share:.2f} of the {'floor' if by_floor else 'faster peer'}", target,
                       within and share <= limit)
