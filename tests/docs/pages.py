"""Reads the manual's pages and the examples in them. docs/testing.md gives the convention."""
import dataclasses
import pathlib
import re
import textwrap

ROOT = pathlib.Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

BLOCK = re.compile(r"""
    (?: ^<!--\ (?P<mark>not\ run|given|continued)(?::\s(?P<note>(?:(?!-->).)+?))?\s-->\n+ )?
    ^(?P<indent>\ *)```(?P<language>\w*)\n (?P<code>.*?) ^(?P=indent)```\n
    (?: (?=\n*```text\n (?P<output>.*?) ^```\n) )?
""", re.MULTILINE | re.DOTALL | re.VERBOSE)
FILE_NAME = re.compile(r"(?:/\*|//|#) ([\w-]+\.\w+)(?::.*| \*/)?\n")
TIME_OR_PID = re.compile(r"\b([\d.]+(us|ms|s)|\d{4,})\b")


@dataclasses.dataclass
class Example:
    place: str
    language: str
    code: str
    given: str = ""  # shell commands that come first
    output: str | None = None
    files: dict = dataclasses.field(default_factory=dict)  # what the page has shown up to here


def examples(page):
    text, files, so_far = page.read_text(), {}, ""
    for block in BLOCK.finditer(text):
        code = textwrap.dedent(block["code"])
        if name := FILE_NAME.match(code):
            files = {**files, name[1]: code}
        if block["mark"] != "not run":
            line = text.count("\n", 0, block.start("code"))
            given, output = block["note"] or "", block["output"]
            if block["mark"] == "continued":
                given, output = so_far + given, output and TIME_OR_PID.sub("...", output)
            if block["language"] == "sh":
                so_far = f"{given}\n{code}"
            yield Example(f"{page.name}:{line}", block["language"], code, given, output, files)


def prose(page):
    return BLOCK.sub("", page.read_text())
