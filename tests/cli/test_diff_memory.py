"""differently diff gives a patch even when this machine's diff runs out of memory."""

import os
import resource

import pytest

from harness import sh, tree

pytestmark = pytest.mark.backends("local")


def check_patch(mount, workdir, **options):
    """Compares old/ with new/, applies the patch with both programs, and returns the stderr."""
    done = mount.cli("diff", workdir / "old", workdir / "new", check=False, text=False, **options)
    assert done.returncode == 1, done.stderr
    (workdir / "patch").write_bytes(done.stdout)
    for command in ("git apply", "patch -sfp1 --fuzz=0 --no-backup-if-mismatch"):
        sh(f"rm -rf copy && cp -r old copy && cd copy && {command} <../patch", workdir)
        assert tree(workdir / "copy") == tree(workdir / "new")
    return done.stderr.decode()


@pytest.mark.unsanitized
def test_large_texts_under_a_memory_limit(mount, workdir):
    sh("mkdir old new; yes '' | head -c 30000000 >old/f; { echo x; cat old/f; echo y; } >new/f",
       workdir)
    done = mount.cli("diff", workdir / "old", workdir / "new", check=False, text=False,
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)))
    assert done.returncode == 1 and b"memory exhausted" in done.stderr, done.stderr
    assert done.stdout.endswith(b"\n+\n+y\n")


def test_the_single_hunk_applies(mount, workdir):
    lines = "".join(f"{number}\n" for number in range(20))
    texts = [None, "a", "a\n", "a\na\n", "a\nb", "\n", lines, lines + "end", "x" + lines,
             lines.replace("10\n", ""), lines.replace("5\n", "five\n"), "x" + lines + "end"]
    for folder in ("old", "new", "bin"):
        (workdir / folder).mkdir()
    for i, old in enumerate(texts):
        for j, new in enumerate(texts):
            for folder, text in (("old", old), ("new", new)):
                if text is not None:
                    (workdir / folder / f"{i}-{j}").write_text(text)
    (workdir / "bin/diff").write_text("#!/bin/sh\nkill -KILL $$\n")
    (workdir / "bin/diff").chmod(0o755)
    env = {**mount.env, "PATH": f"{workdir}/bin:{os.environ['PATH']}"}
    assert "one large hunk, as this machine's diff failed: Killed" in check_patch(mount, workdir,
                                                                                  env=env)
