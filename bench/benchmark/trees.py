"""Trees of real files, from packages that the machine has."""

import base64
import random
import shutil
from pathlib import Path

from .workloads import require, shell

LARGE_BYTES = 32 << 20
EDITS = 5
COMMIT = ("git init -q && git add -A && "
          "git -c gc.auto=0 -c user.name=bench -c user.email=bench@localhost commit -qm all")


def find_npm() -> Path:
    program = shutil.which("npm")
    require(program, "the trees are made of npm's files: install npm")
    return Path(str(program)).resolve().parents[1]


def find_folder(pattern: str, package: str) -> Path:
    found = sorted(Path("/usr").glob(pattern))
    require(found, f"the trees are made of the files in /usr/{pattern}: install {package}")
    return found[-1]


def copy(source: Path, target: Path) -> None:
    shutil.copytree(source, target, ignore_dangling_symlinks=True,
                    ignore=shutil.ignore_patterns("__pycache__", "config-3*"))


def make_wide(root: Path) -> None:
    copy(find_npm(), root / "npm")
    copy(find_folder("lib/python3.*", "python3"), root / "python")
    copy(find_folder("share/vim/vim[0-9]*", "vim"), root / "vim")


def make_deep(root: Path) -> None:
    """npm, with each package moved into one of the few before it, and all as loose git objects."""
    copy(find_npm(), root)
    rng, homes = random.Random(1), [root]
    for package in sorted((root / "node_modules").iterdir()):
        home = rng.choice(homes[-40:]) / "node_modules"
        home.mkdir(exist_ok=True)
        if package.is_dir() and not (home / package.name).exists():
            package = package.rename(home / package.name)
            homes.append(package)
    shell(COMMIT, root)


def make_large(root: Path) -> None:
    root.mkdir()
    text = base64.encodebytes(random.Random(1).randbytes(LARGE_BYTES))
    (root / "large").write_bytes(text[:LARGE_BYTES])


def make_edited(original: Path, root: Path) -> None:
    """A copy, with a line put in the middle of a few files."""
    shell('cp -a "$SOURCE" .', root.parent, original)
    files = sorted(path for path in root.rglob("*") if path.is_file() and ".git" not in path.parts)
    for path in random.Random(1).sample(files, min(EDITS, len(files))):
        data = path.read_bytes()
        path.write_bytes(data[:len(data) // 2] + b"an inserted line\n" + data[len(data) // 2:])


def describe(root: Path) -> str:
    paths = list(root.rglob("*"))
    sizes = [path.stat().st_size for path in paths if path.is_file()]
    depth = max(len(path.relative_to(root).parts) for path in paths)
    return (f"{len(sizes):,} files in {len(paths) - len(sizes):,} folders, {depth} deep, "
            f"{sum(sizes) / (1 << 20):.0f} MiB")
