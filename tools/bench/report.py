#!/usr/bin/env python3
"""Turn the output of shmq-bench --json into Markdown tables and an SVG chart."""
import argparse
import json
import sys
from html import escape
from operator import itemgetter
from pathlib import Path
from typing import Any

Json = dict[str, Any]

CHARTED = ("stream-64b", "stream-batch", "stream-4k", "stream-6m", "64b", "4to4", "4k", "1m")
OUR_NAMES = {"stream": "shmq stream", "in-place": "stream, in place", "shmq": "shmq channel"}

# The README's tables: a title for each case, and one for each contender.
HEADLINES = [
    ({"stream-64b": "64 B messages a second, 1 to 1", "stream-batch": "the same, in batches of 64",
      "stream-4k": "4 KiB messages a second", "stream-6m": "6 MB deliveries a second, 1 to 3",
      "stream-round-trip": "64 B round trip in ns, all spinning"},
     {"stream": "shmq stream", "shmq": "shmq channel", "aeron": "Aeron IPC", "iceoryx2": "iceoryx2",
      "pipe": "a pipe"}),
    ({"64b": "64 B messages a second, 1 to 1", "4to4": "the same, shared out 4 to 4",
      "4k": "4 KiB messages a second"},
     {"shmq": "shmq channel", "boost": "Boost.Interprocess", "zeromq": "ZeroMQ", "pipe": "a pipe",
      "redis": "Redis Streams"}),
]
BEGIN, END = "<!-- results -->", "<!-- end of results -->"

COLUMNS, PANEL_WIDTH, ROW_HEIGHT = 2, 440, 21
MARGIN, HEADING, PANEL_HEADING, NAME_WIDTH, BAR_WIDTH = 20, 58, 30, 112, 250
INK, FAINT, OURS, PEER, LIMIT = "#1f2328", "#59636e", "#0b66c3", "#a5aeb8", "#e3e7eb"


def figure(value: float) -> str:
    """Three figures: 0.0421, 312, 4.96 M."""
    for suffix in ("", " k", " M"):
        if value < 999.5:
            return f"{value:.3g}{suffix}"
        value /= 1000
    return f"{value:.3g} G"


def spread(summary: Json) -> str:
    if "median" not in summary:
        return str(summary["status"])
    return f"{figure(summary['median'])} ({figure(summary['min'])} to {figure(summary['max'])})"


def placed(contender: Json, placement: str | None) -> Json:
    """The contender, with the figures of one placement of the cores in place of those of all."""
    return {**contender, **contender.get(placement or "", {})}


def alike(case: Json) -> Json:
    """The case in the placement where every contender has most samples, if each has three."""
    def fewest(placement: str) -> int:
        return min((contender["placements"].count(placement) for contender in case["contenders"]
                    if "median" in contender), default=0)

    best = max("near", "far", key=fewest)
    placement = best if fewest(best) >= 3 else None
    return {**case, "placement": placement or "any",
            "contenders": [placed(contender, placement) for contender in case["contenders"]]}


def medians(case: Json) -> dict[str, float]:
    return {each["name"]: each["median"] for each in case["contenders"] if "median" in each}


def conditions(report: Json) -> str:
    machine = report["machine"]
    return (f"shmq {report['version']} on {machine['cpu'] or machine['architecture']}, "
            f"{machine['cores']} cores, Linux {machine['kernel']}; "
            f"{report['rounds']} rounds of {report['duration_seconds']:g} s")


def table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n"
                   for line in lines)


def target_row(case: Json, target: Json) -> list[str]:
    contenders = {contender["name"]: placed(contender, target["placement"])
                  for contender in case["contenders"]}
    ours = contenders[case["contenders"][0]["name"]]
    baseline = target["baseline"]
    times = "×" if target["against"] else ""
    value = "" if target["value"] is None else f"{target['value']:.3g}{times}"
    if value and target["figure"] != "median":
        value = f"{target['figure'].replace('_', ' ')} {value}"
    return [f"{case['title']} ({case['unit']})", target["placement"] or "any", spread(ours),
            f"{baseline}: {spread(contenders[baseline])}" if baseline else "", value,
            f"{target['comparison']} {target['bound']:g}{times}", target["verdict"]]


def peer_table(cases: list[Json]) -> str:
    """Medians, with a row for each peer and a column for each case."""
    names = dict.fromkeys(contender["name"] for case in cases for contender in case["contenders"])
    columns = [medians(case) for case in cases]
    rows = [[name] + [figure(column[name]) if name in column else "" for column in columns]
            for name in names]
    return table([""] + [f"`{case['name']}` ({case['unit']})" for case in cases],
                 [["*cores*"] + [case["placement"] for case in cases], *rows])


def headline_row(case: Json, title: str, names: list[str]) -> list[str]:
    """The best figure is in bold, whoever has it."""
    found = {name: value for name, value in medians(case).items() if name in names}
    best = (min if case["unit"] == "ns" else max)(found.values(), default=None)
    cells = {name: f"**{figure(value)}**" if value == best else figure(value)
             for name, value in found.items()}
    return [title, *(cells.get(name, "") for name in names), case["placement"]]


def headlines(report: Json) -> str:
    cases = {case["name"]: alike(case) for case in report["cases"]}
    if missing := [name for rows, _ in HEADLINES for name in rows if name not in cases]:
        raise ValueError(f"the README needs the cases {', '.join(missing)}")
    return "\n".join(
        table(["", *columns.values(), "cores"],
              [headline_row(cases[name], title, list(columns)) for name, title in rows.items()])
        for rows, columns in HEADLINES)


def tail_table(case: Json) -> str:
    rows = [[contender["name"]] + [figure(contender["details"][detail]["median"])
                                   for detail in ("p99_ns", "p99.9_ns")]
            for contender in case["contenders"] if "details" in contender]
    return table([f"`{case['name']}` (ns)", "p99", "p99.9"], rows)


def markdown(report: Json) -> str:
    cases = report["cases"]
    parts = [f"{conditions(report)}. Each figure is a median, with its range.\n",
             table(["case", "cores", "shmq", "set against", "result", "target", "verdict"],
                   [target_row(case, target) for case in cases for target in case["targets"]])]
    crowded = [alike(case) for case in cases if len(case["contenders"]) > 3]
    streams = [case for case in crowded if case["name"].startswith("stream-")]
    others = [case for case in crowded if case not in streams]
    parts += [peer_table(group) for group in (streams, others) if group]
    parts += [tail_table(alike(case)) for case in cases if case["name"].endswith("round-trip")]
    return "\n".join(parts)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def measured(case: Json) -> list[Json]:
    found = [contender for contender in case["contenders"] if "median" in contender]
    return sorted(found, key=itemgetter("median"), reverse=True)


def panel(case: Json, left: float, top: float) -> list[str]:
    """A bar for each median, from zero, and a line for each range."""
    title = f"{case['title']} ({case['placement']})"
    shapes = [text(left, top + 14, title, 'font-weight="bold"')]
    contenders = measured(case)
    scale = BAR_WIDTH / max(contender["max"] for contender in contenders)
    x = left + NAME_WIDTH
    for row, contender in enumerate(contenders):
        y = top + PANEL_HEADING + row * ROW_HEIGHT
        name = contender["name"]
        colour = OURS if name in OUR_NAMES else LIMIT if name == "bare" else PEER
        weight = 'font-weight="bold"' if name in OUR_NAMES else ""
        least, median, most = (contender[key] * scale for key in ("min", "median", "max"))
        shapes += [
            text(x - 8, y + 11, {**OUR_NAMES, "bare": "bare (limit)"}.get(name, name),
                 f'text-anchor="end" {weight}'),
            f'<rect x="{x}" y="{y}" width="{max(median, 1):.1f}" height="14" fill="{colour}"/>',
            f'<path d="M{x + least:.1f} {y + 7}H{x + most:.1f}" stroke="{INK}"/>',
            text(x + most + 6, y + 11, figure(contender["median"]), weight)]
    return shapes


def chart(report: Json) -> str:
    cases = [alike(case) for case in report["cases"] if case["name"] in CHARTED and measured(case)]
    if not cases:
        raise ValueError(f"the chart needs one of the cases {', '.join(CHARTED)}")
    shapes = [text(MARGIN, 26, "Messages a second: median and range, each panel to its own scale",
                   'font-size="15" font-weight="bold"'),
              text(MARGIN, 45, conditions(report), f'fill="{FAINT}"')]
    top = HEADING
    for first in range(0, len(cases), COLUMNS):
        row = cases[first:first + COLUMNS]
        for column, case in enumerate(row):
            shapes += panel(case, MARGIN + column * PANEL_WIDTH, top)
        top += PANEL_HEADING + ROW_HEIGHT * max(len(measured(case)) for case in row) + 10
    size = f'width="{MARGIN + COLUMNS * PANEL_WIDTH}" height="{top}"'
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" '
        f'fill="{INK}">', f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def splice(page: str, tables: str) -> str:
    before, begin, rest = page.partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"the page needs the lines {BEGIN} and {END}")
    return f"{before}{begin}\n{tables}{end}{after}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="what shmq-bench --json printed")
    parser.add_argument("--chart", type=Path, help="write the chart to this file")
    parser.add_argument("--page", type=Path,
                        help=f"put the tables after this page's {BEGIN}, not on stdout")
    parser.add_argument("--readme", type=Path, help="put the headline tables there in this page")
    args = parser.parse_args()
    try:
        report = json.loads(args.results.read_bytes())
        tables = markdown(report)
        if args.chart:
            args.chart.write_text(chart(report), "utf-8")
            tables = f"![Messages a second, beside each peer]({args.chart.name})\n\n{tables}"
        if args.readme:
            readme = splice(args.readme.read_text("utf-8"), headlines(report))
            args.readme.write_text(readme, "utf-8")
        if args.page:
            args.page.write_text(splice(args.page.read_text("utf-8"), tables), "utf-8")
        else:
            print(tables, end="")
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        sys.exit(f"{parser.prog}: {args.results} is not from shmq-bench --json: {error}")
    except (OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
