"""Building from source: inside another project, and without the tests."""
import re
import shutil

import pytest


@pytest.fixture
def only_libraries(run, tmp_path):
    """Variables under which pkg-config knows of no other libraries than these."""

    def variables(*names):
        (tmp_path / "pc").mkdir()
        for name in names:
            shutil.copy(f'{run("pkg-config", "--variable=pcfiledir", name).strip()}/{name}.pc',
                        tmp_path / "pc")
        return dict(PKG_CONFIG_LIBDIR=tmp_path / "pc", PKG_CONFIG_PATH="")

    return variables


@pytest.fixture
def repository(run, source, tmp_path):
    """The tree need not be a checkout, so this makes one."""
    folder = tmp_path / "repository"
    for name in ["docs", "include", "src", "tests", "tools"]:
        shutil.copytree(source / name, folder / name)
    for name in ["CMakeLists.txt", "LICENSE"]:
        shutil.copy(source / name, folder)
    for command in ["init -b main", "add .", "-c user.name=test -c user.email= commit -m test"]:
        run("git", "-C", folder, *command.split(), GIT_CONFIG_GLOBAL="/dev/null")
    return folder.as_uri()


def test_fetch_content_builds_the_library_and_leaves_the_parent_alone(
        run, repository, only_libraries, build_outside, tmp_path):
    out = build_outside(f"-DREPOSITORY={repository}", "-DBUILD_TESTING=ON",
                        **only_libraries("libbsd", "libmd"))

    cache = dict(re.findall(r"^(\w+):(?!INTERNAL|STATIC)\w+=(.*)",
                            (out / "CMakeCache.txt").read_text(), re.MULTILINE))
    assert (cache.pop("BUILD_TESTING"), cache["CMAKE_BUILD_TYPE"]) == ("ON", "")
    assert "CMAKE_INSTALL_LIBDIR" not in cache
    theirs = "CMAKE_|FETCHCONTENT_|GIT_|PKG_CONFIG_|REPOSITORY"
    assert [name for name in cache if not re.match(f"{theirs}|(pkgcfg_lib_)?SHMQ_", name)] == []

    command = run("ninja", "-C", out, "-t", "commands", "CMakeFiles/c_shmq.dir/main.c.o")
    assert not re.search(r" -(D|W|f|std)", command.splitlines()[-1])
    assert not (out / "compile_commands.json").exists() and not list(out.rglob("CPack*"))
    run("cmake", "--install", out, "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()


def test_without_testing_it_needs_and_builds_no_tests(run, source, only_libraries, tmp_path):
    out = tmp_path / "build"
    run("cmake", "-S", source, "-B", out, "-G", "Ninja", "-DBUILD_TESTING=OFF",
        **only_libraries("libbsd", "libmd", "jansson"))
    commands = run("ninja", "-C", out, "-t", "commands")
    assert f"{source}/tools/verbs/send.c" in commands
    assert f"{source}/tests" not in commands and f"{source}/docs/examples" not in commands
