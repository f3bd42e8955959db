"""A terminal window, as a tmux server of its own."""

import re
import subprocess

from .tools import wait_for

PROMPT = "host>"


class Window:
    def __init__(self, directory, env, folder, rows=30, columns=100):
        self.directory, self.asked = directory, 0
        self.env = {**env, "SHELL": "/bin/sh"}
        self.tmux("new-session", "-d", "-x", columns, "-y", rows, "-c", folder,
                  "env", f"PS1={PROMPT} ", "bash", "--norc", "--noprofile")
        self.expect(PROMPT)

    def tmux(self, *arguments, check=True, **options):
        command = ["tmux", "-u", "-S", self.directory / "socket", "-f", "/dev/null", *arguments]
        return subprocess.run(list(map(str, command)), env=self.env, cwd="/", check=check,
                              capture_output=True, text=True, errors="replace", timeout=60,
                              **options).stdout

    def press(self, *keys):
        """By tmux's names, such as C-c."""
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def enter(self, line):
        self.type(line + "\r")

    def paste(self, text):
        self.tmux("load-buffer", "-", input=text)
        self.tmux("paste-buffer")

    def resize(self, rows, columns):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def text(self):
        return self.tmux("capture-pane", "-p", "-J")

    def expect(self, pattern, timeout=60):
        try:
            return wait_for(lambda: re.search(pattern, self.text(), re.M), timeout, repr(pattern))
        except AssertionError as error:
            raise AssertionError(f"{error}; the window shows:\n{self.text()}") from None

    def enter_sandbox(self, command="differently shell"):
        """Returns at a prompt there. The end of `command` shows as "left with CODE"."""
        self.enter(f"clear; {command}; echo left with $?")
        self.expect(r"[$#] *$(?<!with \$)")
        self.enter("PS1='box''> '")
        self.expect("box> *$")

    def ask(self, command):
        """Runs a command that prints one line, and returns that."""
        self.asked += 1
        self.enter(f'echo "answer {self.asked}"=$({command})=')
        return self.expect(rf"answer {self.asked}=(.*)=")[1]

    def close(self):
        self.tmux("kill-server", check=False)
