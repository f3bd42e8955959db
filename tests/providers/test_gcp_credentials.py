"""Google's credentials, tokens and connections, and the messages for a badly set up pool."""

import datetime
import errno
import ipaddress
import json
import os
import select
import socket
import socketserver
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from emulators.gcp.auth import private_key
from emulators.gcp.errors import oauth_error
from harness.mount import MountFailed
from harness.tools import fails_with

pytestmark = pytest.mark.backends("gcp")
TOKEN_KINDS = ("token", "sts", "impersonate", "metadata")


def token_requests(emulator):
    return [request.kind for request in emulator.requests(*TOKEN_KINDS)]


@pytest.fixture
def refusal(make_mount, backend):
    """Returns the message of a mount that must fail."""
    def mount(keys, **arguments):
        with pytest.raises(MountFailed) as failure:
            make_mount(backend, keys=keys, **arguments)
        return str(failure.value)
    return mount


def external_json(emulator):
    account = emulator.external_account()
    source = emulator.write_credentials({"id_token": emulator.subject_token}, "subject.json")
    return {**account, "workforce_pool_user_project": "q", "credential_source": {
        "file": str(source), "format": {"type": "json", "subject_token_field_name": "id_token"}}}


KINDS = {
    "key": (lambda e: e.service_account(), ["token"]),
    "user": (lambda e: e.authorized_user(), ["token"]),
    "external": (lambda e: e.external_account(), ["sts"]),
    "external-json": (external_json, ["sts"]),
    "external-impersonating": (
        lambda e: dict(e.external_account(), service_account_impersonation_url=e.impersonation_url),
        ["sts", "impersonate"]),
    "impersonated": (lambda e: {**e.impersonated(e.authorized_user()), "delegates": ["middle"]},
                     ["token", "impersonate"]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_gives_one_token_and_shows_no_secret(make_mount, backend, emulator, kind):
    make, exchanges = KINDS[kind]
    file = emulator.write_credentials(make(emulator))
    mount = make_mount(backend, keys={"credentials.file": file}, env={"G_MESSAGES_DEBUG": "all"})
    box = mount.pool().create("box")
    shown = box.must("env") + box.read("info") + json.dumps(mount.pool().info()) + mount.log()
    assert token_requests(emulator) == exchanges
    assert emulator.requests("exec")[-1].headers["Authorization"].endswith([*emulator.tokens][-1])
    assert [secret for secret in emulator.secrets() if secret in shown] == []
    if kind == "impersonated":
        assert emulator.requests("impersonate")[0].json()["delegates"] == ["middle"]
    if kind == "external-json":
        assert json.loads(emulator.requests("sts")[0].form()["options"]) == {"userProject": "q"}


@pytest.mark.parametrize("place", ["GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG", "home"])
def test_default_credentials_are_found_with_their_quota_project(make_mount, backend, emulator,
                                                                place):
    mount = make_mount(backend, keys={"credentials.file": None}, start=False)
    folder = mount.home / (".config/gcloud" if place == "home" else "elsewhere")
    folder.mkdir()
    file = folder / "application_default_credentials.json"
    file.write_text("\ufeff" + json.dumps({**emulator.authorized_user(), "quota_project_id": "q"}))
    if place != "home":
        mount.env[place] = str(folder if place == "CLOUDSDK_CONFIG" else file)
    mount.start().pool().ctl("refresh")
    assert {each.headers["x-goog-user-project"] for each in emulator.requests("list")} == {"q"}


def test_the_metadata_server_is_asked_only_if_the_pool_says_so(make_mount, backend, emulator,
                                                               refusal):
    env = {"GCE_METADATA_HOST": f"127.0.0.1:{emulator.port}"}
    message = refusal({"credentials.file": None}, env=env)
    assert "gcloud auth application-default login" in message and emulator.count() == 0
    make_mount(backend, keys={"credentials.file": None, "credentials.metadata": "true"},
               env=env).pool().create("box")
    assert token_requests(emulator) == ["metadata"]


def test_a_token_is_renewed_early_and_outlives_a_failed_renewal(make_mount, backend, emulator):
    emulator.token_seconds = 6
    pool = make_mount(backend).pool()
    pool.ctl("refresh")
    time.sleep(max(0, min(emulator.tokens.values()) - 2.8 - time.time()))
    rule = emulator.faults.add(lambda request: oauth_error("server_error", "busy", 503).response,
                               "token", nth=1)
    pool.ctl("refresh")
    assert rule.hits == 1
    assert {request.status for request in emulator.requests("list")} == {200}


def test_callers_share_the_one_renewal_of_a_revoked_token(sandbox, emulator):
    emulator.latency = 0.1
    emulator.tokens.clear()
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(sandbox.must, ["echo hi"] * 8)) == {"hi\n"}
    assert token_requests(emulator) == ["token", "token"]


def test_the_subject_token_is_read_again_for_each_exchange(make_mount, backend, emulator):
    file = emulator.write_credentials(emulator.external_account())
    pool = make_mount(backend, keys={"credentials.file": file}).pool()
    pool.ctl("refresh")
    emulator.subject_token = "the-next-subject-token"
    emulator.external_account()
    emulator.tokens.clear()
    pool.ctl("refresh")
    assert [request.status for request in emulator.requests("sts")] == [200, 200]


@pytest.mark.options("nocheck")
def test_a_wrong_key_says_what_to_do_and_a_new_one_needs_no_remount(make_mount, backend, emulator):
    file = emulator.write_credentials(emulator.service_account("wrong"))
    mount = make_mount(backend, keys={"credentials.file": file})
    with fails_with(errno.EACCES):
        os.mkdir(mount.pool().path / "box")
    for words in (str(file), "Invalid JWT Signature", "Put a current key"):
        assert words in mount.errors()
    emulator.write_credentials(emulator.service_account())
    mount.pool().create("box")


def test_a_missing_role_is_named(pool, emulator):
    emulator.denied = True
    with fails_with(errno.EACCES):
        pool.create("box")
    assert "roles/aiplatform.user" in pool.mount.errors()


@pytest.mark.options("nocheck")
@pytest.mark.pool(reasoningEngine="1")
def test_a_wrong_engine_names_the_keys_to_check(pool):
    assert "project, location and reasoningEngine" in pool.ask("create box")["message"]


def test_all_that_is_missing_is_named_at_once(make_mount, backend, emulator, refusal):
    keys = dict.fromkeys(["project", "region", "reasoningEngine", "template", "credentials.file"])
    message = refusal(keys)
    for words in ("project", "location", "reasoningEngine", "template", "credentials",
                  "differently admin gcp setup", "pools.conf"):
        assert words in message
    pool = make_mount(backend, keys=keys, options=["nocheck"]).pool()
    assert len(pool.info()["missing"]) == 5
    assert "reasoningEngine" in pool.ask("create box")["message"]
    assert emulator.count() == 0


@pytest.mark.parametrize("key, value, words", [
    ("trust", None, "external"),
    ("region", "global", "us-central1"),
    ("region", "x.invalid/", "not a region"),
    ("reasoningEngine", "../1", "full name"),
    ("reasoningEngine", "projects/p/locations/asia-east1/reasoningEngines/1", "location"),
    ("template", "1?x=y", "full name"),
    ("apiURL", "ftp://127.0.0.1", "https"),
    ("credentials.metadata", "true", "Remove one"),
])
def test_a_bad_value_stops_the_mount(refusal, emulator, key, value, words):
    message = refusal({key: value})
    assert key in message and words in message and emulator.count() == 0


@pytest.mark.parametrize("make, words", [
    (lambda e: "an API key", "not a JSON object"),
    (lambda e: {"type": "external_account_authorized_user"}, "external_account_authorized_user"),
    (lambda e: {**e.service_account(), "private_key": "garbled"}, "RSA key"),
    (lambda e: {**e.authorized_user(), "refresh_token": None}, "refresh_token is missing"),
    (lambda e: {**e.authorized_user(), "token_uri": "ftp://127.0.0.1"}, "token_uri"),
    (lambda e: {**e.external_account(), "credential_source": {"executable": {}}}, "executable"),
    (lambda e: e.impersonated(None), "source_credentials is missing"),
])
def test_a_bad_credentials_file_stops_the_mount(refusal, emulator, make, words):
    file = emulator.write_credentials(make(emulator))
    message = refusal({"credentials.file": file})
    assert str(file) in message and words in message and emulator.count() == 0


def test_connections_are_kept_alive_and_loopback_takes_no_proxy(make_mount, backend, make_backend,
                                                                emulator):
    proxy = make_backend("gcp").emulator
    box = make_mount(backend, env={"http_proxy": proxy.url}).pool().create("box")
    box.must("true")
    before = emulator.connections
    for _ in range(10):
        box.must("true")
    assert emulator.connections - before <= 1 and proxy.connections == 0


def write_certificate(path):
    key, now = private_key(), datetime.datetime.now(datetime.timezone.utc)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "emulator")])
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day = datetime.timedelta(1)
    certificate = (x509.CertificateBuilder().subject_name(name).issuer_name(name).serial_number(1)
                   .public_key(key.public_key()).not_valid_before(now - day)
                   .not_valid_after(now + day).add_extension(address, False)
                   .sign(key, hashes.SHA256()))
    path.write_bytes(certificate.public_bytes(serialization.Encoding.PEM) + key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
        serialization.NoEncryption()))


@pytest.fixture
def tls_port(emulator, workdir):
    """A port that speaks TLS in front of the emulator, with the certificate workdir/cert.pem."""
    write_certificate(workdir / "cert.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(workdir / "cert.pem")

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with context.wrap_socket(self.request, server_side=True) as near, \
                    socket.create_connection(("127.0.0.1", emulator.port)) as far:
                while True:
                    source = select.select([near, far], [], [])[0][0]
                    if not (data := source.recv(1 << 16)):
                        return
                    (far if source is near else near).sendall(data)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)
    server.daemon_threads = True
    server.handle_error = lambda request, address: None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server.server_address[1]
    server.shutdown()
    server.server_close()


@pytest.mark.options("nocheck")
def test_tls_is_verified(make_mount, backend, emulator, workdir, tls_port):
    def pool(host, **env):
        return make_mount(backend, keys={"apiURL": f"https://{host}:{tls_port}"}, env=env).pool()

    trusted = str(workdir / "cert.pem")
    for refused in (pool("127.0.0.1"), pool("localhost", SSL_CERT_FILE=trusted)):
        assert "Cannot verify the certificate" in refused.ask("create box")["message"]
    assert set(emulator.counts()) == {"token"}
    assert pool("127.0.0.1", SSL_CERT_FILE=trusted).create("box").must("echo hi") == "hi\n"
