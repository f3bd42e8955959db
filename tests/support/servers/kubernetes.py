"""A real one-node Kubernetes: etcd, the API server, the scheduler, a kubelet and containerd.

It has no controller manager, which would cost more than all the rest when idle. So nothing cleans
up a namespace, and whoever makes one makes its service account too.
"""

import hashlib
import io
import json
import subprocess
import tarfile

from . import PROGRAMS, ServerError, shared
from .images import root_archive

API = "127.0.0.1:6443"  # in the box's own network
NODE_ADDRESS = "192.0.2.1"  # a node may not have a loopback address, so the box's lo gets this one
KUBECTL = PROGRAMS / "kubernetes/bin/kubectl"
OTHER_RUNTIME = "other"  # a handler for a RuntimeClass: runc, with its state in a folder so named
USERS = {"admin": "/O=system:masters/CN=admin", "guest": "/CN=guest"}  # a guest has no role
MACHINES = {"x86_64": "amd64", "aarch64": "arm64"}


def image_name(kind, as_root):
    return f"localhost/{kind}:{'root' if as_root else 'user'}"


def cluster():
    return Cluster(shared("kubernetes", _start))


class Cluster:
    def __init__(self, box):
        self.box = box

    def kubeconfig(self, user="admin"):
        return self.box.directory / f"{user}.kubeconfig"

    @property
    def program(self):
        """The arguments that run kubectl in the cluster's network."""
        return [*self.box.network_prefix, str(KUBECTL), f"--cache-dir={self.box.directory}/cache"]

    def kubectl(self, *words, body=None, check=True):
        """As the administrator. `body` goes to its stdin as JSON. The output is in bytes."""
        done = subprocess.run(
            [*self.program, f"--kubeconfig={self.kubeconfig()}", *map(str, words)],
            input=b"" if body is None else json.dumps(body).encode(), capture_output=True,
            env={"PATH": "/usr/bin:/bin", "HOME": str(self.box.directory)}, timeout=300)
        if check and done.returncode != 0:
            raise ServerError(f"kubectl {words}: {done.stderr.decode(errors='replace')}")
        return done

    def get(self, path):
        return json.loads(self.kubectl("get", f"--raw={path}").stdout)

    def create(self, *objects):
        self.kubectl("create", "--validate=false", "--filename=-",
                     body={"apiVersion": "v1", "kind": "List", "items": objects})

    def add_namespace(self, name):
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}},
                    {"apiVersion": "v1", "kind": "ServiceAccount",
                     "metadata": {"name": "default", "namespace": name}})

    def delete_pods(self, namespace):
        """Those that no scheduler looks at stay: they never run, and may be many."""
        self.kubectl("delete", f"--raw=/api/v1/namespaces/{namespace}/pods?gracePeriodSeconds=0"
                     "&fieldSelector=spec.schedulerName%3Ddefault-scheduler")


def _write(box, name, content):
    (box.directory / name).write_text(content if isinstance(content, str) else json.dumps(content))


def _make_credentials(box):
    def certify(name, subject, *options):
        box.run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                "-nodes", "-days", "2", "-subj", subject, "-keyout", f"{name}.key",
                "-out", f"{name}.crt", *options)

    certify("ca", "/CN=ca")
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    certify("server", "/CN=server", *signed,
            "-addext", f"subjectAltName=IP:127.0.0.1,IP:{NODE_ADDRESS}")
    for user, subject in USERS.items():
        certify(user, subject, *signed)
        _write(box, f"{user}.kubeconfig", {
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {
                "server": f"https://{API}", "certificate-authority": f"{box.directory}/ca.crt"}}],
            "users": [{"name": user, "user": {"client-certificate": f"{box.directory}/{user}.crt",
                                              "client-key": f"{box.directory}/{user}.key"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}]})


def _write_images(path, machine):
    """An archive as `docker save` writes. The default command lets one serve as the pause image."""
    with tarfile.open(path, "w") as archive:
        def add(name, value):
            content = json.dumps(value).encode()
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))

        manifest = []
        for kind in ("busybox", "gnu", "node"):
            layer = root_archive(kind)
            archive.add(layer, f"{kind}.tar")
            digest = hashlib.sha256(layer.read_bytes()).hexdigest()
            for as_root in (True, False):
                add(f"{kind}-{as_root}.json", {
                    "architecture": MACHINES[machine], "os": "linux",
                    "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
                    "config": {"Env": ["PATH=/usr/bin"], "User": "0" if as_root else "1000:1000",
                               "Cmd": ["sh", "-c", "trap exit TERM; sleep 99999 & wait"]}})
                manifest.append({"Config": f"{kind}-{as_root}.json", "Layers": [f"{kind}.tar"],
                                 "RepoTags": [image_name(kind, as_root)]})
        add("manifest.json", manifest)


def _start_containerd(box):
    (box.directory / "cni").mkdir()
    _write(box, "cni/test.conflist", {"cniVersion": "1.0.0", "name": "test", "plugins": [
        {"type": "ptp", "ipam": {"type": "host-local", "subnet": "198.51.100.0/24"}}]})
    cri = 'plugins."io.containerd.grpc.v1.cri"'
    _write(box, "containerd.toml", f"""
        version = 2
        root = "{box.directory}/containerd"
        [{cri}]
        sandbox_image = "{image_name('busybox', True)}"
        restrict_oom_score_adj = true  # root may lack CAP_SYS_RESOURCE
        disable_apparmor = true
        [{cri}.cni]
        bin_dir = "{PROGRAMS}/usr/lib/cni"
        conf_dir = "{box.directory}/cni"
        [{cri}.containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        [{cri}.containerd.runtimes.{OTHER_RUNTIME}]
        runtime_type = "io.containerd.runc.v2"
        [{cri}.containerd.runtimes.{OTHER_RUNTIME}.options]
        Root = "{box.directory}/{OTHER_RUNTIME}"
        """)
    box.spawn("containerd", "containerd", "--config=containerd.toml", "--log-level=warn")
    _write_images(box.directory / "images.tar", box.run("uname", "-m").stdout.strip())
    box.wait_until(lambda: box.run("ctr", "version"), "containerd")
    box.run("ctr", "--namespace=k8s.io", "images", "import", "images.tar")


def _start_api(box):
    box.spawn("etcd", "etcd", "--data-dir=/var/lib/etcd", "--unsafe-no-fsync",
              "--listen-client-urls=http://127.0.0.1:2379",
              "--advertise-client-urls=http://127.0.0.1:2379",
              "--listen-peer-urls=http://127.0.0.1:2380")
    box.spawn("apiserver", "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
              "--bind-address=127.0.0.1", f"--advertise-address={NODE_ADDRESS}",
              "--tls-cert-file=server.crt", "--tls-private-key-file=server.key",
              "--client-ca-file=ca.crt", "--authorization-mode=RBAC",
              "--service-account-issuer=https://127.0.0.1", "--service-account-key-file=server.crt",
              "--service-account-signing-key-file=server.key",
              "--service-cluster-ip-range=203.0.113.0/24", "--kubelet-certificate-authority=ca.crt",
              "--kubelet-client-certificate=admin.crt", "--kubelet-client-key=admin.key",
              "--kubelet-preferred-address-types=InternalIP",
              "--disable-admission-plugins=TaintNodesByCondition",  # no controller would untaint
              "--enable-priority-and-fairness=false", "--endpoint-reconciler-type=none",
              "--profiling=false")


def _start_node(box):
    _write(box, "kubelet.json", {
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "address": NODE_ADDRESS,
        "authentication": {"x509": {"clientCAFile": f"{box.directory}/ca.crt"}},
        "tlsCertFile": f"{box.directory}/server.crt",
        "tlsPrivateKeyFile": f"{box.directory}/server.key",
        "cgroupDriver": "cgroupfs", "cgroupsPerQOS": False, "enforceNodeAllocatable": [],
        # Without those cgroups, the kubelet now and then panics in its code for resizing a pod.
        "featureGates": {"InPlacePodVerticalScaling": False},
        "failSwapOn": False, "oomScoreAdj": 0, "makeIPTablesUtilChains": False, "resolvConf": "",
        # By default a fairly full disk would evict every pod, and then the images.
        "evictionHard": {"memory.available": "50Mi"}, "imageGCHighThresholdPercent": 100,
        "volumeStatsAggPeriod": "5s", "nodeStatusUpdateFrequency": "1m",
        "nodeLeaseDurationSeconds": 600})
    box.spawn("scheduler", "kube-scheduler", "--kubeconfig=admin.kubeconfig", "--secure-port=0",
              "--leader-elect=false")
    box.spawn("kubelet", "kubelet", "--config=kubelet.json", "--kubeconfig=admin.kubeconfig",
              f"--root-dir={box.directory}/kubelet", f"--node-ip={NODE_ADDRESS}",
              "--volume-plugin-dir=/var/lib/volume-plugins", "--housekeeping-interval=1m")


def _start(box):
    box.run("ip", "address", "add", f"{NODE_ADDRESS}/32", "dev", "lo")
    _make_credentials(box)
    _start_api(box)
    _start_containerd(box)
    kubectl = Cluster(box).kubectl
    box.wait_until(lambda: "Serving securely" in (box.directory / "apiserver.log").read_text()
                   and kubectl("get", "--raw=/readyz"), "the API server", 180)
    _start_node(box)
    box.wait_until(lambda: kubectl("wait", "--for=condition=Ready",
                                   f"node/{box.name}"), "the node", 180)
