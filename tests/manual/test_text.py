"""The manual's links lead somewhere, its quotations are true, and each of its samples has a test."""

import re
import unittest
from pathlib import Path
from urllib.parse import unquote

from pages import ROOT, all_pages, anchors, prose, samples

PAGES = ["README.md", *(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
# tests/cpp and tests/python take all of these, and rustdoc those of docs/rust.md.
TAKEN_WHOLE = [("docs/cpp.md", "c"), ("docs/cpp.md", "cpp")]
TAKEN_WHOLE += [("docs/python.md", "python"), ("docs/python-tutorial.md", "python")]
TAKEN_WHOLE += [("docs/rust.md", "rust")]
# Steps of installation, which the tests take with paths of their own.
NOT_RUN_AS_PRINTED = [
    ("docs/matlab-install.md", "Installing the MATLAB package", "matlab"),
    ("docs/python-tutorial.md", "Install", "sh"),
    ("docs/python.md", "Installing", "sh"),
    ("docs/rust.md", "Installing", "sh"),
    ("docs/windows.md", "Build", "bat"),
    ("docs/windows.md", "Link and ship", "cmake"),
]


def links(page: Path) -> list[str]:
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    targets = re.findall(r"\]\(([^)\s]+)", text) + re.findall(r"^\[.+\]: +(\S+)", text, re.MULTILINE)
    return [unquote(target) for target in targets if not re.match(r"\w+:", target)]


def resolves(page: Path, link: str) -> bool:
    file, _, anchor = link.partition("#")
    target = (page.parent / file).resolve() if file else page
    if not target.exists() or not target.is_relative_to(ROOT):
        return False
    return not anchor or target.suffix != ".md" or anchor in anchors(target)


def library_source() -> str:
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.rs"))
    return re.sub(r"\\\n *", "", source)


class Text(unittest.TestCase):
    maxDiff = None

    def test_links_resolve(self) -> None:
        found = [(page, link) for page in all_pages() for link in links(page)]
        self.assertTrue(found)
        broken = [f"{page.relative_to(ROOT)}: {link}" for page, link in found if not resolves(page, link)]
        self.assertEqual(broken, [])

    def test_quoted_messages_are_the_librarys(self) -> None:
        source = library_source()
        quoted = re.findall(r'^\| "(.*?)" \|', prose(ROOT / "docs/troubleshooting.md"), re.MULTILINE)
        self.assertTrue(quoted)
        patterns = [re.escape(message).replace("…", ".*") for message in quoted]
        self.assertEqual([pattern for pattern in patterns if not re.search(pattern, source)], [])

    def test_phrases_that_matlab_rewords_are_the_librarys(self) -> None:
        table = (ROOT / "mex/gateway/wording.c").read_text(encoding="utf-8")
        phrases, source = re.findall(r'^ +\{"(.*?)",', table, re.MULTILINE), library_source()
        self.assertTrue(phrases)
        self.assertEqual([phrase for phrase in phrases if phrase not in source], [])

    def test_every_sample_has_a_test(self) -> None:
        runners = [ROOT / "tests/manual/test_shell.py", *ROOT.glob("tests/matlab/suites/*.m")]
        code = "".join(runner.read_text(encoding="utf-8") for runner in runners)
        fetched = set(re.findall(r"""sample\(['"](.*?)['"], ['"](.*?)['"], ['"](\w*)['"]\)""", code))
        found = [
            (page, sample.heading, sample.language)
            for page in PAGES
            for sample in samples(page)
            if (page, sample.language) not in TAKEN_WHOLE
        ]
        self.assertEqual(sorted(found), sorted([*fetched, *NOT_RUN_AS_PRINTED]))
