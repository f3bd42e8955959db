#include "provider/tombstones.h"

#define LIFETIME DFS_SECONDS (3600)

struct DfsTombstones
{
  DfsNotes *notes; /* nullable */

  GMutex lock;                              /* for all that follows */
  GHashTable *times[DFS_KIND_SNAPSHOT + 1]; /* id to the monotonic time of its deletion */
  gint64 next_sweep;
};

DfsTombstones *
dfs_tombstones_new (void)
{
  DfsTombstones *self = g_new0 (DfsTombstones, 1);
  g_mutex_init (&self->lock);
  for (gsize i = 0; i < G_N_ELEMENTS (self->times); i++)
    self->times[i] = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  return self;
}

void
dfs_tombstones_free (DfsTombstones *self)
{
  for (gsize i = 0; i < G_N_ELEMENTS (self->times); i++)
    g_hash_table_unref (self->times[i]);
  g_mutex_clear (&self->lock);
  g_free (self);
}

void
dfs_tombstones_share (DfsTombstones *self, DfsNotes *notes)
{
  self->notes = notes;
}

static gboolean
is_old (gpointer id G_GNUC_UNUSED, gpointer time, gpointer data G_GNUC_UNUSED)
{
  return dfs_monotonic_time () - *(gint64 *) time > LIFETIME;
}

/* Removes a note that no longer counts. */
static gboolean
check_note (DfsTombstones *self, const char *id)
{
  g_autoptr (json_object) note = dfs_notes_read (self->notes, id);
  gint64 oldest = (dfs_real_time () - DFS_LONGEST_LIST_LAG) / G_USEC_PER_SEC;
  gboolean counts = g_strcmp0 (dfs_json_get_string (note, "state"), "gone") == 0
                    && dfs_json_get_int (note, "time", 0) >= oldest;
  if (note != NULL && !counts)
    dfs_notes_remove (self->notes, id);
  return counts;
}

static void
sweep (DfsTombstones *self)
{
  for (gsize i = 0; i < G_N_ELEMENTS (self->times); i++)
    g_hash_table_foreach_remove (self->times[i], is_old, NULL);
  g_auto (GStrv) ids = self->notes != NULL ? dfs_notes_list (self->notes) : NULL;
  for (char **id = ids; id != NULL && *id != NULL; id++)
    check_note (self, *id);
  self->next_sweep = dfs_monotonic_time () + DFS_LONGEST_LIST_LAG;
}

void
dfs_tombstones_add (DfsTombstones *self, DfsResourceKind kind, const char *id)
{
  DFS_LOCK (&self->lock);
  gint64 now = dfs_monotonic_time ();
  if (now >= self->next_sweep)
    sweep (self);
  if (!g_hash_table_replace (self->times[kind], g_strdup (id), g_memdup2 (&now, sizeof now))
      || self->notes == NULL || kind != DFS_KIND_SANDBOX)
    return;
  g_autoptr (json_object) note = json_object_new_object ();
  dfs_json_set_string (note, "state", "gone");
  dfs_json_set_int (note, "time", dfs_real_time () / G_USEC_PER_SEC);
  /* Without the note, another process's list is only late. */
  dfs_notes_write (self->notes, id, note, NULL);
}

gboolean
dfs_tombstones_contain (DfsTombstones *self, DfsResourceKind kind, const char *id)
{
  DFS_LOCK (&self->lock);
  gint64 *time = g_hash_table_lookup (self->times[kind], id);
  return (time != NULL && !is_old (NULL, time, NULL))
         || (self->notes != NULL && kind == DFS_KIND_SANDBOX && check_note (self, id));
}

void
dfs_tombstones_remove_snapshot (DfsTombstones *self, const char *id)
{
  DFS_LOCK (&self->lock);
  g_hash_table_remove (self->times[DFS_KIND_SNAPSHOT], id);
}
