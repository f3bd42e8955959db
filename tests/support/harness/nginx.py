"""A real nginx that speaks TLS and HTTP/2 on loopback, and a private authority to sign for it."""

import collections
import datetime
import ipaddress
import shutil
import socket
import subprocess

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from . import SOURCE_DIR, wait_for

PEM = serialization.Encoding.PEM
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    log_format short '$server_protocol $connection $status';
    access_log access.log short;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port} ssl http2;
        ssl_certificate server.pem;
        ssl_certificate_key server.pem;
        client_max_body_size 0;
        keepalive_requests {requests_per_connection};
        location / {{
            proxy_pass {upstream};
            proxy_http_version 1.1;
            proxy_buffering off;
        }}
    }}
}}
"""

Entry = collections.namedtuple("Entry", "protocol connection status")


class Authority:
    def __init__(self, name="Private authority"):
        self._key, self._name = ec.generate_private_key(ec.SECP256R1()), name
        self.pem = self._sign(name, self._key, x509.BasicConstraints(True, None), 1)

    def _sign(self, name, key, extension, days_left):
        def distinguished(text):
            return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])

        end = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(days_left)
        return (x509.CertificateBuilder().subject_name(distinguished(name))
                .issuer_name(distinguished(self._name)).public_key(key.public_key())
                .serial_number(x509.random_serial_number()).add_extension(extension, False)
                .not_valid_before(end - datetime.timedelta(7)).not_valid_after(end)
                .sign(self._key, hashes.SHA256()).public_bytes(PEM))

    def issue(self, address="127.0.0.1", days_left=1):
        """A server's certificate, followed by its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([x509.DNSName(address) if address == "localhost"
                                             else x509.IPAddress(ipaddress.ip_address(address))])
        return self._sign("Server", key, names, days_left) + key.private_bytes(
            PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def _find_program():
    found = shutil.which("nginx", path=f"{SOURCE_DIR}/build-servers/usr/sbin:/usr/sbin")
    assert found, "nginx is missing; scripts/test unpacks it"
    return found


class Nginx:
    def __init__(self, directory, upstream, certificate, requests_per_connection=1000):
        self._directory = directory
        # nginx can bind beside a socket that does not listen, which keeps the port from others.
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind(("127.0.0.1", 0))
        port = self._socket.getsockname()[1]
        self.url = f"https://127.0.0.1:{port}"
        (directory / "server.pem").write_bytes(certificate)
        (directory / "access.log").touch()
        (directory / "nginx.conf").write_text(CONFIG.format(
            port=port, upstream=upstream, requests_per_connection=requests_per_connection))
        self._start()

    def _start(self):
        self._process = subprocess.Popen(
            [_find_program(), "-p", self._directory, "-c", "nginx.conf"], stdin=subprocess.DEVNULL)
        wait_for(self._listens, what="nginx to listen")

    def _listens(self):
        assert self._process.poll() is None, "nginx has ended"
        with socket.socket() as probe:
            return probe.connect_ex(self._socket.getsockname()) == 0

    def _kill(self):
        self._process.kill()
        self._process.wait()

    def crash(self):
        """Closes every connection with no goodbye, and goes on serving."""
        self._kill()
        self._start()

    def close(self):
        self._kill()
        self._socket.close()

    def log(self):
        lines = (self._directory / "access.log").read_text().splitlines()
        return [Entry(*line.split()) for line in lines]
