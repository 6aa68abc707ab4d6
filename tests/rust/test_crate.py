"""The crate's own tests and linters, and the two ways in which it gets the C library."""
import json
import os
import pathlib
import re
import shutil

SYSTEM = ["--features", "system"]


def passed(output):
    return sum(map(int, re.findall(r"(\d+) passed", output)))


def test_its_tests_pass(cargo):
    assert passed(cargo("test", "--tests", *SYSTEM)) > 0


def test_its_examples_and_the_manuals_pass(cargo):
    # Only an unstable rustdoc checks that a compile_fail example gives the error that it names.
    output = cargo("test", "--doc", *SYSTEM, RUSTC_BOOTSTRAP="1")
    assert "compile fail ... ok" in output and re.search(r"Manual .* ok", output)


def test_the_linters_find_nothing(cargo):
    cargo("fmt", "--check")
    cargo("clippy", "--all-targets", *SYSTEM, "--", "--deny", "warnings")
    cargo("doc", "--no-deps", *SYSTEM, RUSTDOCFLAGS="--deny warnings")


def test_it_has_the_projects_version(cargo):
    [package] = json.loads(cargo("metadata", "--no-deps", "--format-version", "1"))["packages"]
    assert package["version"] == os.environ["SHMQ_VERSION"]


def test_as_a_git_dependency_it_builds_the_library_in(cargo, run, tree, build, tmp_path):
    repository, user = tmp_path / "shmq", tmp_path / "user"
    shutil.copytree(tree, repository)
    for command in ["init -b main", "add .", "-c user.name=test -c user.email= commit -m test"]:
        run("git", "-C", repository, *command.split(),
            env={**os.environ, "GIT_CONFIG_GLOBAL": "/dev/null"})
    (user / "src").mkdir(parents=True)
    (user / "Cargo.toml").write_text(f"""
        package = {{ name = "user", version = "0.1.0", edition = "2021" }}
        dependencies.shmq.git = "{repository.as_uri()}"
    """)
    (user / "src/main.rs").write_text("""
        #[no_mangle]
        pub extern "C" fn error_state() {} // a name that the library also has, in private
        fn main() -> shmq::Result<()> {
            std::hint::black_box(error_state as extern "C" fn());
            shmq::Writer::open("jobs")?.send("hello")
        }
    """)
    try:
        cargo("build", cwd=user, PKG_CONFIG_PATH="")
    finally:  # cargo keeps each repository that it has fetched, and this one does not come again
        home = os.environ.get("CARGO_HOME", os.path.expanduser("~/.cargo"))
        commit = run("git", "-C", repository, "rev-parse", "HEAD").stdout.decode()
        for checkout in pathlib.Path(home).glob(f"git/checkouts/shmq-*/{commit[:7]}"):
            shutil.rmtree(f"{home}/git/db/{checkout.parent.name}")
            shutil.rmtree(checkout.parent)

    program = build / "rust/target/debug/user"
    assert b"libshmq" not in run("readelf", "--dynamic", program).stdout
    run("shmq-create", "jobs", "--writers", 1)
    run(program)
    assert run("shmq-recv", "jobs").stdout == b"hello\n"
