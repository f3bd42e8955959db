/* The records in which the file scripts answer.
 *
 *   E TYPE MODE SIZE BLOCKS DEV INO LINKS UID GID MTIME CTIME PATH \0 TARGET \0  a file, from find
 *   S RAWMODE SIZE BLOCKS DEV INO LINKS UID GID MTIME CTIME PATH // \n           a file, from stat
 *   L PATH \0 TARGET \0                                    the target for a later S
 *   N \0                                                   the next file's ctime is the present
 *   LETTER [TEXT] \0                                       a note, whose meaning is the script's
 */
#pragma once

#include "shell/remote.h"

#define DFS_NANO G_GINT64_CONSTANT (1000000000)
/* The most that a time in nanoseconds can hold. */
#define DFS_MAX_SECONDS (G_MAXINT64 / DFS_NANO - 1)
/* No file system that a sandbox has goes beyond this. */
#define DFS_MAX_FILE_BYTES (G_GUINT64_CONSTANT (1) << 50)

/* Times are nanoseconds on the sandbox's clock. */
typedef struct
{
  guint64 size;
  guint64 holes; /* how much of the size takes no room */
  guint64 dev;
  guint64 ino;
  gint64 mtime;
  gint64 ctime;
  guint32 mode; /* with the type */
  guint32 links;
  guint32 uid;
  guint32 gid;
} DfsAttrs;

typedef struct
{
  DfsAttrs attrs;
  const char *target; /* of a symlink */
  char path[];
} DfsEntry;

/* Walks over one reply. */
typedef struct
{
  const char *at;
  const char *end;
  GHashTable *targets;
  gboolean clock_is_next;

  gint64 clock; /* the sandbox's present, or 0 while unknown */
  gboolean cut; /* the reply ended within a record */

  /* The current record: a file, which may be stolen and freed with g_free(); or else a note. */
  DfsEntry *entry;
  char note;
  const char *text;
} DfsRecords;

void dfs_records_init (DfsRecords *self, const char *data, gsize size);
void dfs_records_clear (DfsRecords *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsRecords, dfs_records_clear)

/* Returns %FALSE at the end, and sets @error too if that is because of a malformed record. */
gboolean dfs_records_next (DfsRecords *self, GError **error);

/* Reads what `stat -c '%Y %y'` prints. Returns 0 for anything else. */
gint64 dfs_parse_stat_time (const char *text);
/* How far behind the present a file system's clock can be, judging by a @time that it gave. */
gint64 dfs_clock_tick (gint64 time);
/* Whether a file with @attrs, read at @clock, could change again and keep the same @attrs. */
gboolean dfs_attrs_are_racy (const DfsAttrs *attrs, gint64 clock);
gboolean dfs_attrs_equal (const DfsAttrs *a, const DfsAttrs *b);

/* Returns: (transfer full): the start of a body for a script that has record.sh; it enters the root
 */
GString *dfs_records_body (DfsProbe *probe);

#define DFS_PATH_SCRIPT_BYTES 3840
/* How many bytes of paths, counting 3 more for each, fit beside a script of at most that size. */
gsize dfs_records_path_room (DfsRemote *remote);

/* Sets %DFS_ERROR_PROTOCOL and returns %FALSE. */
gboolean dfs_fail_malformed (GError **error, const char *what);
