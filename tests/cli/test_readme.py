"""The README's examples work as written, and the manual's links lead somewhere."""

import re
import subprocess
from pathlib import Path

from harness.tools import sh

TOP = Path(__file__).resolve().parents[2]


def test_the_examples(make_mount):
    home = make_mount(config=False, start=False)
    readme = (TOP / "README.md").read_text()
    script = "\n".join(re.findall(r"^```sh\n(.*?)^```", readme, re.M | re.S))
    promised = re.findall(r" # (.*)$", script, re.M)
    [add_pool] = re.findall(r"^differently (admin pool add safe .*)$", readme, re.M)
    assert add_pool in (TOP / "scripts/quickstart").read_text()
    try:
        done = sh(f"set -e; differently {add_pool}; mkdir ~/sbx; differentlyfs ~/sbx\n{script}\n"
                  "differently unmount ~/sbx", home.home, home.env)
    finally:
        subprocess.run(["fusermount3", "-uzq", home.home / "sbx"])
    lines = iter(done.stdout.splitlines())
    assert len(promised) >= 5
    assert [line for line in promised if line in lines] == promised, done


def test_the_recipes(sandbox):
    script = "\n".join(re.findall(r"^```sh\n(.*?)^```", (TOP / "doc/recipes.md").read_text(),
                                  re.M | re.S))
    (sandbox.mount.home / "sbx").symlink_to(sandbox.mount.path)
    sh("""git config --global user.name n; git config --global user.email n@example.com
          git init -q app; cd app; echo threads=0 >app.conf; git add .; git commit -qm first""",
       sandbox.mount.home, sandbox.mount.env)
    done = sh(f"set -e\n{script}", sandbox.path, {**sandbox.mount.env, "POOL": sandbox.pool.name})
    assert done.stdout.splitlines() == re.findall(r" # (.*)$", script, re.M) != []


def anchors(page):
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"^#+ (.*)$", page.read_text(), re.M)}


def test_the_links():
    pages = [TOP / "README.md", *TOP.glob("doc/**/*.md")]
    links = [(page, page.parent / path if path else page, anchor) for page in pages
             for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text())]
    assert len(links) > len(pages)
    assert [(page.name, target.name, anchor) for page, target, anchor in links
            if not target.exists() or anchor and anchor not in anchors(target)] == []
