"""A remedy that the command can print names no file of the tree; see src/base/remedy.h."""

import re
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2] / "src"
TREE_ONLY = ("fs", "cache")
# These describe the tree on purpose.
EXEMPT = ("base/remedy.c", "cli/commands/detach.c")
NAMES_A_FILE = re.compile(r"(its|sandbox's|other's) ctl|(under|from) jobs/|in info\b"
                          r"|pool's \.(info|snapshots)|(with|use|or) rmdir")


def strings(path):
    text = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)
    literal = r'"((?:[^"\\\n]|\\.)*)"'
    for run in re.finditer(rf"(?:{literal}[\s\\]*)+", text):
        yield "".join(re.findall(literal, run[0]))


def test_remedies_use_placeholders_that_exist():
    known = set(re.findall(r'\{ "([a-z-]+)", "', (SOURCE / "base/remedy.c").read_text()))
    assert "ctl" in known
    wrong = []
    for path in SOURCE.rglob("*.[ch]"):
        name = path.relative_to(SOURCE)
        # A remedy is a sentence, and the help texts are not.
        for text in filter(re.compile(r"[A-Z{]\S* ").match, strings(path)):
            unknown = set(re.findall(r"(?<![${])\{([a-z-]+)[ }]", text)) - known
            if unknown or (name.parts[0] not in TREE_ONLY and str(name) not in EXEMPT
                           and NAMES_A_FILE.search(text)):
                wrong.append(f"{name}: {text}")
    assert wrong == []
