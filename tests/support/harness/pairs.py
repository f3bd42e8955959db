"""The pairs of changes that touch the same file, name or folder. writers.py has the calls."""

from os import O_APPEND, O_CREAT, O_DIRECTORY, O_EXCL, O_RDWR, O_TRUNC, O_WRONLY

from .writers import Pair


def put(name, flags=O_TRUNC):
    return ("use", name, O_CREAT | flags, "write")


def pick(changes, *names):
    return {name: changes[name] for name in names}


def labelled(changes, label):
    return {f"{name} {label}": calls for name, calls in changes.items()}


def of_any_name(f):
    return {
        "create": [("use", f, O_CREAT)],
        "touch": [("use", f, O_CREAT, "futimens")],
        "create and write": [put(f, 0)],
        "rewrite": [put(f)],
        "append": [put(f, O_APPEND)],
        "rename onto": [("rename", "@", f)],
        "save by rename": [put(f"{f}.@", O_EXCL), ("rename", f"{f}.@", f)],
    }


def of_a_file(f):
    return {
        **of_any_name(f),
        "patch": [("use", f, 0, "pwrite")],
        "empty": [("truncate", f, "empty")],
        "shorten": [("truncate", f, "short")],
        "extend": [("truncate", f, "long")],
        "chmod": [("chmod", f)],
        "rename away": [("rename", f, "@.moved")],
        "link from": [("link", f, "@.link")],
        "remove": [("unlink", f)],
        "make anew": [("unlink", f), put(f, O_EXCL)],
    }


def of_a_free_name(f):
    return {
        **of_any_name(f),
        "O_EXCL": [put(f, O_EXCL)],
        "lock and rename": [put(f, O_EXCL), ("rename", f, "@")],
        "NOREPLACE": [("rename_noreplace", "@", f)],
        "link": [("link", "@", f)],
        "symlink": [("symlink", "@", f)],
        "the same symlink": [("symlink", "ours", f)],
        "mkdir": [("mkdir", f)],
        "mkdir and fill": [("mkdir", f), put(f"{f}/@")],
        "rename a folder onto": [("rename", "@.d", f)],
    }


def through_a_descriptor(f):
    return {
        "append": [("open", f, O_WRONLY | O_CREAT | O_APPEND), ("write",)],
        "patch": [("open", f, O_RDWR), ("pwrite",)],
        "empty": [("open", f, O_RDWR), ("ftruncate", "empty")],
        "shorten": [("open", f, O_RDWR), ("ftruncate", "short")],
        "chmod": [("open", f, O_RDWR), ("fchmod",)],
    }


FILE, FREE, HELD = of_a_file("f"), of_a_free_name("f"), through_a_descriptor("f")
THEIR_FILE = {
    **{name: calls for name, calls in FILE.items() if name not in ("create", "create and write")},
    "patch, keeping the mtime": [("patch_keeping_mtime", "f")],
    "make it a symlink": [("unlink", "f"), ("symlink", "@", "f")],
    "make it a folder": [("unlink", "f"), ("mkdir", "f")],
}
THEIR_FREE = pick(FREE, "create", "O_EXCL", "rename onto", "link", "symlink",
                  "the same symlink", "mkdir", "mkdir and fill")
MAIN_KINDS = ("rewrite", "append", "patch", "shorten", "chmod", "rename away", "save by rename",
              "remove")
THEIR_LINKED = {**pick(FILE, "append", "rename away", "save by rename", "remove"),
                **labelled(pick(of_a_file("h"), *MAIN_KINDS), "(other link)")}
INSIDE = {
    **pick(of_a_file("d/f"), "rewrite", "append", "chmod", "rename away", "remove"),
    "create inside": [put("d/@")],
    "mkdir inside": [("mkdir", "d/@")],
    "rename into": [("rename", "@", "d/@")],
}
FOLDER = {
    "rename the folder": [("rename", "d", "@.moved")],
    "chmod the folder": [("chmod", "d")],
    "remove the folder": [("unlink", "d/f"), ("rmdir", "d")],
    "swap the folder": [("rename", "d", "@.moved"), ("rename", "@.d", "d")],
}
THEIR_FOLDER = {**FOLDER, "make it a symlink": [("rename", "d", "@.moved"),
                                                ("symlink", "@.d", "d")]}
EMPTY_FOLDER = {
    **pick(INSIDE, "create inside", "mkdir inside"),
    "rmdir": [("rmdir", "d")],
    "rename a folder onto": [("rename", "@.d", "d")],
    "make it a file": [("rmdir", "d"), put("d")],
}
SYMLINK = {
    **pick(FILE, "append", "rename away", "save by rename", "remove"),
    "point it elsewhere": [("symlink", "@", "@.new"), ("rename", "@.new", "f")],
}
HELD_CHANGING = {"rewrite": [("open", "f", O_WRONLY | O_CREAT | O_TRUNC), ("write",)]}
HELD_NEW = {**HELD_CHANGING, **pick(HELD, "append"),
            "O_EXCL": [("open", "f", O_WRONLY | O_CREAT | O_EXCL), ("write",)]}
HELD_INSIDE = {**pick(through_a_descriptor("d/f"), "append", "patch", "chmod"),
               "openat": [("open", "d", O_DIRECTORY), ("create_at", "new")],
               "unlinkat": [("open", "d", O_DIRECTORY), ("unlink_at", "f")]}

# Each row is some of their changes and some of ours. No such pair may be refused.
ANY_CONTENT = ("create", "touch", "rewrite", "append", "rename onto", "save by rename")
HARMLESS_TO_A_FILE = [
    (("touch", "rewrite", "append", "patch", "empty", "shorten", "extend", "chmod", "link from"),
     (*ANY_CONTENT, "empty", "chmod", "rename away", "link from", "remove")),
    (("chmod", "link from"), ("patch", "shorten", "extend")),
    (("rename onto", "save by rename", "remove"), ("rename onto", "save by rename")),
]
HARMLESS = {
    "file": HARMLESS_TO_A_FILE,
    # The kernel does not tell through which link an open file's chmod came.
    "linked file": [(("append", "append (other link)", "chmod (other link)"), ("chmod",)),
                    (("append", "append (other link)", "chmod (other link)",
                      "rename away (other link)", "save by rename (other link)",
                      "remove (other link)"),
                     ("rewrite", "append", "rename away", "save by rename", "remove"))],
    "free name": [(("create", "O_EXCL", "rename onto", "link"), ANY_CONTENT)],
    "folder": [(("chmod the folder",), (*INSIDE, *HELD_INSIDE)),
               (tuple(INSIDE), ("rename the folder", "chmod the folder"))],
    "empty folder": [(("create inside", "mkdir inside"), ("create inside", "mkdir inside"))],
    "symlink": [(("append",), tuple(SYMLINK))],
}

SOURCES = ("ours", "theirs")
FOLDERS = (*SOURCES, "ours.d/", "theirs.d/", "theirs.d/f")
ENTRIES = {
    "file": (*SOURCES, "f"),
    "linked file": ("f", "h=f"),
    "free name": (*SOURCES, "ours.d/"),
    "folder": (*FOLDERS, "d/", "d/f"),
    "empty folder": (*FOLDERS, "d/"),
    "symlink": (*SOURCES, "target", "f->target"),
}


def cross(scene, theirs, ours, **timing):
    return [Pair(f"{scene}: they {their_name}, we {our_name}", ENTRIES[scene], tuple(their_calls),
                 tuple(our_calls),
                 not any(their_name in row[0] and our_name in row[1] for row in HARMLESS[scene]),
                 **timing)
            for their_name, their_calls in theirs.items() for our_name, our_calls in ours.items()]


BY_NAME = [
    *cross("file", THEIR_FILE, FILE),
    *cross("linked file", THEIR_LINKED, pick(FILE, *MAIN_KINDS)),
    *cross("free name", THEIR_FREE, FREE),
    *cross("folder", THEIR_FOLDER, {**INSIDE, **FOLDER}),
    *cross("folder", INSIDE, FOLDER),
    *cross("empty folder", EMPTY_FOLDER, EMPTY_FOLDER),
    *cross("symlink", SYMLINK, SYMLINK),
]
BY_DESCRIPTOR = [
    *cross("file", THEIR_FILE, HELD, early=1, settled=1),
    *cross("linked file", THEIR_LINKED, HELD, early=1, settled=1),
    *cross("folder", THEIR_FOLDER, HELD_INSIDE, early=1, settled=1),
    *cross("file", THEIR_FILE, HELD_CHANGING, early=1),
    *cross("free name", THEIR_FREE, HELD_NEW, early=1),
]
