"""What is particular to the kubernetes adapter, on a real one-node cluster."""

import contextlib
import errno
import hashlib
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.mount import SOURCE_DIR, MountFailed
from harness.recovery import refused_changes
from harness.setups import VARIANTS, sample
from harness.tools import fails_with, make_source_tree, tree, wait_for
from servers import kubernetes

on_cluster = pytest.mark.backends("kubernetes")
CLOSED_PORT = "127.0.0.1:1"  # in the cluster's own network
MADE_BY_0_1 = SOURCE_DIR / "tests/support/fixtures/v1/kubernetes"
POLICY = "differentlyfs-no-network"
# The cluster has no kube-proxy. This stands in for it, at the address that pods have for the node.
NODE_FOR_PODS = "198.51.100.1"
SERVICE = f"""
import socket
server = socket.socket()
server.setsockopt(socket.SOL_IP, 15, 1)  # IP_FREEBIND: the address comes with the first pod
server.bind(("{NODE_FOR_PODS}", 0))
server.listen()
print(server.getsockname()[1], flush=True)
while True:
    server.accept()[0].close()
"""


def documented(kind):
    """The YAML of this kind on the adapter's page."""
    page = (SOURCE_DIR / "doc/providers/kubernetes.md").read_text()
    [block] = [block for block in re.findall(r"```yaml\n(.*?)```", page, re.S)
               if f"\nkind: {kind}\n" in block]
    return block


def template(workdir, name, **spec):
    path = workdir / f"{name}.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "PodTemplate",
                                "template": {"spec": spec}}))
    return path


def plain_pod(backend, name, *containers):
    return {"apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "namespace": backend.namespace},
            "spec": {"automountServiceAccountToken": False, "terminationGracePeriodSeconds": 1,
                     "containers": [{"name": container, "image": backend.image,
                                     "workingDir": "/work"} for container in containers]}}


def start_pod(backend, pod):
    backend.cluster.create(pod)
    backend.kubectl("wait", "--for=condition=Ready", "--timeout=120s",
                    f"pod/{pod['metadata']['name']}")


def kill(backend, pod):
    backend.kubectl("delete", "pod", pod["metadata"]["name"], "--force", "--grace-period=0")


def cut_connections(mount):
    """Kills each kubectl that the daemon runs, and returns how many there were."""
    killed = 0
    for children in Path(f"/proc/{mount.pid}/task").glob("*/children"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for pid in children.read_text().split():
                os.kill(int(pid), signal.SIGKILL)
                killed += 1
    return killed


def pod_name(sibling, name):
    scope = sibling["metadata"]["labels"]["differentlyfs/scope"]
    return f"dly-{name}-{hashlib.sha256(f'{scope} {name}'.encode()).hexdigest()[:12]}"


def refusal(make_mount, pools):
    with pytest.raises(MountFailed) as failure:
        make_mount(pools=pools)
    return str(failure.value)


def test_bad_keys_and_a_missing_program_are_named(make_mount, workdir):
    keys = {"adapter": "kubernetes", "trust": "private", "image": "x", "binary": workdir / "absent"}
    for key, value in ("namespace", "-A"), ("runtimeClass", "a/b"), ("cpus", "0"), ("memory", "1x"):
        assert f"key {key}: '{value}'" in refusal(make_mount, {"k": {**keys, key: value}})
    for key in "allowEgress", "disk":
        assert f"key {key}: 'lots'" in refusal(make_mount, {"k": {**keys, key: "lots"}})
    said = refusal(make_mount, {"k": {**keys, "image": None}})
    assert "Install kubectl" in said and "Set image" in said


def test_an_adapter_that_is_not_configured_never_runs_kubectl(make_mount, workdir):
    (workdir / "kubectl").write_text(f"#!/bin/sh\ntouch {workdir}/ran\n")
    (workdir / "kubectl").chmod(0o755)
    user = make_mount(start=False)
    said = user.cli("check", "kubernetes", check=False,
                    env={**user.env, "PATH": f"{workdir}:{user.env['PATH']}"}).stdout
    assert f"{workdir}/kubectl" in said and "Set image" in said
    assert not (workdir / "ran").exists()


@on_cluster
def test_what_the_cluster_lacks_or_refuses_is_named(make_mount, backend, workdir):
    (workdir / "empty").touch()
    (workdir / "broken").write_text("spec: [")
    cases = {
        "no current context": {"kubeconfig": workdir / "empty"},
        "no context '--help'": {"context": "--help"},
        'namespaces "nowhere" not found': {"namespace": "nowhere"},
        'RuntimeClass "absent" not found': {"runtimeClass": "absent"},
        'unknown field "spec.nodes"': {"podTemplate": template(workdir, "t", nodes={})},
        "it has hostNetwork": {"podTemplate": template(workdir, "host", hostNetwork=True)},
        "Write one Pod": {"podTemplate": workdir / "broken"},
        "may not get pods, list pods, create pods, delete pods, create pods/exec":
            {"kubeconfig": backend.cluster.kubeconfig("guest")},
    }
    said = refusal(make_mount, {f"k{number}": {**backend.pool_config(), **keys}
                                for number, keys in enumerate(cases.values())})
    assert [words for words in cases if words not in said] == [], said
    assert "Ask for the role in" in said and "Create it, or set the pool's namespace" in said

    (workdir / "down").write_text(
        backend.cluster.kubeconfig().read_text().replace(kubernetes.API, CLOSED_PORT))
    down = {**backend.pool_config(), "kubeconfig": workdir / "down"}
    guest = {**backend.pool_config(), "kubeconfig": backend.cluster.kubeconfig("guest")}
    user = make_mount(backend, pools={"down": down, "guest": guest}, start=False)
    reports = {report["pool"]: report for report in json.loads(
        user.cli("check", "--json", "kubernetes", "down", "guest", check=False).stdout)}
    assert {name: report["status"] for name, report in reports.items()} == {
        "kubernetes": "ready", "down": "unreachable", "guest": "lacking"}
    assert re.search(f"{CLOSED_PORT}.*Check the cluster", str(reports["down"]))
    assert re.search("may not get pods.*Ask for the role", str(reports["guest"]))
    assert CLOSED_PORT in make_mount(pools={"down": down}, options=["retry_timeout=1"]).log()
    assert backend.pods() == []


@on_cluster
def test_the_documented_role_and_template_are_enough(make_mount, backend, workdir):
    for kind in "Role", "Pod":
        (workdir / kind).write_text(documented(kind), encoding="utf-8-sig", newline="\r\n")
    backend.kubectl("create", "--validate=false", f"--filename={workdir}/Role")
    backend.kubectl("create", "rolebinding", "guest", "--role=differentlyfs", "--user=guest")
    backend.kubectl("label", "namespace", backend.namespace,
                    "pod-security.kubernetes.io/enforce=restricted")
    assert "violates PodSecurity" in refusal(make_mount, {"k": backend.pool_config()})
    backend.cluster.create({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass",
                            "metadata": {"name": backend.namespace},
                            "handler": kubernetes.OTHER_RUNTIME})
    kubeconfig = workdir / "kubeconfig"
    kubeconfig.write_text(backend.cluster.kubeconfig("guest").read_text())
    mount = make_mount(backend, keys={
        "kubeconfig": kubeconfig, "podTemplate": workdir / "Pod", "cpus": "0.5", "memory": "200m",
        "runtimeClass": backend.namespace})
    assert mount.cli("ls", "--all").stderr == ""
    elsewhere = {**json.loads(kubeconfig.read_text()), "current-context": "x"}
    kubeconfig.write_text(json.dumps(elsewhere))

    sandbox = mount.pool().create("A_b.")
    assert sandbox.must("id -u; echo $HOME; cd /sys/fs/cgroup; cat memory/memory.limit_in_bytes "
                        "cpu/cpu.cfs_quota_us").split() == ["1234", "/differently/home",
                                                            str(200 << 20), "50000"]
    runtime_id = backend.pod(sandbox)["status"]["containerStatuses"][0]["containerID"]
    assert (backend.cluster.box.directory / kubernetes.OTHER_RUNTIME / "k8s.io"
            / runtime_id.partition("://")[2]).exists()
    assert "serviceaccount" not in sandbox.must("cat /proc/self/mounts")

    orphan = sandbox.must("sleep 0.2 & echo $!").strip()
    wait_for(lambda: sandbox.exec(f"test -e /proc/{orphan}")["exit_code"] == 1)
    sandbox.remote("kill -KILL -1; kill 1", check=False)
    sandbox.must("echo work >f; echo home >~/f")
    sandbox.ctl("fork twin")
    assert mount.pool().sandbox("twin").must("cat f ~/f") == "work\nhome\n"
    assert mount.errors() == ""
    for line, capability in ("pause", "pause"), ("ttl 600", "move_ttl"):
        assert mount.pool().info()["capabilities"][capability] is False
        with fails_with(errno.ENOTSUP):
            sandbox.ctl(line)
    for name in "A_b.", "twin":
        mount.pool().sandbox(name).delete()
    assert backend.pods() == []


@on_cluster
@pytest.mark.options("retry_timeout=6")
def test_the_cluster_ends_and_fails_pods_and_says_why(make_mount, backend, workdir):
    small = template(workdir, "small", volumes=[{"name": "v", "emptyDir": {"sizeLimit": "1Mi"}}],
                     containers=[{"volumeMounts": [{"name": "v", "mountPath": "/small"}]}])
    bare = template(workdir, "bare", containers=[{"env": [{"name": "PATH", "value": "/none"}]}])
    keys = backend.pool_config()
    mount = make_mount(backend, pools={"huge": {**keys, "cpus": 5000},
                                       "bare": {**keys, "podTemplate": bare},
                                       "small": {**keys, "podTemplate": small}})
    pool, evicted = mount.pool(), mount.pool("small").create("evicted")
    evicted.must("head -c 2000000 /dev/zero >/small/f")
    os.mkdir(mount.pool("huge").path / "unscheduled")
    os.mkdir(mount.pool("bare").path / "shelless")
    for name, image in ("unpulled", f"{CLOSED_PORT}/absent:1"), ("option", "--help"):
        with fails_with(errno.EIO):
            pool.ctl(f"create {name} template={image}")
    reasons = {pool.sandbox("unpulled"): "(ErrImagePull|ImagePullBackOff): .*absent:1",
               pool.sandbox("option"): "InvalidImageName: .*--help",
               mount.pool("bare").sandbox("shelless"): '"sh": executable file not found',
               mount.pool("huge").sandbox("unscheduled"): "Unschedulable: .*Insufficient cpu"}

    def check_reasons():
        for sandbox, reason in reasons.items():
            sandbox.wait_status("error", 90)
            assert re.search(reason, sandbox.info()["reason"])

    check_reasons()
    brief = pool.create("brief", "ttl=600")
    process, pod = backend.first_process(brief), backend.pod(brief)
    mount.unmount()
    # A short TTL could pass before the pod has started, so a long one is brought forward.
    name = pod["metadata"]["name"]
    assert pod["spec"]["activeDeadlineSeconds"] == 610
    backend.kubectl("patch", "pod", name, '--patch={"spec":{"activeDeadlineSeconds":1}}')
    backend.kubectl("wait", "--for=jsonpath={.status.reason}=DeadlineExceeded", "--timeout=90s",
                    f"pod/{name}")
    wait_for(lambda: not process.exists())

    mount.start()
    reasons[evicted] = "Evicted: .*exceeds the limit"
    check_reasons()
    assert evicted.ask("exec true")["error"] == "sandbox_failed"
    assert pool.names() == ["option", "unpulled"]
    for sandbox in reasons:
        sandbox.delete()
    assert backend.pods() == []


@on_cluster
def test_a_lost_reply_makes_one_pod_and_a_thousand_are_one_call(mount, pool, backend, workdir):
    backend.wrap_kubectl(f"""case "$*" in *"create --raw"*) if mkdir {workdir}/lost 2>/dev/null
        then real "$@" >/dev/null; echo 'error: unexpected EOF' >&2; exit 1; fi; esac""")
    pool.create("box")
    [model] = backend.pods()
    assert (workdir / "lost").exists()
    spec = {**plain_pod(backend, "", "sandbox")["spec"], "schedulerName": "none"}
    names = [f"n{number}" for number in range(999)]
    backend.cluster.create(*[
        {"apiVersion": "v1", "kind": "Pod", "spec": spec, "metadata": {
            "namespace": backend.namespace,
            "name": pod_name(model, name), "labels": model["metadata"]["labels"],
            "annotations": {**model["metadata"]["annotations"], "differentlyfs/name": name}}}
        for name in names])

    backend.wrap_kubectl(f"echo call >>{workdir}/calls")
    pool.ctl("refresh")
    assert (workdir / "calls").read_text() == "call\n"
    assert pool.names() == sorted(["box", *names])
    assert pool.sandbox("n5").status() == "provisioning"


@on_cluster
@pytest.mark.parametrize("variant", [
    pytest.param(VARIANTS[name], id=name) for name in
    sample(["busybox", "gnu"], ["busybox_root", "gnu_root"])])
def test_large_input_and_copies_are_whole(make_mount, backend, workdir, variant):
    home = "/root" if variant.as_root else "/home/user"
    volume = f"{home}/a b/volume"
    pool = make_mount(backend, keys={"podTemplate": template(
        workdir, "t", volumes=[{"name": "v", "emptyDir": {}}],
        containers=[{"volumeMounts": [{"name": "v", "mountPath": volume}],
                     "env": [{"name": "HOME", "value": home}]}])}).pool()
    sandbox = pool.create("box")
    data, text = random.Random(1).randbytes(10_000_000), "input\n" * 500_000
    (sandbox.files / "big").write_bytes(data)
    sandbox.must("exec cat >input", stdin=text)
    assert (sandbox.root / "big").read_bytes() == data
    assert (sandbox.root / "input").stat().st_size == len(text)

    sandbox.must("mkdir -p d/empty; echo x >'d/-a b'; chmod 400 d/-*; ln d/-* .hard; "
                 "ln -s absent link; touch ./--help é '..$(x) *\n'; echo home >~/.f; "
                 "chmod 666 input; chmod 6755 big; chmod 2770 d/empty; chmod 555 d; "
                 f"mkdir -m 500 $(printf '\\377'); touch '{volume}/secret'")
    if not variant.as_root:
        sandbox.must("touch unreadable; chmod 0 unreadable")
        assert "unreadable" in sandbox.ask("snapshot snap")["message"]
        (sandbox.files / "unreadable").unlink()
    sandbox.ctl("snapshot snap")
    assert len(list(pool.mount.state_dir.glob("kubernetes/**/work.tar"))) == 1
    twin = pool.create("twin", "from=snap")
    assert twin.remote_tree() == sandbox.remote_tree()
    assert twin.must(f"cat ~/.f; stat -c %h .hard; ls '{volume}'") == "home\n2\n"


@on_cluster
def test_a_copy_that_is_cut_off_never_shows_as_running(make_mount, pool, sandbox, backend, workdir):
    sandbox.must("head -c 4000000 /dev/zero >big")
    backend.wrap_kubectl(f"""case "$*" in */differently/filling*)
        {{ dd bs=4096 count=500; touch {workdir}/half; until [ -e {workdir}/cut ]; do sleep .1; done
        }} | real "$@"; exit; esac""")
    other = make_mount(backend).pool()
    with subprocess.Popen(["sh", "-c", "echo fork half >ctl"], cwd=sandbox.path) as fork:
        try:
            wait_for((workdir / "half").exists, 60)
            wait_for(lambda: "running" in backend.pod(pool.sandbox("half"))["status"]
                     ["containerStatuses"][0]["state"])
            other.ctl("refresh")
            assert other.sandbox("half").status() == "provisioning"
        finally:
            (workdir / "cut").touch()
    assert fork.returncode != 0 and pool.sandbox("half").status() == "error"
    other.sandbox("half").wait_status("error")
    assert "interrupted" in other.sandbox("half").info()["reason"]
    assert list(pool.mount.state_dir.glob("kubernetes/**/work.tar")) == []


@on_cluster
def test_connections_cut_under_rsync_lose_nothing(mount, sandbox, backend, workdir):
    source = make_source_tree(workdir / "source", files=60, folders=10)
    (source / "lib3/big").write_bytes(random.Random(1).randbytes(12_000_000))
    root, refused = sandbox.root, workdir / "refused"
    refused.touch()
    with subprocess.Popen(["rsync", "-a", "--fsync", f"{source}/", sandbox.files]) as rsync:
        wait_for(lambda: any(path.is_file() for path in root.rglob("*")))
        backend.wrap_kubectl(f'echo >>{refused}; real --server=https://{CLOSED_PORT} "$@"; exit')
        assert cut_connections(mount) > 0
        wait_for(lambda: refused.stat().st_size > 2, 60)
        assert rsync.poll() is None
        backend.heal()
        wait_for(lambda: any(root.glob("lib3/.big*")) or (root / "lib3/big").exists(), 120)
        cut_connections(mount)
    assert rsync.returncode == 0
    sandbox.sync()
    assert sandbox.remote_tree() == tree(source)
    assert refused_changes(mount) == []


@on_cluster
def test_a_pod_killed_under_rsync_leaves_its_pending_changes(mount, sandbox, backend, workdir):
    source = make_source_tree(workdir / "source", files=400, folders=10)
    pod, old_id = backend.pod(sandbox), sandbox.info()["id"]
    with subprocess.Popen(["rsync", "-a", "--bwlimit=200", f"{source}/", sandbox.files],
                          stderr=subprocess.DEVNULL) as rsync:
        root = sandbox.root
        wait_for(lambda: any(path.is_file() for path in root.rglob("*")))
        sandbox.remote("kill -STOP -1")
        wait_for(lambda: sandbox.pool.stats()["pending_changes"] > 20)
        kill(backend, pod)
    assert rsync.returncode != 0
    wait_for(lambda: refused_changes(mount), 60)
    kept = {change["file"].read_bytes() for change in refused_changes(mount) if "file" in change}
    assert kept & {path.read_bytes() for path in source.rglob("*") if path.is_file()}
    assert f"{mount.state_dir}/refused/" in mount.errors()
    assert sandbox.pool.names() == []
    assert sandbox.pool.create("box").info()["id"] != old_id
    assert os.listdir(sandbox.files) == []


@on_cluster
def test_a_new_pod_of_the_same_name_is_left_alone(make_mount, pool, sandbox, backend):
    other = make_mount(backend).pool()
    assert other.names() == ["box"]
    pod = backend.pod(sandbox)
    kill(backend, pod)
    start_pod(backend, {**pod, "status": {}, "metadata": {
        key: pod["metadata"][key] for key in ("name", "namespace", "labels", "annotations")}})

    assert other.sandbox("box").ask("exec touch stray")["error"] == "not_found"
    sandbox.delete()
    pool.ctl("refresh")
    assert pool.sandbox("box").must("ls -A") == ""


@on_cluster
def test_a_template_saved_from_the_cluster_brings_no_token(make_mount, backend, workdir):
    model = plain_pod(backend, "model", "app")
    del model["spec"]["automountServiceAccountToken"]
    saved = backend.kubectl("create", "--validate=false", "--filename=-", "--dry-run=server",
                            "--output=yaml", body=model).stdout
    assert b"serviceAccountToken" in saved
    (workdir / "saved").write_bytes(saved)
    pool = make_mount(backend, keys={"podTemplate": workdir / "saved", "image": None}).pool()
    assert pool.create("box").must("pwd; grep -c serviceaccount /proc/mounts; :") == "/work\n0\n"


@on_cluster
def test_attach(mount, pool, backend):
    web = plain_pod(backend, "web", "app", "side")
    start_pod(backend, web)
    listed = mount.cli("ls", "--all").stdout
    assert "web:app" in listed and "web:side" in listed
    for given, number in ("absent", errno.ENOENT), ("web:absent", errno.ENOENT), \
            ("--all", errno.EINVAL), ("web/../x", errno.EINVAL):
        with fails_with(number):
            pool.ctl(f"attach x {given}")

    pool.ctl("attach app web")
    pool.ctl("attach side web:side root=/tmp")
    app, side = pool.sandbox("app"), pool.sandbox("side")
    (app.files / "f").write_text("app")
    (side.files / "f").write_text("side")
    mount.remount()
    assert (app.remote("cat /work/f"), side.remote("cat /tmp/f")) == ("app", "side")
    app.ctl("fork copy")
    assert tree(pool.sandbox("copy").files) == tree(app.files)
    os.kill(int(backend.first_process(app).name), signal.SIGKILL)
    wait_for(lambda: any(status["restartCount"] and status["ready"]
                         for status in backend.pod(app)["status"]["containerStatuses"]), 60)
    pool.ctl("refresh")
    (app.files / "restarted").write_text("yes")
    assert app.must("cat restarted; ls") == "yesrestarted\n"
    side.delete()
    assert backend.kubectl("exec", "web", "-c", "side", "--", "cat", "/tmp/f").stdout == b"side"

    mount.remount()
    assert pool.names() == ["app", "copy"]
    kill(backend, web)
    start_pod(backend, web)
    assert app.ask("exec touch stray")["error"] == "not_found"
    assert backend.kubectl("exec", "web", "--", "ls", "-A").stdout == b""


@on_cluster
def test_a_restart_keeps_the_files_and_is_reported(make_mount, backend, workdir):
    backend.cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "data": {"key": "mounted\n"},
                            "metadata": {"name": "keys", "namespace": backend.namespace}})
    sandbox = make_mount(backend, keys={"podTemplate": template(
        workdir, "t", volumes=[{"name": "v", "configMap": {"name": "keys"}}],
        containers=[{"workingDir": "/var",
                     "volumeMounts": [{"name": "v", "mountPath": "/home/user/a b/keys"}]}])
    }).pool().create()
    assert os.listdir(sandbox.files) == ["tmp"]
    sandbox.must("echo work >f; echo home >~/f; echo tmp >/tmp/f")
    assert not sandbox.info().get("last_stop")
    root = sandbox.root
    with ThreadPoolExecutor() as threads:
        greedy = threads.submit(sandbox.ask, {"op": "exec", "timeout": 60,
                                              "command": "echo once >>runs; sleep 600"})
        wait_for((root / "runs").exists)
        # As the kernel does at the memory limit, on cgroup v2.
        os.kill(int(backend.first_process(sandbox).name), signal.SIGKILL)
        assert greedy.result().get("exit_code") != 0
    assert sandbox.must("cat f ~/f /tmp/f runs ~/'a b'/keys/key; find ~ -name key").split() == [
        "work", "home", "tmp", "once", "mounted"]
    sandbox.pool.ctl("refresh")
    sandbox.wait_status("running")
    assert "exit code 137" in sandbox.info()["last_stop"]["message"]
    assert sandbox.errors().count("exit code 137") == 1


@on_cluster
def test_a_home_on_the_templates_volume_stays_the_home(make_mount, backend, workdir):
    sandbox = make_mount(backend, keys={"podTemplate": template(
        workdir, "t", volumes=[{"name": "v", "emptyDir": {}}],
        containers=[{"volumeMounts": [{"name": "v", "mountPath": "/home/user"}]}])
    }).pool().create()
    assert sandbox.must("echo kept >~/f; cat /home/user/f") == "kept\n"


@on_cluster
def test_a_new_pod_is_kept_from_autoscalers_and_has_its_disk(make_mount, backend):
    keys = backend.pool_config()
    pod = backend.pod(make_mount(backend).pool().create())
    assert {"karpenter.sh/do-not-disrupt": "true",
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"
            }.items() <= pod["metadata"]["annotations"].items()
    roomy = make_mount(backend, pools={"roomy": {**keys, "disk": "200m"}}).pool("roomy").create()
    resources = backend.pod(roomy)["spec"]["containers"][0]["resources"]
    assert resources["limits"] == resources["requests"] == {"ephemeral-storage": "200Mi"}


@on_cluster
def test_no_pod_is_made_without_a_policy_that_closes_its_network(make_mount, backend, workdir):
    (workdir / "Role").write_text(documented("Role").replace("[get, create]", "[get]"))
    backend.kubectl("create", "--validate=false", f"--filename={workdir}/Role")
    backend.kubectl("create", "rolebinding", "guest", "--role=differentlyfs", "--user=guest")
    guest = {**backend.pool_config(), "kubeconfig": backend.cluster.kubeconfig("guest")}
    mount = make_mount(backend, pools={"guest": guest, "open": {**guest, "allowEgress": "true"}})
    refused = mount.pool("guest").ask("create box")
    assert not refused["ok"] and backend.pods() == []
    printed = json.loads(re.search(r"{.*}", refused["message"])[0])
    selector = {"differentlyfs/network": "none"}
    denies_all = {"podSelector": {"matchLabels": selector}, "policyTypes": ["Ingress", "Egress"]}
    assert printed["spec"] == denies_all

    def is_selected(pool):
        labels = backend.pod(mount.pool(pool).create())["metadata"]["labels"]
        return selector.items() <= labels.items()

    assert not is_selected("open")
    backend.cluster.create(printed)
    assert is_selected("guest")
    backend.kubectl("patch", "networkpolicy", POLICY, '--patch={"spec":{"egress":[{}]}}')
    assert "was changed" in mount.pool().ask("create other")["message"]
    backend.kubectl("delete", "networkpolicy", POLICY)
    assert is_selected(None)
    assert json.loads(backend.kubectl("get", "networkpolicy", POLICY, "--output=json")
                      .stdout)["spec"] == denies_all


@on_cluster
@pytest.mark.parametrize("variant", [pytest.param(VARIANTS[name], id=name)
                                     for name in sample(["gnu"], ["busybox"])])
def test_a_live_check_fails_where_nothing_enforces_the_policy(rig, make_mount, backend, workdir):
    service = subprocess.Popen([*backend.cluster.box.network_prefix, sys.executable, "-c", SERVICE],
                               stdout=subprocess.PIPE, text=True)
    rig.cleanups += [service.communicate, service.terminate]
    address = {"HOST": NODE_FOR_PODS, "PORT": service.stdout.readline().strip()}
    user = make_mount(backend, start=False, keys={"maxConcurrency": 1, "podTemplate": template(
        workdir, "t", containers=[{"env": [{"name": f"KUBERNETES_SERVICE_{name}", "value": value}
                                           for name, value in address.items()]}])})
    done = user.cli("check", "kubernetes", "--live", "--json", check=False)
    failed = [step for step in json.loads(done.stdout)["steps"] if step["result"] == "failed"]
    assert done.returncode == 1 and [step["step"] for step in failed] == ["network"]
    assert "reached the cluster's API server" in failed[0]["message"]


@on_cluster
def test_the_defaults_in_a_kuberc_break_nothing(make_mount, backend):
    mount = make_mount(backend, start=False)
    defaults = {"get": {"output": "wide"}, "create": {"output": "name"}, "exec": {"tty": "true"},
                "delete": {"interactive": "true", "output": "name"}}
    (mount.home / ".kube").mkdir()
    (mount.home / ".kube/kuberc").write_text(json.dumps({
        "apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference",
        "defaults": [{"command": command, "options": [{"name": name, "default": value}
                                                      for name, value in options.items()]}
                     for command, options in defaults.items()]}))
    mount.options.append("retry_timeout=10")
    sandbox = mount.start().pool().create()
    assert sandbox.must("echo ran") == "ran\n"
    sandbox.delete()
    assert backend.pods() == []


def test_a_pod_that_waits_for_room_past_its_ttl_is_deleted_by_a_list(make_mount, workdir):
    pod = json.loads((MADE_BY_0_1 / "pod.json").read_text())
    pod["metadata"].update(uid="u", creationTimestamp="2020-01-01T00:00:00Z")
    pod["metadata"]["annotations"]["differentlyfs/ttl"] = "60"
    (workdir / "list").write_text(json.dumps(
        {"kind": "PodList", "items": [{**pod, "status": {"phase": "Pending"}}]}))
    (workdir / "config").write_text(json.dumps({
        "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": f"https://{CLOSED_PORT}"}}]}))
    (workdir / "kubectl").write_text(f"""#!/bin/sh
        case "$*" in "config view"*) cat {workdir}/config ;; *labelSelector*) cat {workdir}/list ;;
        *" delete "*) echo "$*" >>{workdir}/deleted ;; *) cat ;; esac""")
    (workdir / "kubectl").chmod(0o755)
    user = make_mount(start=False, pools={"kubernetes": {
        "adapter": "kubernetes", "trust": "private", "image": "x", "binary": workdir / "kubectl"}})
    assert json.loads(user.cli("ls", "--json", "kubernetes").stdout) == []
    assert f"/pods/{pod['metadata']['name']} " in (workdir / "deleted").read_text()


@on_cluster
def test_a_pool_stays_with_its_pods_when_kubectl_moves_on(make_mount, backend, workdir):
    config = json.loads(backend.cluster.kubeconfig().read_text())
    kubeconfig = workdir / "kubeconfig"

    def use(current, **namespaces):
        kubeconfig.write_text(json.dumps({**config, "current-context": current, "contexts": [
            {"name": name, "context": {"cluster": "test", "user": "admin", "namespace": namespace}}
            for name, namespace in namespaces.items()]}))

    elsewhere = f"{backend.namespace}-other"
    backend.cluster.add_namespace(elsewhere)
    use("first", first=backend.namespace)
    keys = {**backend.pool_config(), "kubeconfig": kubeconfig, "namespace": None}
    mount = make_mount(backend, keys=keys)
    mount.pool().create().must("echo kept >f")
    use("second", first=elsewhere, second=elsewhere)
    assert [row["name"] for row in json.loads(mount.cli("ls", "--json").stdout)] == ["box"]
    assert mount.remount().pool().sandbox("box").must("cat f") == "kept\n"

    use("second", second=elsewhere)
    assert "where the pool's pods were made" in mount.cli("check", "kubernetes", check=False).stdout
    assert mount.reload({"kubernetes": {**keys, "context": "second"}})
    assert mount.pool().names() == []


@on_cluster
def test_a_pod_and_a_snapshot_of_release_0_1_still_open(make_mount, backend):
    pod = json.loads((MADE_BY_0_1 / "pod.json").read_text())
    pod["metadata"]["namespace"] = backend.namespace
    start_pod(backend, pod)
    mount = make_mount(backend, start=False)
    shutil.copytree(MADE_BY_0_1 / "snapshots",
                    mount.state_dir / "kubernetes/test/kubernetes/.snapshots")
    pool = mount.start().pool()
    old = pool.sandbox("box")
    assert old.must("echo work >f; echo home >~/.f; echo $HOME") == "/home/user\n"
    old.ctl("fork twin")
    for copy in pool.sandbox("twin"), pool.create("copy", "from=snap"):
        assert copy.must("cat f ~/.f") == "work\nhome\n"
        assert backend.pod(copy)["metadata"]["labels"]["differentlyfs/network"] == "none"
    assert mount.errors() == ""
