"""For pip: build the Python package's extension, with the library's channels compiled in."""
import re
from glob import glob
from pathlib import Path

from setuptools import Extension, setup  # type: ignore

FOLDERS = ["src/os", "src/object", "src/wait", "src/channel/*", "src/python/native"]
EXPORTS = "src/python/native/exports.map"
VERSION = re.findall(r"project\(shmq VERSION (\S+)", Path("CMakeLists.txt").read_text("utf-8"))[0]


def files(pattern: str) -> list[str]:
    return sorted(path for folder in FOLDERS for path in glob(f"{folder}/{pattern}"))


setup(
    version=VERSION,
    ext_modules=[
        Extension(
            "shmq._native",
            sources=files("*.c"),
            depends=[*files("*.h"), "include/shmq/shmq.h", "CMakeLists.txt", EXPORTS],
            include_dirs=["include", "src"],
            define_macros=[
                ("_GNU_SOURCE", "1"),
                ("_FILE_OFFSET_BITS", "64"),
                ("SHMQ_VERSION", f'"{VERSION}"'),
            ],
            libraries=["bsd", "m"],
            extra_compile_args=["-std=gnu11", "-pthread", "-fvisibility=hidden", "-fno-plt"],
            extra_link_args=["-pthread", f"-Wl,--version-script={EXPORTS}"],
        )
    ],
)
