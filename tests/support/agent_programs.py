"""Real agent programs from npm, each set up to ask only a scripted model and to report nothing."""

import concurrent.futures
import ctypes
import json
import os
import shutil
import subprocess
from pathlib import Path

from servers.images import AGENT_MODULES, claude_program

SCRIPTS = Path(__file__).with_name("agents")
CLONE_NEWNET = 0x40000000

QUIET_CLAUDE = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
QUIET_GEMINI = {"security": {"auth": {"selectedType": "gemini-api-key"}},
                "privacy": {"usageStatisticsEnabled": False},
                "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False}}
QUIET_CODEX = """check_for_update_on_startup = false
model_provider = "scripted"
analytics.enabled = false
model_providers.scripted = {{name = "scripted", base_url = "{url}/v1"}}
"""


def make_home(home, url):
    """Writes the programs' own settings, and returns their variables."""
    for name, text in {".gemini/settings.json": json.dumps(QUIET_GEMINI),
                       ".codex/config.toml": QUIET_CODEX.format(url=url)}.items():
        (home / name).parent.mkdir()
        (home / name).write_text(text)
    folders = [claude_program().parent, AGENT_MODULES / ".bin",
               Path(shutil.which("node")).parent]
    return {"HOME": str(home), "PATH": os.pathsep.join([*map(str, folders), "/usr/bin", "/bin"]),
            "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "unused", **QUIET_CLAUDE,
            "GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "unused",
            "GEMINI_CLI_TRUST_WORKSPACE": "true", "METADATA_SERVER_DETECTION": "none"}


def make_node_project(folder, *files):
    (folder / "node_modules").symlink_to(AGENT_MODULES)
    for file in files:
        shutil.copy(file, folder)


def with_only_loopback(function):
    """Calls it on a thread with a network namespace of its own, which all that it starts shares."""
    def call():
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "cannot make a network namespace")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        return function()

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()
