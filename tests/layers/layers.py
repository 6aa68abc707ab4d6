"""The graph of which file under src uses which, and the rules that it must keep.

A C file uses another if its object needs a symbol that the other's defines. Inline code leaves no
symbol, so a file also uses each header that it includes.
"""
import graphlib
import os
import re
import subprocess
from pathlib import Path

# Folders under src, lowest first. Each may use itself and those before it.
LAYERS = ["os", "object", "wait", "channel/format", "channel/state", "channel/index",
          "channel/recovery", "channel/wait", "channel/api", "channel/inspect", "stream",
          "saving", "patterns", "supervisor/system", "supervisor/state", "supervisor/flow",
          "supervisor/stages", "supervisor", "compat", "python", "rust"]

# The first of each pair may not use the second, though it is lower.
APART = [("stream", "channel")]

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def include_graph(source):
    """For each file, what it uses and why. Names are relative to source."""
    files = {path.relative_to(source).as_posix() for path in source.rglob("*.[ch]")}
    graph = {file: {} for file in sorted(files)}
    for file, uses in graph.items():
        for header in INCLUDE.findall((source / file).read_text()):
            places = (os.path.normpath(folder / header) for folder in (Path(file).parent, Path()))
            if found := next(filter(files.__contains__, places), None):
                uses[found] = "#include"
    return graph


def symbols(objects, option):
    """Pairs of a file and a symbol. nm is slow to start, so it is given all the objects at once."""
    files = {str(path): file for file, path in objects.items()}
    command = ["nm", "--extern-only", "--portability", "--print-file-name", option, *files]
    listing = subprocess.check_output(command, text=True, timeout=60) if files else ""
    return [(files[path], symbol) for path, symbol in re.findall(r"(?m)^(.+): (\S+)", listing)]


def graph_of(source, objects):
    """objects maps the name of each C file to the path of its object."""
    graph = include_graph(source)
    homes = {symbol: file for file, symbol in symbols(objects, "--defined-only")}
    for file, symbol in symbols(objects, "--undefined-only"):
        if symbol in homes:
            graph[file][homes[symbol]] = symbol
    return graph


def is_in(file, folder):
    return file.startswith(folder + "/")


def layer_of(file):
    return next((rank for rank, layer in enumerate(LAYERS) if is_in(file, layer)), None)


def may_use(user, used):
    return layer_of(used) <= layer_of(user) and not any(
        is_in(user, upper) and is_in(used, lower) for upper, lower in APART)


def cycles(graph):
    """Each is a list of files that ends as it began. One use is cut from each, to find the next."""
    left = {file: dict(uses) for file, uses in graph.items()}
    while True:
        try:
            return graphlib.TopologicalSorter(left).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            del left[cycle[0]][cycle[1]]
            yield cycle


def faults(graph):
    strays = [file for file in graph if layer_of(file) is None]
    yield from (f"{file} is in no layer" for file in strays)
    for user, uses in graph.items():
        for used, why in uses.items():
            if user not in strays and used not in strays and not may_use(user, used):
                yield f"{user} may not use {used} ({why})"
    for cycle in cycles(graph):
        yield "a cycle: " + ", ".join(f"{user} uses {used} ({graph[user][used]})"
                                      for user, used in zip(cycle, cycle[1:]))
