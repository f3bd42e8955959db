"""The tables and the chart."""

import math
from collections.abc import Iterable
from pathlib import Path

from .results import OURS, TITLES, Figure, Results, Run
from .workloads import WORKLOADS

BEGIN, END = "<!-- bench/run writes from here -->", "<!-- to here -->"
CHART = "performance.svg"
COLOURS = {"sshfs": "#d55e00", "rclone": "#e69f00", "floor": "#999999", "gcp": "#0072b2",
           "e2b": "#56b4e9", "daytona": "#009e73"}
MET = {True: "yes", False: "**no**", None: "–"}

LEFT, TOP, DECADE, BAR, GAP = 125, 62, 130, 13, 14
SHORTEST, DECADES = 0.01, 5


def duration(run: Run | None) -> str:
    if run is None or run.error:
        return "failed" if run else "–"
    digits = 0 if run.seconds >= 10 else 1 if run.seconds >= 3 else 2
    return f"{'over ' * run.capped}{run.seconds:.{digits}f} s"


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def target_rows(results: Results) -> Iterable[list[str]]:
    for subject in OURS:
        for workload in WORKLOADS.values():
            if run := results.get(subject, workload):
                verdict = results.judge(subject, workload)
                yield [TITLES[subject], workload.title, verdict.result, verdict.target,
                       str(run.requests or "–"), str(workload.most_requests), MET[verdict.met]]


def figure_row(figure: Figure) -> list[str]:
    return [figure.title, figure.error or f"{round(figure.value, 2):.4g} {figure.unit}",
            "–" if figure.limit is None else f"{figure.limit:g}",
            MET[None if figure.limit is None and figure.met else figure.met]]


def figure_table(title: str, groups: dict[str, list[Figure]]) -> str:
    return table([title, "Measured", "At most", "Met"],
                 (figure_row(figure) for name in sorted(groups) for figure in groups[name]))


def markdown(results: Results) -> str:
    times = ([workload.title, *(duration(results.get(subject, workload)) for subject in TITLES)]
             for workload in WORKLOADS.values())
    streams = [results.streams_machine, figure_table("On real sandboxes", results.streams)]
    return "\n\n".join([
        results.machine,
        table(["Workload", *TITLES.values()], times),
        table(["Pool", "Workload", "Result", "Target", "Requests", "At most", "Met"],
              target_rows(results)),
        figure_table("Also", results.extras),
        *(streams if results.streams else [])])


def label(x: float, y: float, text: str, anchor: str = "start", size: int = 12) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}">{text}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return (f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" '
            f'fill="{colour}"/>')


def chart(results: Results) -> str:
    group = BAR * len(TITLES) + GAP
    width, bottom = LEFT + DECADE * DECADES + 30, TOP + group * len(WORKLOADS)
    parts = [box(0, 0, width, bottom + 25, "white"),
             label(LEFT, 20, "Time over a 50 ms, 100 Mbit/s link (log scale; shorter is better)",
                   size=14)]
    x = LEFT
    for subject, title in TITLES.items():
        title = f"ours: {title}" if subject in OURS else title
        parts += [box(x, 34, 11, 11, COLOURS[subject]), label(x + 15, 44, title)]
        x += 32 + 7 * len(title)
    for decade in range(DECADES + 1):
        x = LEFT + DECADE * decade
        parts += [box(x, TOP - 5, 1, bottom - TOP, "#dddddd"),
                  label(x, bottom + 12, f"{SHORTEST * 10 ** decade:g} s", "middle")]
    for row, workload in enumerate(WORKLOADS.values()):
        top = TOP + group * row
        parts.append(label(LEFT - 8, top + (group - GAP) / 2 + 4, workload.title, "end"))
        for place, subject in enumerate(TITLES):
            if run := results.get(subject, workload):
                length = DECADE * math.log10(max(run.seconds / SHORTEST, 1))
                y = top + BAR * place
                parts += [box(LEFT, y, length, BAR - 2, COLOURS[subject]),
                          label(LEFT + length + 4, y + BAR - 3, duration(run), size=10)]
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" '
                      f'height="{bottom + 25}" font-family="sans-serif">', *parts, "</svg>\n"])


def write(results: Results, folder: Path) -> None:
    """Replaces what is between the marks of performance.md, and draws the chart beside it."""
    (folder / CHART).write_text(chart(results))
    page = folder / "performance.md"
    before, _, rest = (page.read_text() if page.exists() else "").partition(BEGIN)
    after = rest.partition(END)[2] or "\n"
    page.write_text(f"{before}{BEGIN}\n\n![The times below, as bars]({CHART})\n\n"
                    f"{markdown(results)}\n\n{END}{after}")
