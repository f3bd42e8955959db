"""The toolbox, the agent in each sandbox: one-shot commands and whole files."""

import http.client
import re
import secrets
import time

from ..hosted import (STRINGS, FileError, HostedService, file_response, read_file, timestamp,
                      write_file)
from ..server import HttpError, Response, route

TOOLBOX = "/toolbox/(?P<sandbox_id>[^/]+)"
DEFAULT_TIMEOUT = 10
FILE_STATUSES = {"no such file": 404, "permission denied": 403}


class Toolbox(HostedService):
    def error(self, request, status, message, headers=None):
        return HttpError(Response.json(
            {"statusCode": status, "error": http.client.responses[status], "message": message,
             "path": request.path, "timestamp": timestamp(time.time())}, status, headers))

    def authenticate(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.key}":
            raise self.error(request, 401, "Invalid credentials")

    def reach(self, request, sandbox_id):
        """Does what the proxy does. Returns the guest."""
        self.authenticate(request)
        with self.lock:
            self.advance()
            box = self.boxes.get(sandbox_id)
            if not box or box.state == "destroyed":
                raise self.error(request, 404, f"sandbox {sandbox_id} not found")
            if not box.is_up:
                raise self.error(request, 400, "bad request: failed to resolve container IP: "
                                               "no IP address found. Is the Sandbox started?")
            box.active = time.time()
            return box.guest

    @route("POST", f"{TOOLBOX}/process/execute", "exec")
    def execute(self, request, sandbox_id):
        guest = self.reach(request, sandbox_id)
        body = self.parse_body(request, {"command": str, "cwd": str, "envs": STRINGS,
                                         "timeout": int}, ["command"])
        env = body.get("envs", {})
        if not body["command"] or not all(re.fullmatch(r"[A-Za-z_]\w*", name) for name in env):
            raise self.error(request, 400, "empty command, or invalid environment variable name")
        command = "\n".join([*env.values(), body["command"]])
        self.commands.append(command)
        try:
            # The command is the shell's stdin, so a program that reads stdin eats the rest of it.
            done = guest.run([guest.shell], guest.workspace / body.get("cwd", ""), env,
                             body["command"].encode(), body.get("timeout", DEFAULT_TIMEOUT) or None,
                             merge_stderr=True)
        except OSError as error:
            return {"exitCode": -1, "result": f"fork/exec {guest.shell}: {error.strerror.lower()}"}
        if done.timed_out:
            raise self.error(request, 408, "command execution timeout")
        return {"exitCode": max(done.returncode, -1),
                "result": self.filter_output(command, done.stdout).decode(errors="replace")}

    @route("GET", f"{TOOLBOX}/(?P<which>work|user-home)-dir", "directory")
    def directory_of(self, request, sandbox_id, which):
        guest = self.reach(request, sandbox_id)
        return {"dir": str(guest.workspace if which == "work" else guest.home)}

    def read(self, request, guest, path):
        try:
            return read_file(guest, guest.workspace / path)
        except FileError as error:
            status = next((code for words, code in FILE_STATUSES.items() if words in str(error)),
                          400)
            raise self.error(request, status, str(error)) from None

    @route("GET", f"{TOOLBOX}/files/download", "download")
    def download(self, request, sandbox_id):
        data = self.read(request, self.reach(request, sandbox_id), request.query.get("path", ""))
        return file_response(request, data, compress=False)

    @route("POST", f"{TOOLBOX}/files/bulk-download", "download")
    def bulk_download(self, request, sandbox_id):
        guest = self.reach(request, sandbox_id)
        boundary, body = secrets.token_hex(20), b""
        for path in self.parse_body(request, {"paths": list}, ["paths"])["paths"]:
            try:
                name, part = "file", Response(200, self.read(request, guest, path))
            except HttpError as error:
                name, part = "error", error.response
            head = (f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"; '
                    f'filename="{path}"\r\nContent-Type: {part.content_type}\r\n\r\n')
            body += head.encode() + part.body + b"\r\n"
        return Response(200, body + f"--{boundary}--\r\n".encode(),
                        f"multipart/form-data; boundary={boundary}", compress=False)

    @route("POST", f"{TOOLBOX}/files/bulk-upload", "upload")
    def bulk_upload(self, request, sandbox_id):
        guest = self.reach(request, sandbox_id)
        paths, files, errors = {}, [], []
        for name, _, data in self.parse_form(request):
            entry, _, field = name.partition(".")
            if field == "path":
                paths[entry] = data.decode().strip()
            elif entry not in paths:
                errors.append(f"{entry}: missing .path metadata")
            else:
                try:
                    write_file(guest, guest.workspace / paths[entry], data)
                    files.append({"path": paths[entry], "bytes": len(data)})
                except FileError as error:
                    errors.append(str(error))
        if errors:
            return Response.json({"errors": errors, "files": files}, 400)
        return {"files": files}
