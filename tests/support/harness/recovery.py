"""What a mount keeps for its user when changes cannot land."""

import json
import re
from pathlib import Path


def kept_files(mount):
    """The contents of every file at the places that `errors` names."""
    places = re.findall(re.escape(f"{mount.state_dir}/refused/") + r"[^\s,;'\")]+", mount.errors())
    paths = [Path(place.rstrip(".:")) for place in places]
    return [file.read_bytes() for path in paths for file in [path, *path.rglob("*")]
            if file.is_file()]


def refused_folders(mount):
    return sorted(mount.state_dir.glob("refused/*/*/*"))


def refused_changes(mount):
    """The lines of every changes.jsonl, with `file` as a whole path."""
    return [{**change, "file": index.parent / change["file"]} if "file" in change else change
            for index in mount.state_dir.glob("refused/*/*/*/changes.jsonl")
            for change in map(json.loads, index.read_text().splitlines())]


def journal_logs(mount):
    return list(mount.state_dir.glob("journal/*/log"))
