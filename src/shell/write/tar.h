/* Writes tar headers that both GNU tar and BusyBox read, for names of any bytes. */
#pragma once

#include "shell/record.h"

enum
{
  DFS_TAR_BLOCK = 512,
};

/* Uses the mode, size, mtime, uid and gid of @attrs. @target is a symlink's; for a regular file it
 * makes a hard link to that earlier path. Otherwise it is %NULL. */
void dfs_tar_append_header (GByteArray *out, const char *path, const DfsAttrs *attrs,
                            const char *target);
/* Fills the last block of @size bytes of data. */
void dfs_tar_append_padding (GByteArray *out, guint64 size);
void dfs_tar_append_end (GByteArray *out);

/* "SECONDS.FRACTION", as pax and touch read it. */
char *dfs_format_seconds (gint64 nanoseconds);
