#include "cache/tree/readers.h"

#include "cache/tree/chunks.h"
#include "shell/read/read.h"

void
dfs_node_add_reader (DfsNode *self)
{
  gint64 now = dfs_sandbox_clock_floor (&self->tree->clock);
  if (self->readers != NULL)
    {
      self->readers->opened_at = now;
      return;
    }
  self->readers = g_new0 (DfsReaders, 1);
  self->readers->named_by = self->readers->opened_at = now;
  /* The kernel serves the pages that it keeps without telling us. */
  dfs_node_note_read (self, 0);
}

static void
sample_clear (gpointer data)
{
  g_clear_pointer (&((DfsSample *) data)->data, g_bytes_unref);
}

void
dfs_node_clear_readers (DfsNode *self)
{
  if (self->readers == NULL)
    return;
  dfs_node_clear_unverified_change (self);
  sample_clear (&self->readers->last_read);
  g_clear_pointer (&self->readers, g_free);
}

void
dfs_node_note_read (DfsNode *self, guint64 offset)
{
  DfsSample sample = { offset / DFS_CHUNK_BYTES, NULL };
  if (self->readers == NULL || (sample.data = dfs_chunks_get (self->content, sample.index)) == NULL)
    return;
  sample_clear (&self->readers->last_read);
  self->readers->last_read = sample;
}

void
dfs_node_note_unverified_change (DfsNode *self, const DfsAttrs *attrs)
{
  DfsReaders *readers = self->readers;
  if (readers == NULL || readers->unverified != NULL || self->base.size == 0)
    return;
  DfsUnverifiedChange *unverified = readers->unverified = g_new (DfsUnverifiedChange, 1);
  *unverified = (DfsUnverifiedChange){ g_array_new (FALSE, FALSE, sizeof (DfsSample)),
                                       attrs->ctime < readers->opened_at };
  g_array_set_clear_func (unverified->samples, sample_clear);

  /* Only a file that is cached whole is opened with no request, so only then can it have been out
   * of date in any part. */
  if (unverified->predates_open && dfs_chunks_has_all (self->content, self->base.size))
    for (guint64 index = 0; index * DFS_CHUNK_BYTES < self->base.size; index++)
      {
        DfsSample sample = { index, dfs_chunks_get (self->content, index) };
        if (sample.data != NULL)
          g_array_append_val (unverified->samples, sample);
      }
  else if (readers->last_read.data != NULL)
    {
      DfsSample sample = { readers->last_read.index, g_bytes_ref (readers->last_read.data) };
      g_array_append_val (unverified->samples, sample);
    }
}

DfsUnverifiedChange *
dfs_node_get_unverified_change (DfsNode *self)
{
  return self->readers != NULL ? self->readers->unverified : NULL;
}

void
dfs_node_clear_unverified_change (DfsNode *self)
{
  DfsUnverifiedChange *unverified = dfs_node_get_unverified_change (self);
  if (unverified == NULL)
    return;
  g_array_unref (unverified->samples);
  g_clear_pointer (&self->readers->unverified, g_free);
}
