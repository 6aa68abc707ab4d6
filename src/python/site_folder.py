"""Print the folder, relative to an installation prefix, in which this Python seeks packages."""
import site
import sys
import sysconfig
from pathlib import Path


def site_folder(prefix: Path) -> Path:
    # Debian has one layout under /usr and another under /usr/local. A package is staged under a
    # prefix that only ends in the real one.
    for folder in map(Path, site.getsitepackages()):
        root = folder.parents[2]  # of lib/pythonX/Y-packages
        if str(prefix).endswith(str(root)):
            return folder.relative_to(root)
    return Path(sysconfig.get_path("platlib", "posix_prefix", {"platbase": "."}))


print(site_folder(Path(sys.argv[1])), end="")
