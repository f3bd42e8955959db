/* One change to a sandbox's files. */
#pragma once

#include <glib.h>

/* The journal stores these numbers. */
typedef enum
{
  DFS_CHANGE_PUT = 0,    /* the whole file */
  DFS_CHANGE_PATCH = 1,  /* parts of it, and its size */
  DFS_CHANGE_APPEND = 2, /* bytes for wherever its end is */
  DFS_CHANGE_ATTRS = 3,
  DFS_CHANGE_MKDIR = 4,
  DFS_CHANGE_MKFIFO = 5,
  DFS_CHANGE_SYMLINK = 6,
  DFS_CHANGE_LINK = 7,
  DFS_CHANGE_RENAME = 8,
  DFS_CHANGE_UNLINK = 9,
  DFS_CHANGE_RMDIR = 10,
  DFS_CHANGE_KINDS,
} DfsChangeKind;

typedef enum
{
  DFS_CHANGE_HAS_MODE = 1 << 0,
  DFS_CHANGE_HAS_MTIME = 1 << 1,
  DFS_CHANGE_WAS_ABSENT = 1 << 2, /* as far as we knew, nothing was at the path */
  DFS_CHANGE_WAS_FILE = 1 << 3,   /* a file with old_size and old_mtime was there */
  DFS_CHANGE_GUARDED = 1 << 4,    /* refuse it if what was there is there no more */
  DFS_CHANGE_IN_PLACE = 1 << 5,   /* a PUT that must keep the inode */
  DFS_CHANGE_UNLOCK = 1 << 6,     /* make the file and its directories writable meanwhile */
  DFS_CHANGE_ON_DIR = 1 << 7,
  DFS_CHANGE_IN_DOUBT = 1 << 8, /* it may have landed, and must not be sent again */
} DfsChangeFlags;

/* Bytes of a file, and where the host keeps them. */
typedef struct
{
  guint64 offset;
  guint64 length;
  guint64 position; /* in fd */
  int fd;
  gpointer owner; /* of fd */
} DfsExtent;

typedef struct
{
  guint64 seq; /* rises with each change */
  DfsChangeKind kind;
  DfsChangeFlags flags;
  char *path;    /* "./…", as of this point in the order */
  char *source;  /* the old path of a RENAME or LINK, or a SYMLINK's target */
  char *keep_as; /* nullable: a scratch path for the file that this removes, which is still open */
  guint32 mode;
  gint64 mtime; /* nanoseconds */
  guint64 size;
  guint64 kept;    /* how much of the old content stays */
  GArray *extents; /* of DfsExtent, in order; only in the first three kinds */
  guint64 old_size;
  gint64 old_mtime;
} DfsChange;

void dfs_change_clear (DfsChange *self);
guint64 dfs_change_data_size (const DfsChange *self);
/* "Writing ./a", for messages. */
char *dfs_change_describe (const DfsChange *self);
/* Whether doing it twice harms nothing. */
gboolean dfs_change_is_repeatable (const DfsChange *self);

/* Returns: (nullable): the path that a RENAME or LINK starts from */
static inline const char *
dfs_change_origin (const DfsChange *self)
{
  return self->kind == DFS_CHANGE_RENAME || self->kind == DFS_CHANGE_LINK ? self->source : NULL;
}

/* Whether @path is @ancestor or lies below it. Either may be %NULL. */
gboolean dfs_path_is_within (const char *path, const char *ancestor);

gboolean dfs_extent_read (const DfsExtent *self, guint64 skip, void *buffer, gsize size,
                          GError **error);
