"""The library is in layers, with no cycle; and each kind of fault would be noticed."""
import os
import re
import subprocess
from pathlib import Path

import pytest
from layers import faults, graph_of

SOURCE = Path(__file__).resolve().parents[2] / "src"


def source_of(path):
    """CMake puts the object of FOLDER/REST.c in FOLDER/CMakeFiles/TARGET.dir/REST.c.o."""
    return re.sub(r"CMakeFiles/[^/]+/(\./)?", "", path.as_posix()).removesuffix(".o")


@pytest.fixture(scope="module")
def library():
    build = Path(os.environ["SHMQ_BIN"]).resolve().parent
    paths = (build / "tests/layers/objects.txt").read_text().splitlines()
    return graph_of(SOURCE, {source_of(Path(path).resolve().relative_to(build / "src")): path
                             for path in paths})


def test_the_library_keeps_the_rules(library):
    found = list(faults(library))
    assert not found, "\n".join(found)


def test_the_graph_has_both_kinds_of_use(library):
    assert library["os/cond.c"]["os/cond.h"] == "#include"
    assert library["os/cond.c"]["os/cancel.c"] in ("cancel_epoch", "shmq_cancel_fired")


def test_the_crate_declares_c_functions_only_in_the_file_made_from_the_public_headers():
    files = (SOURCE / "rust/src").rglob("*.rs")
    assert [file.name for file in files if 'extern "C"' in file.read_text()] == ["sys.rs"]


def function(name, *callees):
    declarations = "".join(f"void {callee}(void);" for callee in callees)
    return f"{declarations} void {name}(void) {{ {''.join(f'{c}();' for c in callees)} }}\n"


@pytest.mark.parametrize("files, fault", [
    pytest.param({"os/a.c": function("a"), "os/a.h": "", "os/b.c": function("b", "a"),
                  "stream/c.c": '#include "os/a.h"\n' + function("c", "a", "b")},
                 None, id="none"),
    pytest.param({"os/a.c": function("a", "b"), "wait/b.c": function("b")},
                 r"os/a.c may not use wait/b.c \(b\)", id="upward call"),
    pytest.param({"os/a.c": "extern int b; int a(void) { return b; }", "wait/b.c": "int b;"},
                 r"os/a.c may not use wait/b.c \(b\)", id="upward variable"),
    pytest.param({"channel/state/a.h": '#include "channel/api/b.h"', "channel/api/b.h": ""},
                 "channel/state/a.h may not use channel/api/b.h", id="upward include"),
    pytest.param({"os/a.h": '# include "../wait/b.h"', "wait/b.h": ""},
                 "os/a.h may not use wait/b.h", id="upward relative include"),
    pytest.param({"stream/a.c": function("a", "b"), "channel/api/b.c": function("b")},
                 "stream/a.c may not use channel/api/b.c", id="stream on channel"),
    pytest.param({"os/a.c": function("a", "b"), "os/b.c": function("b", "c"),
                  "os/c.c": function("c", "a")},
                 r"a cycle: .*os/b.c uses os/c.c \(c\)", id="cycle of objects"),
    pytest.param({"os/a.h": '#include "b.h"', "os/b.h": '#include "os/a.h"'},
                 "a cycle: .*os/a.h uses os/b.h", id="cycle of headers"),
    pytest.param({"channel/a.c": function("a"), "python/b.c": function("b", "a")},
                 "channel/a.c is in no layer", id="no layer"),
])
def test_a_planted_fault_is_found(tmp_path, files, fault):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    objects = {name: tmp_path / f"{name}.o" for name in files if name.endswith(".c")}
    for name, path in objects.items():
        subprocess.run(["cc", "-c", "-I.", name, "-o", path], cwd=tmp_path, check=True, timeout=60)
    found = list(faults(graph_of(tmp_path, objects)))
    assert len(found) == (fault is not None) and all(re.match(fault, text) for text in found), found
