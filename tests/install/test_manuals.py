"""The installed man pages, as man shows them."""
import re


def shown(run, prefix, page):
    """What man prints, with its warnings."""
    return run("sh", "-c", 'man --warnings=w -M "$@" 2>&1', "sh", prefix / "share/man", page,
               MANWIDTH=80, LC_ALL="C.UTF-8", MANOPT="", MAN_KEEP_FORMATTING="")


def squeezed(text):
    return "".join(text.split())


def test_each_page_says_all_that_help_does(run, prefix, verbs):
    for name in [f"shmq-{verb}" for verb in verbs]:
        page = shown(run, prefix, name + ".1")
        assert page.startswith(name.upper() + "(1)") and "warning" not in page
        for line in run(prefix / "bin" / name, "--help").splitlines():
            line = re.sub(r"^(Usage:|   or:|Options:|Example:|Exit codes:)|:$", "", line)
            assert squeezed(line) in squeezed(page), name


def test_the_overviews_lead_to_every_verb_and_header(run, prefix, verbs):
    tools, overview = shown(run, prefix, "shmq.1"), shown(run, prefix, "shmq.7")
    assert "warning" not in tools + overview
    assert re.findall(r"shmq-(\w+)\(1\)", tools) == verbs
    assert set(re.findall(r"shmq/(\w+\.h)", overview)) == {
        header.name for header in prefix.glob("include/shmq/*")}
