"""TLS and HTTP/2, through a real nginx in front of an emulator."""

import json
import random
import re

import pytest

from harness.nginx import Authority, Nginx

pytestmark = pytest.mark.backends("e2b")

MIB = 1 << 20


@pytest.fixture
def authority():
    return Authority()


@pytest.fixture
def behind_nginx(rig, make_mount, backend, emulator, authority, workdir):
    """Returns nginx, and a mount that goes through it and has not been started."""
    def make(certificate=None, trusted=True, **options):
        nginx = Nginx(rig.new_directory("nginx"), emulator.url, certificate or authority.issue(),
                      **options)
        rig.cleanups.append(nginx.close)
        keys = {key: value.replace(emulator.url, nginx.url)
                for key, value in backend.pool_config().items() if key.endswith("URL")}
        if backend.name == "daytona":
            emulator.toolbox_url = f"{nginx.url}/toolbox"
        (workdir / "authority.pem").write_bytes(authority.pem)
        env = {"SSL_CERT_FILE": str(workdir / "authority.pem")} if trusted else {}
        return nginx, make_mount(backend, keys=keys, env=env, start=False)
    return make


@pytest.mark.parametrize("backend_name, requests_per_connection",
                         [("gcp", 1000), ("daytona", 1000), ("e2b", 1000), ("e2b", 3)])
def test_all_of_a_pool_works_with_a_private_authority(behind_nginx, backend, emulator,
                                                      requests_per_connection):
    nginx, user = behind_nginx(requests_per_connection=requests_per_connection)
    user.cli("check", backend.name, "--live")
    log = nginx.log()
    assert {entry.protocol for entry in log} == {"HTTP/2.0"}
    assert len(log) >= emulator.count("exec", "upload", "download", "create") > 20
    assert len({entry.connection for entry in log}) < len(log) * 0.6


@pytest.mark.options("retry_timeout=1")
@pytest.mark.parametrize("fault", ["untrusted", "forged", "other address", "expired"])
def test_nothing_is_sent_to_a_wrong_certificate(behind_nginx, authority, emulator, fault):
    certificate = {"untrusted": authority.issue(), "forged": Authority().issue(),
                   "other address": authority.issue(address="127.0.0.2"),
                   "expired": authority.issue(days_left=-1)}[fault]
    nginx, user = behind_nginx(certificate, trusted=fault != "untrusted")
    done = user.cli("check", "e2b", "--json", check=False)
    unmet, = [each for each in json.loads(done.stdout)[0]["requirements"] if not each["met"]]
    assert re.search(f"(certificate of|TLS handshake with) {nginx.url}", unmet["detail"])
    assert "SSL_CERT_FILE" in unmet["remedy"] and done.returncode == 1
    assert nginx.url in user.start().pool().ask("create box")["message"]
    assert nginx.log() == emulator.requests() == []


@pytest.mark.backends("emulated")
@pytest.mark.parametrize("ending", ["connection", "stream"])
def test_a_request_that_is_cut_off_has_its_effect_once(behind_nginx, emulator, ending):
    nginx, mount = behind_nginx()

    def cut_off_next(*kinds):
        """The emulator carries the request out either way."""
        def crash_once(request):
            if not hit:
                hit.append(request)
                if ending == "connection":
                    nginx.crash()
            return True

        hit = []
        rules.append(emulator.faults.add("cut", kinds, nth=1, when=crash_once))

    rules, data = [], random.Random(1).randbytes(2 * MIB)
    pool = mount.start().pool()
    cut_off_next("create")
    sandbox = pool.create()
    cut_off_next("exec")
    assert sandbox.must("echo once >>log; cat log") == "once\n"
    cut_off_next("exec", "upload")
    (sandbox.files / "big").write_bytes(data)
    sandbox.sync()
    assert (sandbox.root / "big").read_bytes() == data

    mount.remount()
    assert (sandbox.files / "big").stat().st_size == len(data)
    cut_off_next("exec", "download")
    assert (sandbox.files / "big").read_bytes() == data
    assert [rule.hits for rule in rules] == [1] * 4 and len(emulator.sandboxes()) == 1


def test_an_idle_connection_that_was_closed_costs_no_error(behind_nginx, emulator):
    nginx, mount = behind_nginx()
    sandbox = mount.start().pool().create()
    nginx.crash()
    assert sandbox.must("echo once >>log; cat log") == "once\n" and mount.errors() == ""
