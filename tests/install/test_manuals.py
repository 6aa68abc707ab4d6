"""The installed man pages, as man shows them."""
import re

import pytest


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
    assert set(re.findall(r"shmq/(\w+\.h\w*)", overview)) == {
        header.name for header in prefix.glob("include/shmq/*.*")}


@pytest.fixture(scope="module")
def function_pages(run, prefix):
    """Each page's text, from one run of groff, since man would start a pipeline for each."""
    text = run("sh", "-c", 'groff -man -rLT=120n -ww -Tascii -P-cbou "$@" 2>&1', "sh",
               *prefix.glob("share/man/man3/*"))
    assert "warning:" not in text
    _, *parts = re.split(r"^(\w+)\(3\).*$", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2]))


def test_each_exported_function_has_a_page_that_declares_it(run, prefix, function_pages):
    [library] = prefix.rglob("libshmq.so.0")
    exported = re.findall(r" T (\w+)@@", run("nm", "--dynamic", "--defined-only", library))
    assert set(function_pages) == set(exported)  # a function may have two versions
    for name, page in function_pages.items():
        assert re.search(rf"NAME\n[^-]*\b{name}\b[^-]*-\s+\w.*SYNOPSIS.*\b{name}\(.*DESCRIPTION",
                         page, re.DOTALL), page


def test_the_function_pages_say_all_that_the_headers_do(prefix, function_pages):
    pages = re.sub(r"Thesameasshmq_\w+\(\)", "Thesame", squeezed("".join(function_pages.values())))
    plumbing = r'#(if|endif|include|pragma)|#define \w+_H$|extern "C"|/\* ----'
    for header in prefix.glob("include/shmq/*.h"):
        for line in header.read_text().splitlines():
            if not re.match(plumbing, line):
                for part in re.split(r"/\*|\*/|^ *\*(?!/)|\\$", line):
                    assert squeezed(part) in pages, f"{header.name}: {line}"


def test_a_function_page_has_its_results_and_the_types_that_it_takes(run, prefix):
    page = shown(run, prefix, "shmq_send_with")
    assert re.findall(r"^[A-Z][A-Z ]+$", page, re.MULTILINE) == [
        "NAME", "SYNOPSIS", "DESCRIPTION", "RETURN VALUE", "TYPES AND CONSTANTS", "NOTES",
        "SEE ALSO"]
    assert "int64_t ttl_ns;" in page and "SHMQ_SEND_OPTIONS_INIT" in page and "shmq_send(3)" in page
    assert "uint64_t capacity;" in shown(run, prefix, "shmq_reader_open")  # through its options


def test_a_page_names_the_function_that_it_is_the_same_as(function_pages):
    assert "The same as shmq_forward() with" in function_pages["shmq_forward_batch"]
