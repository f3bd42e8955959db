"""The manual's table and chart, and the verdicts for whoever runs the benchmark."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from .results import OURS, PEERS, TITLES, Figure, Results, Run
from .workloads import WORKLOADS

BEGIN, END = "<!-- bench/run writes from here -->", "<!-- to here -->"
CHART = "performance.svg"
NAMES = {**TITLES, "ssh": "ssh", "ssh-gzip": "ssh with no zstd", "rsync": "rsync"}
COLOURS = {"gcp": "#0072b2", "ssh": "#56b4e9", "ssh-gzip": "#999999", "rsync": "#e69f00"}
MET = {True: "met", False: "MISSED", None: "not judged"}

WIDTH, LEFT, RIGHT, BAR, GAP = 760, 240, 60, 13, 10


def amount(value: float, unit: str) -> str:
    if unit in ("s", "ms"):
        return f"{value:.{0 if value >= 10 else 1 if value >= 1 else 2}f} {unit}"
    return f"{value:.3g} {unit.removesuffix('s') if (value, unit) == (1, 'requests') else unit}"


def with_requests(text: str, requests: int | None) -> str:
    return text if requests is None else f"{text} ({amount(requests, 'requests')})"


def duration(run: Run | None) -> str:
    if run is None or run.error:
        return "failed" if run else "–"
    return "over " * run.capped + amount(run.seconds, "s")


def shown(figure: Figure) -> str:
    return figure.error or with_requests(amount(figure.value, figure.unit), figure.requests)


def verdict(figure: Figure) -> str:
    facts = [shown(figure)]
    if figure.reference:
        facts.append(f"{figure.judged:.2f} times {figure.reference_name}'s "
                     f"{amount(figure.reference, figure.unit)}")
    limits = [] if figure.limit is None else [f"{figure.limit:g}"]
    limits += [f"{figure.most_requests} requests"] * bool(figure.most_requests)
    if limits or figure.error:
        facts.append(f"at most {' and '.join(limits) or '–'}: {MET[figure.met]}")
    place = f"{figure.group.partition(':')[0]}: {figure.title} {figure.subject}"
    return f"{place.strip()}: {'; '.join(facts)}"


def run_verdict(results: Results, subject: str, name: str) -> str:
    workload, run = WORKLOADS[name], results.runs[subject][name]
    judged = results.judge(subject, workload)
    return (f"{workload.title} {subject}: {with_requests(judged.result, run.requests)}; wanted "
            f"{judged.target} and at most {workload.most_requests} requests: {MET[judged.met]}")


def grouped(results: Results) -> dict[str, dict[str, list[Figure]]]:
    """By group and then by title: a row holds one figure for each subject."""
    groups: dict[str, dict[str, list[Figure]]] = {}
    for figures in results.figures.values():
        for figure in figures:
            groups.setdefault(figure.group, {}).setdefault(figure.title, []).append(figure)
    return groups


def heading(title: str, ours: Iterable[str], theirs: Iterable[str]) -> list[str]:
    cells = ["; ".join(NAMES.get(name, name) for name in names) for names in (ours, theirs)]
    return [cell and f"**{cell}**" for cell in [title, *cells]]


def figure_rows(title: str, group: dict[str, list[Figure]]) -> Iterator[list[str]]:
    first = next(iter(group.values()))
    references = {row[0].reference_name for row in group.values()}
    shared = len(references) == 1
    yield heading(title, [figure.subject for figure in first], references if shared else [])
    for name, row in group.items():
        reference = amount(row[0].reference, row[0].unit) if row[0].reference else ""
        yield [name, "; ".join(map(shown, row)),
               reference if shared or not reference else f"{row[0].reference_name}: {reference}"]


def run_rows(results: Results) -> Iterator[list[str]]:
    yield heading("500 headers, and 16 MiB of random bytes", OURS, PEERS)
    for workload in WORKLOADS.values():
        yield [workload.title, *("; ".join(duration(results.get(name, workload)) for name in names)
                                 for names in (OURS, PEERS))]


def markdown(results: Results) -> str:
    rows = [["Workload", "differentlyfs", "Reference"], ["---"] * 3]
    for title, group in grouped(results).items():
        rows += figure_rows(title, group)
    if results.runs:
        rows += run_rows(results)
    return "\n".join([results.machine, "", *(f"| {' | '.join(row)} |" for row in rows)])


def label(x: float, y: float, text: str, anchor: str = "start", size: int = 12) -> str:
    return (f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}">'
            f'{text.replace("`", "")}</text>')


def box(x: float, y: float, width: float, height: float | str, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height}" fill="{colour}"/>'


def chart(results: Results) -> str:
    """Of all that is measured against rsync."""
    bars = {title: {name: {**{figure.subject: figure.value for figure in row},
                           "rsync": row[0].reference}
                    for name, row in group.items()
                    if row[0].reference and row[0].reference_name == "rsync"}
            for title, group in grouped(results).items()}
    longest = max([1, *(max(row.values()) for group in bars.values() for row in group.values())])
    parts = [box(0, 0, WIDTH, "100%", "white"),
             label(10, 20, "Time over a 50 ms, 100 Mbit/s link (shorter is better)", size=14)]
    for place, (subject, colour) in enumerate(COLOURS.items()):
        title = "rsync -az, no mount" if subject == "rsync" else f"ours: {NAMES[subject]}"
        parts += [box(10 + 185 * place, 34, 11, 11, colour),
                  label(10 + 185 * place + 15, 44, title)]
    y = 55
    for title, group in bars.items():
        if group:
            parts.append(label(10, y + BAR, title, size=13))
            y += BAR + GAP
        for name, row in group.items():
            parts.append(label(LEFT - 8, y + BAR * len(row) / 2 + 4, name, "end"))
            for subject, seconds in row.items():
                length = (WIDTH - LEFT - RIGHT) * seconds / longest
                parts += [box(LEFT, y, length, BAR - 2, COLOURS[subject]),
                          label(LEFT + length + 4, y + BAR - 3, amount(seconds, "s"), size=10)]
                y += BAR
            y += GAP
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
                      'font-family="sans-serif">', *parts, "</svg>\n"])


def write(results: Results, folder: Path) -> None:
    """Replaces what is between the marks of performance.md, and draws the chart beside it."""
    (folder / CHART).write_text(chart(results))
    page = folder / "performance.md"
    before, _, rest = (page.read_text() if page.exists() else "").partition(BEGIN)
    after = rest.partition(END)[2] or "\n"
    page.write_text(f"{before}{BEGIN}\n\n![The times against rsync, as bars]({CHART})\n\n"
                    f"{markdown(results)}\n\n{END}{after}")
