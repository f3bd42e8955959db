#include "cache/writeback/refusals.h"

struct DfsRefusals
{
  DfsQueue *queue;
  GHashTable *by_path; /* to GError */
};

DfsRefusals *
dfs_refusals_new (DfsQueue *queue)
{
  DfsRefusals *self = g_new (DfsRefusals, 1);
  self->queue = queue;
  self->by_path =
      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, (GDestroyNotify) g_error_free);
  return self;
}

void
dfs_refusals_free (DfsRefusals *self)
{
  g_hash_table_unref (self->by_path);
  g_free (self);
}

void
dfs_refusals_load (DfsRefusals *self, GHashTable *stored)
{
  g_hash_table_unref (self->by_path);
  self->by_path = g_hash_table_ref (stored);
}

void
dfs_refusals_add (DfsRefusals *self, const char *path, const GError *error)
{
  dfs_journal_set_refusal (self->queue->journal, path, error);
  g_hash_table_replace (self->by_path, g_strdup (path), g_error_copy (error));
}

void
dfs_refusals_forget (DfsRefusals *self, const char *path)
{
  if (!g_hash_table_contains (self->by_path, path))
    return;
  dfs_journal_set_refusal (self->queue->journal, path, NULL);
  g_hash_table_remove (self->by_path, path);
}

void
dfs_refusals_forget_all (DfsRefusals *self)
{
  g_autoptr (GList) paths = g_hash_table_get_keys (self->by_path);
  for (GList *link = paths; link != NULL; link = link->next)
    dfs_refusals_forget (self, link->data);
}

guint
dfs_refusals_count (DfsRefusals *self)
{
  return g_hash_table_size (self->by_path);
}

const GError *
dfs_refusals_find (DfsRefusals *self, const char *path)
{
  return g_hash_table_lookup (self->by_path, path);
}

gboolean
dfs_refusals_check (DfsRefusals *self, const char *path, GError **error)
{
  GHashTableIter iter;
  gpointer key;
  gpointer value;
  g_hash_table_iter_init (&iter, self->by_path);
  while (g_hash_table_iter_next (&iter, &key, &value))
    if (path == NULL || dfs_path_is_within (key, path))
      {
        g_propagate_error (error, g_error_copy (value));
        return FALSE;
      }
  return TRUE;
}
