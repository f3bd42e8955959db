"""Vite in a sandbox, Chromium on this machine, and vim on the mount between them."""

import json
import shutil
import subprocess

import pytest

from harness import SOURCE_DIR, wait_for
from harness.setups import run_on
from harness.tools import free_port

NODE = SOURCE_DIR / "tests/support/node"
PAGE = '<!doctype html><h1></h1><script type="module" src="/app.js"></script>\n'
APP = """\
const heading = document.querySelector("h1");
heading.textContent = "first";
console.log("heading", heading.innerText);
import.meta.hot.accept();
"""


def install(package, modules):
    """Copies it and what it needs, since a sandbox here reaches no registry."""
    source = NODE / "node_modules" / package
    if source.exists() and not (modules / package).exists():
        shutil.copytree(source, modules / package)
        manifest = json.loads((source / "package.json").read_text())
        for kind in ("dependencies", "optionalDependencies"):
            for other in manifest.get(kind, ()):
                install(other, modules)


@pytest.mark.servers
@pytest.mark.deadline(300)
@run_on([("gcp", "writeback", "gnu"), ("docker", "writeback", "node")])
def test_a_save_updates_the_page(sandbox, workdir):
    (sandbox.files / "index.html").write_text(PAGE)
    (sandbox.files / "app.js").write_text(APP)
    install("vite", sandbox.root / "node_modules")
    port = free_port()
    job = sandbox.start("dev", f"node node_modules/vite/bin/vite.js --host 127.0.0.1 --port {port}"
                               " --strictPort")
    wait_for(lambda: "ready in" in (job / "stdout").read_text(), 90, (job / "stderr").read_text)

    url, shown = f"http://127.0.0.1:{sandbox.forward(port)}/", workdir / "shown"
    with open(shown, "w") as log, subprocess.Popen(
            ["node", NODE / "browse.mjs", shutil.which("chromium"), url], stdin=subprocess.PIPE,
            stdout=log):
        wait_for(lambda: "heading first" in shown.read_text() and "connected" in shown.read_text(),
                 120, sandbox.errors)
        sandbox.sh("vim -u NONE -N -es -c '%s/first/second/' -c wq app.js")
        wait_for(lambda: "heading second after 1 loads" in shown.read_text(), 60, shown.read_text)
