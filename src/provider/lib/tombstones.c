#include "provider/lib/tombstones.h"

#include "base/wait.h"

#define LIFETIME DFS_SECONDS (3600)

struct DfsTombstones
{
  GHashTable *times; /* id to the monotonic time of its deletion */
};

DfsTombstones *
dfs_tombstones_new (void)
{
  DfsTombstones *self = g_new (DfsTombstones, 1);
  self->times = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  return self;
}

void
dfs_tombstones_free (DfsTombstones *self)
{
  g_hash_table_unref (self->times);
  g_free (self);
}

static gboolean
is_old (gpointer id G_GNUC_UNUSED, gpointer time, gpointer data G_GNUC_UNUSED)
{
  return dfs_monotonic_time () - *(gint64 *) time > LIFETIME;
}

void
dfs_tombstones_add (DfsTombstones *self, const char *id)
{
  g_hash_table_foreach_remove (self->times, is_old, NULL);
  gint64 now = dfs_monotonic_time ();
  g_hash_table_replace (self->times, g_strdup (id), g_memdup2 (&now, sizeof now));
}

void
dfs_tombstones_remove (DfsTombstones *self, const char *id)
{
  g_hash_table_remove (self->times, id);
}

gboolean
dfs_tombstones_contain (DfsTombstones *self, const char *id)
{
  gint64 *time = g_hash_table_lookup (self->times, id);
  return time != NULL && !is_old (NULL, time, NULL);
}
