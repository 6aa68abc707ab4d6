"""The crate's declarations match the headers."""
import os
from pathlib import Path

import pytest
from declarations import declarations, rust_name, structs, syntax_tree, values_of

SYS = Path(__file__).resolve().parents[2] / "src/rust/src/sys.rs"


@pytest.fixture(scope="module")
def unit():
    return syntax_tree()


def test_they_say_what_the_headers_say(unit):
    assert SYS.read_text().splitlines() == declarations(unit).splitlines(), (
        "run tests/rust/declarations.py > src/rust/src/sys.rs")


def test_both_compilers_lay_each_struct_out_alike(unit, run, tmp_path):
    facts = {}
    for name, fields in filter(lambda struct: struct[1], structs(unit).items()):
        facts[f"size_of::<{name}>()"] = f"sizeof({name})"
        facts[f"align_of::<{name}>()"] = f"_Alignof({name})"
        for field in fields:
            facts[f"offset_of!({name}, {rust_name(field)})"] = f"offsetof({name}, {field['name']})"
    assert "offset_of!(shmq_config, mode)" in facts
    (tmp_path / "layout.rs").write_text(f"{SYS.read_text()}\nuse std::mem::*;\n" + "".join(
        f"const _: () = assert!({rust} == {value});\n"
        for rust, value in zip(facts, values_of(facts.values()), strict=True)))
    run(Path(os.environ["SHMQ_CARGO"]).with_name("rustc"), "--edition=2021", "--crate-type=lib",
        "--emit=metadata", "layout.rs", cwd=tmp_path)
