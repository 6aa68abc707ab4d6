#!/usr/bin/env python3
"""Lists a build's public interface, one fact a line: functions, structs, constants and options.

At each release: tests/format/interface.py BIN_DIR > tests/format/interface.txt
"""
import json
import pathlib
import re
import subprocess
import sys
import tempfile

INCLUDE = pathlib.Path(__file__).resolve().parents[2] / "include"
HEADERS = "".join(f"#include <shmq/{file.name}>\n" for file in sorted(INCLUDE.glob("shmq/*.h")))

# The library allocates these one at a time, so they may grow, as may those with a struct_size.
GROWING = {"shmq_status", "shmq_limiter_status", "shmq_topic_status", "shmq_failure",
           "shmq_stream_status"}


def output(*argv, input=""):
    return subprocess.run(argv, input=input, stdout=subprocess.PIPE, text=True, check=True,
                          timeout=60).stdout


def clang(*options, source=HEADERS):
    return output("clang", "-I", INCLUDE, *options, "-xc", "-", input=source)


def members(node, kind):
    return [inner for inner in node.get("inner", []) if inner["kind"] == kind]


def type_of(node):
    return node["type"]["qualType"].replace("_Bool", "bool")


def functions(unit, library):
    symbols = re.findall(r" (shmq_\w+)@@?(\S+)", output("nm", "--dynamic", library))
    yield "soname " + re.findall(r"soname: \[(.*)\]", output("readelf", "-d", library))[0]
    for node in members(unit, "FunctionDecl"):
        for version in sorted(version for name, version in symbols if name == node["name"]):
            yield f"function {node['name']} {version} {type_of(node)}"
    for node in members(unit, "TypedefDecl"):
        if node["name"].startswith("shmq_") and "(" in type_of(node):
            yield f"type {node['name']} {type_of(node)}"


def numbers(unit):
    """Pairs of a line with a %lld in it, and the expression that goes there."""
    for node in members(unit, "RecordDecl"):
        name, fields = node.get("name", ""), members(node, "FieldDecl")
        if not name.startswith("shmq_") or not fields:
            continue
        if name not in GROWING and fields[0]["name"] != "struct_size":
            yield f"size {name} %lld", f"sizeof({name})"
        for field in fields:
            if not field["name"].endswith("_"):
                yield (f"field {name}.{field['name']} %lld {type_of(field)}",
                       f"offsetof({name}, {field['name']})")
    constants = [constant["name"] for node in members(unit, "EnumDecl")
                 for constant in members(node, "EnumConstantDecl")]
    for name in constants + sorted(re.findall(r"#define (SHMQ_\w+) [^{\n]", clang("-E", "-dM"))):
        yield f"constant {name} %lld", name


def evaluated(pairs):
    calls = "".join(f'printf("{line}\\n", (long long){value});\n' for line, value in pairs)
    with tempfile.TemporaryDirectory() as folder:
        clang("-o", f"{folder}/a", source=f"{HEADERS}#include <stdio.h>\nint main() {{{calls}}}")
        return output(f"{folder}/a").splitlines()


def options(shmq):
    for verb in re.findall(r"^\w+", output(shmq, "--suggest", ""), re.MULTILINE):
        for letter, name, choices in re.findall(r"^  (-\w,|   ) (--[\w-]+)(?: (\S+\|\S+))?",
                                                output(shmq, verb, "--help"), re.MULTILINE):
            yield from (f"option {verb} {word}" for word in [name, letter.strip(" ,")] if word)
            yield from (f"option {verb} {name}={word}" for word in choices.split("|") if word)


def interface(bin_dir):
    unit = json.loads(clang("-fsyntax-only", "-Xclang", "-ast-dump=json"))
    return [*functions(unit, f"{bin_dir}/../lib/libshmq.so"), *evaluated(numbers(unit)),
            *options(f"{bin_dir}/shmq")]


if __name__ == "__main__":
    print(*interface(sys.argv[1]), sep="\n")
