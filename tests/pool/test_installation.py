"""The default installation."""

import hashlib
import json
import subprocess

from harness.mount import program


def test_it_outlasts_a_new_host_name(make_mount):
    user = make_mount(config=False, start=False)

    def on_host(name, *words):
        return subprocess.run(
            ["unshare", "--map-root-user", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', name,
             program("differently"), *words],
            env=user.env, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout

    on_host("first", "create", "local/box")
    assert [one["name"] for one in json.loads(on_host("second", "ls", "--json"))] == ["box"]
    # As in every earlier release.
    name = "root-" + hashlib.sha256(b"root@first").hexdigest()[:8]
    [kept] = user.state_dir.glob("installation/*")
    assert kept.read_text() == f"1 {name}\n" and (user.state_dir / "local" / name).is_dir()

    kept.write_text(f"2 {name} more\n")
    on_host("third", "rm", "local/box")
    assert kept.read_text() == f"2 {name} more\n"
