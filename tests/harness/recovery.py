"""What a mount keeps for its user when changes cannot land."""

import re
from pathlib import Path


def kept_files(mount):
    """The contents of every file at the places that `errors` names."""
    places = re.findall(re.escape(f"{mount.state_dir}/refused/") + r"[^\s,;'\")]+", mount.errors())
    paths = [Path(place.rstrip(".:")) for place in places]
    return [file.read_bytes() for path in paths for file in [path, *path.rglob("*")]
            if file.is_file()]


def journal_logs(mount):
    return list(mount.state_dir.glob("journal/*/log"))
