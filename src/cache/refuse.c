/* Sets aside a change that cannot land, with those that depend on it. */
#include "base/report.h"
#include "cache/private.h"
#include "cache/rescue.h"

#define REMEDY "Write that path again, or write 'discard' to the sandbox's ctl"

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
taint (Taint *self, const DfsOp *op)
{
  const DfsChange *change = &op->change;
  /* A mode or a time that was not set holds nothing up. */
  if (change->kind == DFS_CHANGE_ATTRS)
    return;
  if (!g_hash_table_contains (self->paths, change->path))
    g_hash_table_insert (self->paths, g_strdup (change->path),
                         GINT_TO_POINTER (change->extents != NULL));
  if (change->kind == DFS_CHANGE_RENAME)
    g_hash_table_replace (self->paths, g_strdup (change->source), NULL);
  if (change->extents != NULL && op->node != NULL)
    g_hash_table_add (self->nodes, op->node);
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
depends (Taint *self, const DfsOp *op)
{
  const DfsChange *change = &op->change;
  if (is_tainted (self, dfs_change_origin (change)))
    return TRUE;
  gboolean replaces = change->kind == DFS_CHANGE_PUT || change->kind == DFS_CHANGE_UNLINK
                      || change->kind == DFS_CHANGE_RENAME;
  if (replaces && g_hash_table_lookup (self->paths, change->path) != NULL)
    g_hash_table_remove (self->paths, change->path);
  if (change->kind == DFS_CHANGE_PUT)
    g_hash_table_remove (self->nodes, op->node);
  if (is_tainted (self, change->path)
      || (change->extents != NULL && g_hash_table_contains (self->nodes, op->node)))
    return TRUE;
  if (change->kind == DFS_CHANGE_RENAME && (change->flags & DFS_CHANGE_ON_DIR) != 0)
    follow_rename (self, change);
  return FALSE;
}

/* Also stops the files concerned from taking more writes. */
static GPtrArray *
find_dependents (DfsCache *self, int number)
{
  g_autoptr (GHashTable) paths = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr (GHashTable) nodes = g_hash_table_new (NULL, NULL);
  Taint state = { paths, nodes };
  GPtrArray *ops = g_ptr_array_new ();
  for (GList *link = self->queue.head; link != NULL; link = link->next)
    {
      DfsOp *op = link->data;
      self->taken_seq = MAX (self->taken_seq, op->change.seq);
      if (ops->len > 0 && !depends (&state, op))
        continue;
      g_ptr_array_add (ops, op);
      taint (&state, op);
      if (op->node != NULL && op->change.kind != DFS_CHANGE_ATTRS
          && !(op->node->dirty != NULL && op->node->dirty->change.kind == DFS_CHANGE_PUT
               && op->change.extents != NULL))
        dfs_node_commit (op->node, NULL);
    }

  GHashTableIter iter;
  gpointer key;
  g_hash_table_iter_init (&iter, nodes);
  while (g_hash_table_iter_next (&iter, &key, NULL))
    if (((DfsNode *) key)->dirty == NULL)
      ((DfsNode *) key)->refusal = number;
  return ops;
}

/* More can be queued while the lock is released, so it looks again until all are kept. */
static GPtrArray *
rescue_dependents (DfsCache *self, const char *dir, int number, GError **error)
{
  for (;;)
    {
      g_autoptr (GPtrArray) ops = find_dependents (self, number);
      if (((DfsOp *) ops->pdata[ops->len - 1])->rescued)
        return g_steal_pointer (&ops);

      gboolean ok = TRUE;
      g_mutex_unlock (&self->lock);
      for (guint i = 0; ok && i < ops->len; i++)
        {
          DfsOp *op = ops->pdata[i];
          ok = op->rescued = op->rescued || dfs_rescue_change (dir, &op->change, error);
        }
      g_mutex_lock (&self->lock);
      if (!ok)
        return NULL;
    }
}

void
dfs_refusals_forget (DfsCache *self, const char *path)
{
  if (!g_hash_table_contains (self->refusals, path))
    return;
  dfs_journal_set_refusal (self->journal, path, NULL);
  g_hash_table_remove (self->refusals, path);
}

/* A save by rename leaves one refusal, under the name that the next save will write. */
static void
note_refusals (DfsCache *self, GPtrArray *ops, const GError *refusal)
{
  for (guint i = 0; i < ops->len; i++)
    {
      const DfsChange *change = &((DfsOp *) ops->pdata[i])->change;
      dfs_journal_unset_change (self->journal, change->seq);
      if (change->kind == DFS_CHANGE_RENAME)
        dfs_refusals_forget (self, change->source);
      dfs_journal_set_refusal (self->journal, change->path, refusal);
      g_hash_table_replace (self->refusals, g_strdup (change->path), g_error_copy (refusal));
    }
}

gboolean
dfs_refuse_first (DfsCache *self, GError **error)
{
  DfsOp *first = self->queue.head->data;
  if (first->doom == NULL)
    dfs_op_doom (first, EIO, "outcome unknown, as the sandbox has no record of it");
  if (self->rescue_dir == NULL)
    self->rescue_dir = dfs_rescue_make_dir (self->options.state_dir, self->pool, self->name, error);
  g_autoptr (GPtrArray) ops =
      self->rescue_dir != NULL
          ? rescue_dependents (self, self->rescue_dir, first->doom->code, error)
          : NULL;
  if (ops == NULL)
    return FALSE;

  g_autofree char *others =
      ops->len > 1 ? g_strdup_printf (", with %u that depend on it,", ops->len - 1) : g_strdup ("");
  g_autoptr (GError) refusal =
      g_error_new (DFS_ERRNO, first->doom->code, "%s; the change%s is kept in %s",
                   first->doom->message, others, self->rescue_dir);
  note_refusals (self, ops, refusal);
  if (!dfs_journal_commit (self->journal, TRUE, error))
    return FALSE;
  g_clear_pointer (&self->rescue_dir, g_free);

  g_autoptr (GError) report = NULL;
  dfs_fail (&report, DFS_ERROR_SANDBOX_FAILED, REMEDY, "%s", refusal->message);
  dfs_report (self->pool, self->name, report);
  for (guint i = 0; i < ops->len; i++)
    {
      g_autoptr (DfsOp) op = ops->pdata[i];
      if (op->node != NULL)
        op->node->refused_seq = op->change.seq;
      dfs_queue_remove (self, op, FALSE, 0);
    }
  return TRUE;
}

gboolean
dfs_refusals_check (DfsCache *self, const char *path, GError **error)
{
  GHashTableIter iter;
  gpointer key;
  gpointer value;
  g_hash_table_iter_init (&iter, self->refusals);
  while (g_hash_table_iter_next (&iter, &key, &value))
    if (path == NULL || dfs_path_is_within (key, path))
      {
        const GError *refusal = value;
        g_propagate_error (error, g_error_copy (refusal));
        return FALSE;
      }
  return TRUE;
}
