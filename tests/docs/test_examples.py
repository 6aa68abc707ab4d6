"""The examples in the manual, in --help and in docs/examples."""
import os
import re
import subprocess

import pytest
from pages import FILE_NAME, PAGES, ROOT, Example, examples

# tests/python runs that page's.
EXAMPLES = [example for page in PAGES if page.name != "python.md" for example in examples(page)]
HEADERS = "".join(f"#include <shmq/{file.name}>\n" for file in ROOT.glob("include/shmq/*.h"))


def each(language):
    return pytest.mark.parametrize(
        "example", [pytest.param(e, id=e.place) for e in EXAMPLES if e.language == language])


def test_no_example_escapes_under_another_languages_name():
    """The Rust in rust.md is among the crate's doc tests."""
    known = ["sh", "c", "cpp", "python", "text", "cmake", "ini", "json", "toml", "yaml", "mermaid"]
    assert [example.place for example in EXAMPLES if example.language not in known
            and not (example.language == "rust" and example.place.startswith("rust.md:"))] == []


@each("sh")
def test_shell(shell, example):
    shell(example, example.code)


@each("c")
def test_c(shell, example, tmp_path):
    whole = "main(" in example.code
    (tmp_path / "example.c").write_text(
        example.code if whole else f"{HEADERS}int main(void)\n{{\n{example.code}}}\n")
    build = "cc -Wall -Wextra -Werror -Wno-unused example.c $(pkg-config --cflags --libs shmq)"
    shell(example, build if FILE_NAME.match(example.code) else f"{build}\n./a.out")


@each("cpp")
def test_cpp(shell, example, tmp_path):
    if FILE_NAME.match(example.code):  # a later block builds it
        assert FILE_NAME.match(example.code)[1] in "".join(
            other.code for other in EXAMPLES if other.language == "sh")
        return
    (tmp_path / "example.cpp").write_text(
        "#include <iostream>\n#include <shmq/shmq.hpp>\nusing namespace std::chrono_literals;\n"
        f"int main()\n{{\n{example.code}}}\n")
    shell(example, "c++ -std=c++17 -Wall -Wextra -Werror example.cpp "
          "$(pkg-config --cflags --libs shmq)\n./a.out")


@each("python")
def test_python(shell, example, tmp_path):
    (tmp_path / "example.py").write_text(example.code)
    action = "-m py_compile" if FILE_NAME.match(example.code) else ""
    shell(example, f"python3 {action} example.py")


@pytest.mark.parametrize("code, output", [
    ("false\ntrue", None),
    ("false | true", None),
    ("false && true\ntrue", None),
    ("false &\nsleep 0.1", None),
    ("echo 1 2    # prints 1", None),
    ("echo 1 2", "1 ... 3"),
])
def test_a_wrong_example_fails(shell, code, output):
    with pytest.raises(AssertionError):
        shell(Example("", "sh", code, output=output), code)


# What must be there for each verb's example. shmq-bench's takes minutes.
ENDED = "shmq-send {} --create --complete a"
GIVEN = {
    "": "",
    "create": "",
    "send": "shmq-create jobs",
    "recv": "shmq-send jobs --create a b --complete",
    "complete": "shmq-create jobs",
    "stat": "shmq-create jobs",
    "peek": "shmq-send jobs --create a b",
    "drain": "shmq-create jobs",
    "save": "shmq-create jobs",
    "restore": "shmq-create jobs",
    "rm": ENDED.format("jobs"),
    "stream": "",
    "topic": "",
    "limit": "",
    "run": "",
    "work": ENDED.format("uploads") + "\n" + ENDED.format("lines") + "\nshmq-create shouts",
    "call": "",
    "bridge": ENDED.format("jobs"),
}


def help_of(verb):
    return subprocess.run([f"{os.environ['SHMQ_BIN']}/shmq", *verb.split(), "--help"], check=True,
                          capture_output=True, text=True).stdout


@pytest.mark.parametrize("verb", ["", *re.findall(r"^  (?!bench)(\w+)  ", help_of(""), re.M)])
def test_help(shell, verb):
    code = help_of(verb).split("Example:\n")[1].split("\n\n")[0]
    if verb == "bridge":  # its lines are for two machines
        code = code.replace("\n", "\nshmq-rm jobs\nshmq-recv jobs --wait &\n")
    shell(Example(verb, "sh", code, GIVEN[verb]), code)


def test_cond_hang(shell):
    shell(Example("", "sh", "", output="pthread_cond_signal ..."), "$SHMQ_BIN/examples/cond_hang")


def test_each_example_program_is_built_and_has_a_test():
    runners = [*ROOT.glob("tests/*/*.py"), ROOT / "docs/examples/demo.sh"]
    text = "".join(file.read_text() for file in runners)
    for name in [source.stem for source in ROOT.glob("docs/examples/*.c")]:
        assert os.access(f"{os.environ['SHMQ_BIN']}/examples/{name}", os.X_OK)
        assert re.search(rf'(examples/|EXAMPLES\W+|example\("|^ *){name}\b', text, re.M), name
