/* One member of a tree that travels to or from a sandbox. */
#pragma once

#include "base/error.h"

typedef enum
{
  DFS_ENTRY_FILE,
  DFS_ENTRY_FOLDER,
  DFS_ENTRY_SYMLINK,
  DFS_ENTRY_HARD_LINK, /* another name for an earlier entry */
  DFS_ENTRY_FIFO,
} DfsEntryKind;

typedef struct
{
  DfsEntryKind kind;
  const char *path;   /* relative, with no empty, "." or ".." part; only the top folder is "." */
  const char *target; /* a symlink's text, which may lead anywhere; or a hard link's earlier path */
  guint mode;         /* permissions, never with a set-ID bit */
  gint64 mtime;       /* nanoseconds */
  guint64 size;       /* of a file */
} DfsTreeEntry;

/* What has been carried so far. Any thread may read it. */
typedef struct
{
  _Atomic guint64 files; /* all entries but folders */
  _Atomic guint64 bytes;
} DfsTally;
