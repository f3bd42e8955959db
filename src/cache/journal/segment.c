#include "cache/journal/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <unistd.h>

#include "base/error.h"

#define EXTENT(array, i) (&g_array_index (array, DfsExtent, i))

char *
dfs_segment_path (const char *dir, guint32 number)
{
  return g_strdup_printf ("%s/data.%u", dir, number);
}

DfsSegment *
dfs_segment_open (const char *dir, guint32 number, gboolean create, const gboolean *keep,
                  GError **error)
{
  g_autofree char *path = dfs_segment_path (dir, number);
  int fd = open (path, O_CLOEXEC | O_RDWR | (create ? O_CREAT | O_TRUNC : 0), 0600);
  if (fd < 0)
    {
      dfs_fail_errno (error, errno, "Opening the journal's %s", path);
      return NULL;
    }
  DfsSegment *self = g_new (DfsSegment, 1);
  *self = (DfsSegment){ 1, number, fd, 0, 0, g_steal_pointer (&path), keep };
  return self;
}

void
dfs_segment_unref (DfsSegment *self)
{
  if (--self->refs > 0)
    return;
  if (!*self->keep)
    unlink (self->path);
  close (self->fd);
  g_free (self->path);
  g_free (self);
}

gboolean
dfs_write_at (int fd, const void *data, gsize size, guint64 position)
{
  for (gsize done = 0; done < size;)
    {
      ssize_t count =
          pwrite (fd, (const char *) data + done, size - done, (off_t) (position + done));
      if (count < 0 && errno != EINTR)
        return FALSE;
      done += MAX (count, 0);
    }
  return TRUE;
}

gboolean
dfs_segment_append (DfsSegment *self, const void *data, gsize size, DfsExtent *out_extent,
                    GError **error)
{
  if (!dfs_write_at (self->fd, data, size, self->size))
    return dfs_fail_errno (error, errno, "Writing the journal's %s", self->path);
  *out_extent =
      (DfsExtent){ .length = size, .position = self->size, .fd = self->fd, .owner = self };
  self->size += size;
  self->crc = libdeflate_crc32 (self->crc, data, size);
  return TRUE;
}

gboolean
dfs_segment_verify (DfsSegment *self, guint64 size, guint32 crc)
{
  if (size < self->size)
    self->size = self->crc = 0;
  while (self->size < size)
    {
      guint8 buffer[65536];
      ssize_t count =
          pread (self->fd, buffer, MIN (sizeof buffer, size - self->size), (off_t) self->size);
      if (count <= 0)
        return FALSE;
      self->size += count;
      self->crc = libdeflate_crc32 (self->crc, buffer, count);
    }
  return self->crc == crc;
}

guint64
dfs_segment_measure (DfsSegment *self)
{
  off_t size = lseek (self->fd, 0, SEEK_END);
  return self->size = MAX (size, 0);
}

static void
extent_clear (gpointer data)
{
  dfs_segment_unref (((DfsExtent *) data)->owner);
}

GArray *
dfs_extents_new (void)
{
  GArray *extents = g_array_new (FALSE, FALSE, sizeof (DfsExtent));
  g_array_set_clear_func (extents, extent_clear);
  return extents;
}

static guint64
end_of (const DfsExtent *extent)
{
  return extent->offset + extent->length;
}

/* The index of the first extent that ends after @offset. */
static guint
search (const GArray *extents, guint64 offset)
{
  guint low = 0;
  for (guint high = extents->len; low < high;)
    {
      guint middle = low + (high - low) / 2;
      if (end_of (EXTENT (extents, middle)) <= offset)
        low = middle + 1;
      else
        high = middle;
    }
  return low;
}

static void
insert (GArray *extents, guint index, DfsExtent extent)
{
  ((DfsSegment *) extent.owner)->refs++;
  g_array_insert_val (extents, index, extent);
}

/* Makes @offset a boundary, and returns the index of the first extent after it. */
static guint
split (GArray *extents, guint64 offset)
{
  guint index = search (extents, offset);
  if (index == extents->len || EXTENT (extents, index)->offset >= offset)
    return index;
  DfsExtent rest = *EXTENT (extents, index);
  guint64 head = offset - rest.offset;
  EXTENT (extents, index)->length = head;
  rest.offset += head;
  rest.position += head;
  rest.length -= head;
  insert (extents, index + 1, rest);
  return index + 1;
}

void
dfs_extents_add (GArray *extents, const DfsExtent *extent)
{
  guint first = split (extents, extent->offset);
  guint last = split (extents, end_of (extent));
  DfsExtent *before = first > 0 ? EXTENT (extents, first - 1) : NULL;
  if (before != NULL && before->owner == extent->owner && end_of (before) == extent->offset
      && before->position + before->length == extent->position)
    before->length += extent->length;
  else
    insert (extents, last, *extent);
  g_array_remove_range (extents, first, last - first);
}

void
dfs_extents_add_all (GArray *extents, const GArray *others)
{
  for (guint i = 0; i < others->len; i++)
    dfs_extents_add (extents, EXTENT (others, i));
}

void
dfs_extents_truncate (GArray *extents, guint64 size)
{
  g_array_set_size (extents, split (extents, size));
}

gboolean
dfs_extents_cover (const GArray *extents, guint64 start, guint64 end)
{
  for (guint i = search (extents, start);
       start < end && i < extents->len && EXTENT (extents, i)->offset <= start; i++)
    start = end_of (EXTENT (extents, i));
  return start >= end;
}

gboolean
dfs_extents_read (const GArray *extents, guint64 offset, guint8 *buffer, gsize size, GError **error)
{
  for (guint i = search (extents, offset);
       i < extents->len && EXTENT (extents, i)->offset < offset + size; i++)
    {
      const DfsExtent *extent = EXTENT (extents, i);
      guint64 start = MAX (extent->offset, offset);
      guint64 end = MIN (end_of (extent), offset + size);
      if (!dfs_extent_read (extent, start - extent->offset, buffer + (start - offset), end - start,
                            error))
        return FALSE;
    }
  return TRUE;
}
