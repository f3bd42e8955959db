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

/* These too. */
typedef enum
{
  DFS_CHANGE_HAS_MODE = 1 << 0,   /* the mode was set; otherwise it is only for a new file */
  DFS_CHANGE_HAS_MTIME = 1 << 1,  /* the time was set; otherwise it is that of the write */
  DFS_CHANGE_WAS_ABSENT = 1 << 2, /* as far as we knew, nothing was at the path */
  DFS_CHANGE_WAS_FILE = 1 << 3,   /* the file in `assumed` was there */
  DFS_CHANGE_GUARDED = 1 << 4,    /* refuse it if what was there is there no more */
  DFS_CHANGE_UNLOCK = 1 << 6,     /* make the file and its directories writable meanwhile */
  DFS_CHANGE_ON_DIR = 1 << 7,
  DFS_CHANGE_IN_DOUBT = 1 << 8,      /* it must not be sent: it may have landed, or would harm */
  DFS_CHANGE_EXCLUSIVE = 1 << 9,     /* it never replaces: O_EXCL or RENAME_NOREPLACE */
  DFS_CHANGE_IF_MISSING = 1 << 10,   /* a PUT that never empties a file: no O_TRUNC */
  DFS_CHANGE_MAY_CREATE = 1 << 11,   /* if the file had gone before it was opened, make it */
  DFS_CHANGE_MTIME_IS_NOW = 1 << 12, /* the time was set to the present */
  DFS_CHANGE_MAY_HAVE_RUN = 1 << 13, /* so the path may hold the start of its own data */
} DfsChangeFlags;

/* In place of a time that nobody knows, or that sets no bound. */
#define DFS_ANY_TIME G_MAXINT64

/* The file that a change believes to be at its path. Times are on the sandbox's clock. */
typedef struct
{
  guint64 ino; /* or 0 */
  guint64 size;
  guint32 mode;
  gint64 mtime;
  gint64 ctime;     /* at most */
  gint64 born_by;   /* a file that is younger has only reused the inode's number */
  gint64 opened_at; /* if the name led to another file by then, that is the one that was opened */
  /* If not 0, the inodes that the folders of the path and of the source must have. They matter to
   * open files and folders only, so the journal does not keep them. */
  guint64 folders[2];
} DfsAssumed;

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
  DfsAssumed assumed;
  guint64 file;  /* the same in all changes to one file, whatever its name; 0 if not known */
  char *kept_in; /* nullable: it is refused, and its data is on its way to this folder */
} DfsChange;

void dfs_change_clear (DfsChange *self);
guint64 dfs_change_data_size (const DfsChange *self);
/* "Writing ./a", for messages. */
char *dfs_change_describe (const DfsChange *self);
/* Whether its time must be kept exactly, as opposed to being when it was made. */
gboolean dfs_change_has_exact_time (const DfsChange *self);
/* Whether its step makes sure of the file at its path, or makes that file. */
gboolean dfs_change_finds_its_file (const DfsChange *self);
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
/* Returns: (nullable): the value in @by_path for the nearest ancestor of @path that has one */
gpointer dfs_path_lookup_above (GHashTable *by_path, const char *path);

gboolean dfs_extent_read (const DfsExtent *self, guint64 skip, void *buffer, gsize size,
                          GError **error);
