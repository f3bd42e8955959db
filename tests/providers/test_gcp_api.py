"""`admin gcp setup`, and every request of the adapter against Google's description of its API."""

import base64
import json
import os
import re
from pathlib import Path

import pytest

from emulators.gcp.errors import api_error
from emulators.gcp.model import Timing

pytestmark = pytest.mark.backends("gcp")
DISCOVERY = os.environ.get("DFS_GCP_DISCOVERY")
JSON_TYPES = {"string": str, "boolean": bool, "integer": int, "array": list, "object": dict}


@pytest.fixture
def set_up(make_mount, emulator):
    """Runs the command, and returns how it ended."""
    home = make_mount(env={"GOOGLE_APPLICATION_CREDENTIALS": str(emulator.key_file)}, start=False)
    return lambda *words, **options: home.cli(
        "admin", "gcp", "setup", "--project", "demo-project", "--location", "us-central1",
        "--api-url", emulator.url, *words, **options)


@pytest.mark.emulator(empty=True, timing=Timing(template=0.5))
def test_setup_makes_each_thing_once_although_replies_are_lost(set_up, emulator):
    rules = [emulator.faults.add("lost", kind, nth=1)
             for kind in ("create_engine", "create_template")]
    first = set_up()
    [engine] = emulator.collection("reasoningEngines")
    [template] = emulator.collection("sandboxEnvironmentTemplates")
    assert [rule.hits for rule in rules] == [1, 1] and template.state == "ACTIVE"
    assert f"reasoningEngine={engine.id}" in first.stdout
    assert f"template={template.id}" in first.stdout
    assert set_up().stdout == first.stdout

    assert template.id not in set_up("--internet").stdout
    assert emulator.count("create_engine") == 1
    assert [request.json()["egressControlConfig"]["internetAccess"]
            for request in emulator.requests("create_template")] == [False, True]


@pytest.mark.emulator(empty=True, timing=Timing(template=0.5))
@pytest.mark.slow
def test_setup_goes_by_the_list_if_an_operation_is_not_found(set_up, emulator):
    rule = emulator.faults.add(
        lambda request: api_error("NOT_FOUND", "The operation is not found.").response, "poll")
    done = set_up()
    [template] = emulator.collection("sandboxEnvironmentTemplates")
    assert rule.hits > 0 and f"template={template.id}" in done.stdout


def test_setup_tells_why_a_template_failed(set_up, emulator):
    set_up()
    emulator.timing.template = 0.3
    emulator.operation_errors.append((10, "not in this region"))
    done = set_up("--internet", check=False)
    assert done.returncode != 0 and "not in this region" in done.stderr


def methods_of(resource):
    yield from resource.get("methods", {}).values()
    for child in resource.get("resources", {}).values():
        yield from methods_of(child)


def check_value(document, schema, value):
    assert not schema.get("readOnly")
    schema = document["schemas"].get(schema.get("$ref"), schema)
    assert isinstance(value, JSON_TYPES[schema["type"]]), (value, schema)
    assert value in schema.get("enum", [value])
    if schema.get("format") == "byte":
        base64.b64decode(value, validate=True)
    if schema.get("format") == "google-duration":
        assert re.fullmatch(r"\d+(\.\d+)?s", value)
    if isinstance(value, list):
        for item in value:
            check_value(document, schema["items"], item)
    if isinstance(value, dict):
        for key, member in value.items():
            check_value(document, schema["properties"][key], member)


def check_request(document, request):
    [method] = [each for each in methods_of(document) if each["httpMethod"] == request.method
                and re.fullmatch(re.sub(r"\{\w+\}", "[^/:]+", each["flatPath"]), request.path[1:])]
    parameters = {**document["parameters"], **method["parameters"]}
    assert all(parameters[name]["location"] == "query" for name in request.query)
    if "request" in method:
        check_value(document, method["request"], request.json())
    else:
        assert request.body == b""


@pytest.mark.skipif(not DISCOVERY, reason="DFS_GCP_DISCOVERY names no discovery document")
def test_every_request_is_as_the_discovery_document_describes(set_up, pool, emulator):
    emulator.keep_bodies = True
    emulator.limits.page = 1
    set_up("--internet")
    box = pool.create("box", "ttl=900")
    for line in ("must true", "snapshot snap ttl=900", "fork twin", "pause", "resume"):
        box.ctl(line)
    os.unlink(pool.path / ".snapshots/snap")
    box.delete()

    requests = [request for request in emulator.requests() if request.kind != "token"]
    assert {request.kind for request in requests} >= {
        "list_engines", "create_engine", "list_templates", "create_template", "poll", "list", "get",
        "create", "delete", "exec", "pause", "resume", "snapshot", "list_snapshots", "get_snapshot",
        "delete_snapshot"}
    assert any("pageToken" in request.query for request in requests)
    document = json.loads(Path(DISCOVERY).read_text())
    for request in requests:
        check_request(document, request)
