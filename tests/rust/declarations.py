#!/usr/bin/env python3
"""Translates the public headers into the crate's declarations, by way of clang's syntax tree.

After a change to a header: tests/rust/declarations.py > src/rust/src/sys.rs
"""
import json
import pathlib
import re
import sys

sys.path.append(str(pathlib.Path(__file__).parents[1] / "format"))

from interface import clang, evaluated, members, type_of  # noqa: E402

PROLOGUE = """\
//! The whole C interface, which the headers in `include/shmq` document.
// Written by tests/rust/declarations.py. Do not edit it.
#![allow(missing_docs, non_camel_case_types)]
use std::ffi::{c_char, c_void};
"""
SCALARS = {"void": "c_void", "char": "c_char", "unsigned char": "u8", "bool": "bool", "int": "i32",
           "unsigned int": "u32", "double": "f64", "size_t": "usize",
           **{f"{c}int{bits}_t": f"{rust}{bits}" for c, rust in [("", "i"), ("u", "u")]
              for bits in [8, 16, 32, 64]}}
KEYWORDS = {"type", "fn", "in", "ref", "match", "loop", "move", "use", "mod", "where"}


def rust_name(node):
    return "r#" * (node["name"] in KEYWORDS) + node["name"]


def returning(c):
    return "" if c.strip() == "void" else f" -> {rust_type(c)}"


def rust_type(c):
    c = c.strip()
    if function := re.fullmatch(r"(.+?)\(\*\)\((.*)\)", c):
        parameters = ", ".join(rust_type(p) for p in function[2].split(",") if p != "void")
        return f'Option<unsafe extern "C" fn({parameters}){returning(function[1])}>'
    if array := re.fullmatch(r"(.+?)\[(\d+)\]", c):
        return f"[{rust_type(array[1])}; {array[2]}]"
    if pointer := re.fullmatch(r"(.+)\*(?:const)?", c):
        target = pointer[1].strip()
        constant = target.endswith("const") if "*" in target else target.startswith("const ")
        return f"*{'const' if constant else 'mut'} {rust_type(target)}"
    c = re.sub(r"^(const |struct |enum )+", "", c)
    return c if c.startswith("shmq_") else SCALARS[c]


def own(unit, kind):
    return [node for node in members(unit, kind) if node.get("name", "").startswith("shmq_")]


def values_of(expressions):
    return [int(value) for value in evaluated([("%lld", each) for each in expressions])]


def constants(unit):
    groups = [[constant["name"] for constant in members(node, "EnumConstantDecl")]
              for node in members(unit, "EnumDecl")]
    macros = sorted(re.findall(r"#define (SHMQ_\w+) [^{\n]", clang("-E", "-dM")))
    names = sum(groups, macros)
    values = dict(zip(names, values_of(names)))
    # An enum is unsigned unless it has a negative member.
    types = {name: "i32" if min(map(values.get, group)) < 0 else "u32"
             for group in groups for name in group}
    kinds = values_of(f"_Generic({name}, int: 0, uint32_t: 1, int64_t: 2, uint64_t: 3)"
                      for name in macros)
    types.update((name, ["i32", "u32", "i64", "u64"][kind]) for name, kind in zip(macros, kinds))
    for name, type in types.items():
        value = values[name] % 2**64 if type == "u64" else values[name]
        yield f"pub const {name}: {type} = {value};"


def structs(unit):
    """Each struct's fields. An opaque one has none."""
    found = {}
    for node in own(unit, "RecordDecl"):
        found.setdefault(node["name"], []).extend(members(node, "FieldDecl"))
    return found


def types(unit):
    yield from (f"pub type {node['name']} = u32;" for node in own(unit, "EnumDecl"))
    yield from (f"pub type {node['name']} = {rust_type(type_of(node))};"
                for node in own(unit, "TypedefDecl") if "(" in type_of(node))
    for name, fields in structs(unit).items():
        if fields:
            yield f"\n#[repr(C)] #[derive(Clone, Copy, Debug)]\npub struct {name} {{"
            yield from (f"    pub {rust_name(f)}: {rust_type(type_of(f))}," for f in fields)
            yield "}"
        else:
            yield f"\n#[repr(C)] pub struct {name} {{ _opaque: [u8; 0] }}"


def functions(unit):
    yield '\nextern "C" {'
    for node in own(unit, "FunctionDecl"):
        parameters = [f"{rust_name(p)}: {rust_type(type_of(p))}"
                      for p in members(node, "ParmVarDecl")] + ["..."] * ("variadic" in node)
        result = returning(type_of(node).split("(")[0])
        yield f"    pub fn {node['name']}({', '.join(parameters)}){result};"
    yield "}"


def syntax_tree():
    return json.loads(clang("-fsyntax-only", "-Xclang", "-ast-dump=json"))


def declarations(unit):
    return "\n".join([PROLOGUE, *constants(unit), "", *types(unit), *functions(unit), ""])


if __name__ == "__main__":
    print(declarations(syntax_tree()), end="")
