#include "cache/writeback/set-aside.h"

#include "base/report.h"
#include "cache/journal/rescue.h"
#include "cache/writeback/dirty.h"
#include "cache/writeback/landing.h"

#define REMEDY "Write that path again, or write 'discard' to the sandbox's ctl"

struct DfsSetAside
{
  DfsQueue *queue;
  DfsRefusals *refusals;
  DfsBatchTransport *transport;
  const char *state_dir;
  char *rescue_dir; /* of a refusal that is not complete yet */
};

DfsSetAside *
dfs_set_aside_new (DfsQueue *queue, DfsRefusals *refusals, DfsBatchTransport *transport,
                   const char *state_dir)
{
  DfsSetAside *self = g_new (DfsSetAside, 1);
  *self = (DfsSetAside){ queue, refusals, transport, state_dir, NULL };
  return self;
}

void
dfs_set_aside_free (DfsSetAside *self)
{
  g_free (self->rescue_dir);
  g_free (self);
}

/* The paths at which the sandbox differs from what later changes expect. */
typedef struct
{
  GHashTable *paths; /* to whether only a file's content differs, which a rewrite mends */
  GHashTable *nodes; /* whose content differs, under any name */
} Taint;

static gboolean
is_tainted (Taint *self, const char *path)
{
  g_autofree char *prefix = g_strdup (path);
  for (char *end; prefix != NULL; *end = '\0')
    {
      if (g_hash_table_contains (self->paths, prefix))
        return TRUE;
      if ((end = strrchr (prefix, '/')) == NULL)
        break;
    }
  return FALSE;
}

static void
taint (Taint *self, const DfsPending *pending)
{
  const DfsChange *change = &pending->change;
  /* A mode or a time that was not set holds nothing up. */
  if (change->kind == DFS_CHANGE_ATTRS)
    return;
  if (!g_hash_table_contains (self->paths, change->path))
    g_hash_table_insert (self->paths, g_strdup (change->path),
                         GINT_TO_POINTER (change->extents != NULL));
  if (change->kind == DFS_CHANGE_RENAME)
    g_hash_table_replace (self->paths, g_strdup (change->source), NULL);
  if (change->extents != NULL && pending->node != NULL)
    g_hash_table_add (self->nodes, pending->node);
}

static void
follow_rename (Taint *self, const DfsChange *change)
{
  g_autoptr (GList) paths = g_hash_table_get_keys (self->paths);
  for (GList *link = paths; link != NULL; link = link->next)
    if (dfs_path_is_within (link->data, change->source))
      {
        char *moved =
            g_strconcat (change->path, (char *) link->data + strlen (change->source), NULL);
        gpointer mendable = g_hash_table_lookup (self->paths, link->data);
        g_hash_table_remove (self->paths, link->data);
        g_hash_table_insert (self->paths, moved, mendable);
      }
}

static gboolean
depends (Taint *self, const DfsPending *pending)
{
  const DfsChange *change = &pending->change;
  if (is_tainted (self, dfs_change_origin (change)))
    return TRUE;
  gboolean replaces = change->kind == DFS_CHANGE_PUT || change->kind == DFS_CHANGE_UNLINK
                      || change->kind == DFS_CHANGE_RENAME;
  if (replaces && g_hash_table_lookup (self->paths, change->path) != NULL)
    g_hash_table_remove (self->paths, change->path);
  if (change->kind == DFS_CHANGE_PUT)
    g_hash_table_remove (self->nodes, pending->node);
  if (is_tainted (self, change->path)
      || (change->extents != NULL && g_hash_table_contains (self->nodes, pending->node)))
    return TRUE;
  if (change->kind == DFS_CHANGE_RENAME && (change->flags & DFS_CHANGE_ON_DIR) != 0)
    follow_rename (self, change);
  return FALSE;
}

/* Also stops the files concerned from taking more writes. */
static GPtrArray *
find_dependents (DfsSetAside *self, int number)
{
  g_autoptr (GHashTable) paths = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr (GHashTable) nodes = g_hash_table_new (NULL, NULL);
  Taint state = { paths, nodes };
  GPtrArray *changes = g_ptr_array_new ();
  for (GList *link = self->queue->changes.head; link != NULL; link = link->next)
    {
      DfsPending *pending = link->data;
      self->queue->taken_seq = MAX (self->queue->taken_seq, pending->change.seq);
      if (changes->len > 0 && !depends (&state, pending))
        continue;
      g_ptr_array_add (changes, pending);
      taint (&state, pending);
      if (pending->node != NULL && pending->change.kind != DFS_CHANGE_ATTRS
          && !(pending->node->dirty != NULL && pending->node->dirty->change.kind == DFS_CHANGE_PUT
               && pending->change.extents != NULL))
        dfs_dirty_commit (self->queue, pending->node, NULL);
    }

  GHashTableIter iter;
  gpointer key;
  g_hash_table_iter_init (&iter, nodes);
  while (g_hash_table_iter_next (&iter, &key, NULL))
    if (((DfsNode *) key)->dirty == NULL)
      ((DfsNode *) key)->refusal = number;
  return changes;
}

/* More can be queued while the lock is released, so it looks again until all are kept. */
static GPtrArray *
rescue_dependents (DfsSetAside *self, const char *dir, int number, GError **error)
{
  for (;;)
    {
      g_autoptr (GPtrArray) changes = find_dependents (self, number);
      if (((DfsPending *) changes->pdata[changes->len - 1])->rescued)
        return g_steal_pointer (&changes);

      gboolean ok = TRUE;
      g_mutex_unlock (&self->queue->tree->lock);
      for (guint i = 0; ok && i < changes->len; i++)
        {
          DfsPending *pending = changes->pdata[i];
          ok = pending->rescued =
              pending->rescued || dfs_rescue_change (dir, &pending->change, error);
        }
      g_mutex_lock (&self->queue->tree->lock);
      if (!ok)
        return NULL;
    }
}

/* A save by rename leaves one refusal, under the name that the next save will write. */
static void
note_refusals (DfsSetAside *self, GPtrArray *changes, const GError *refusal)
{
  for (guint i = 0; i < changes->len; i++)
    {
      const DfsChange *change = &((DfsPending *) changes->pdata[i])->change;
      dfs_journal_unset_change (self->queue->journal, change->seq);
      if (change->kind == DFS_CHANGE_RENAME)
        dfs_refusals_forget (self->refusals, change->source);
      dfs_refusals_add (self->refusals, change->path, refusal);
    }
}

gboolean
dfs_set_aside_rejected (DfsSetAside *self, GError **error)
{
  const DfsTreeOptions *names = &self->queue->tree->options;
  DfsPending *first = self->queue->changes.head->data;
  if (first->rejection == NULL)
    dfs_pending_reject (first, EIO, "outcome unknown, as the sandbox has no record of it");
  if (self->rescue_dir == NULL)
    self->rescue_dir = dfs_rescue_make_dir (self->state_dir, names->pool, names->name, error);
  g_autoptr (GPtrArray) changes =
      self->rescue_dir != NULL
          ? rescue_dependents (self, self->rescue_dir, first->rejection->code, error)
          : NULL;
  if (changes == NULL)
    return FALSE;

  g_autofree char *others = changes->len > 1
                                ? g_strdup_printf (", with %u that depend on it,", changes->len - 1)
                                : g_strdup ("");
  g_autoptr (GError) refusal =
      g_error_new (DFS_ERRNO, first->rejection->code, "%s; the change%s is kept in %s",
                   first->rejection->message, others, self->rescue_dir);
  note_refusals (self, changes, refusal);
  if (!dfs_journal_commit (self->queue->journal, TRUE, error))
    return FALSE;
  g_clear_pointer (&self->rescue_dir, g_free);

  g_autoptr (GError) report = NULL;
  dfs_fail (&report, DFS_ERROR_SANDBOX_FAILED, REMEDY, "%s", refusal->message);
  dfs_report (names->pool, names->name, report);
  for (guint i = 0; i < changes->len; i++)
    {
      g_autoptr (DfsPending) pending = changes->pdata[i];
      if (pending->node != NULL)
        pending->node->refused_seq = pending->change.seq;
      dfs_queue_remove (self->queue, pending);
      dfs_pending_undo (pending, self->transport);
    }
  return TRUE;
}
