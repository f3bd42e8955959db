/* The journal's data files, "data.N". Written bytes are only ever appended to one, so a change can
 * name them without a copy. A file goes when its last extent does. Not thread-safe. */
#pragma once

#include "shell/write/change.h"

typedef struct
{
  guint refs;
  guint32 number;
  int fd;
  guint64 size;
  guint32 crc; /* of all its bytes */
  char *path;
  const gboolean *keep; /* whether the file outlives this */
} DfsSegment;

char *dfs_segment_path (const char *dir, guint32 number);
DfsSegment *dfs_segment_open (const char *dir, guint32 number, gboolean create,
                              const gboolean *keep, GError **error);
void dfs_segment_unref (DfsSegment *self);

/* Sets all of @out_extent but its offset; it holds no reference yet. */
gboolean dfs_segment_append (DfsSegment *self, const void *data, gsize size, DfsExtent *out_extent,
                             GError **error);
/* Whether the file's first @size bytes have @crc. Quickest if @size rises from call to call. */
gboolean dfs_segment_verify (DfsSegment *self, guint64 size, guint32 crc);
/* In place of that: returns the size of the file. */
guint64 dfs_segment_measure (DfsSegment *self);

gboolean dfs_write_at (int fd, const void *data, gsize size, guint64 position);

/* Sorted arrays of DfsExtent that do not overlap, and hold references to their segments. */

GArray *dfs_extents_new (void);
/* Puts @extent over whatever is there. */
void dfs_extents_add (GArray *extents, const DfsExtent *extent);
void dfs_extents_add_all (GArray *extents, const GArray *others);
void dfs_extents_truncate (GArray *extents, guint64 size);
gboolean dfs_extents_cover (const GArray *extents, guint64 start, guint64 end);
/* Copies what they hold of that range into @buffer, and leaves the rest alone. */
gboolean dfs_extents_read (const GArray *extents, guint64 offset, guint8 *buffer, gsize size,
                           GError **error);
