#!/usr/bin/env python3
"""Print the live view as an SVG picture: tools/screenshot.py > docs/live-view.svg

It runs "shmq-stat --watch" on a terminal for two frames, so that the second one has rates.
"""
import html
import os
import pty
import re
import subprocess
import termios

COLUMNS, WIDTH, HEIGHT, MARGIN = 88, 8.4, 20, 14
STYLES = {"1": 'font-weight="bold"', "2": 'opacity="0.6"', "31": 'fill="#ff7b72"',
          "32": 'fill="#7ee787"', "33": 'fill="#e3b341"'}


def second_frame() -> str:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, COLUMNS))
    with subprocess.Popen(["shmq-stat", "--watch"], stdout=theirs,
                          env={**os.environ, "TERM": "xterm", "NO_COLOR": ""}) as view:
        os.close(theirs)
        shown = b""
        while shown.count(b"\033[H") < 3:
            shown += os.read(ours, 65536)
        view.terminate()
    return shown.decode().split("\033[H")[2]


def spans(line: str) -> str:
    """Each piece has its own position, so that the columns line up in any font."""
    result, column = "", 0
    for codes, text in re.findall(r"(?:\033\[([\d;]*)m)*([^\033]*)", line):
        style = " ".join(STYLES.get(code, "") for code in codes.split(";"))
        for word in re.finditer(r"\S+( \S+)*", text):
            x = MARGIN + (column + word.start()) * WIDTH
            result += f'<tspan x="{x:.1f}" {style}>{html.escape(word[0])}</tspan>'
        column += len(text)
    return result


def main() -> None:
    lines = re.sub(r"\033\[\d*[JK]", "", second_frame()).rstrip().splitlines()
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{COLUMNS * WIDTH + 2 * MARGIN:.0f}" '
          f'height="{len(lines) * HEIGHT + 2 * MARGIN}" font-family="monospace" font-size="14" '
          'fill="#e6edf3">\n<rect width="100%" height="100%" rx="6" fill="#161b22"/>')
    for row, line in enumerate(lines):
        print(f'<text y="{MARGIN + 15 + row * HEIGHT}">{spans(line)}</text>')
    print("</svg>")


if __name__ == "__main__":
    main()
