/* The changes that wait to be sent, in order. */
#include "cache/private.h"
#include "cache/spool.h"

enum
{
  MAX_QUEUED_BYTES = 256 * 1024 * 1024,
  MAX_QUEUED_CHANGES = 20000,
  MAX_MERGED_EXTENTS = 64, /* each merge writes them all to the journal again */
};

DfsOp *
dfs_op_new (DfsChangeKind kind, DfsNode *node, char *path)
{
  DfsOp *self = g_new0 (DfsOp, 1);
  self->change.kind = kind;
  self->change.path = path;
  self->made_at = g_get_monotonic_time ();
  if (node != NULL)
    {
      self->node = dfs_node_ref (node);
      self->change.flags = node->dir != NULL ? DFS_CHANGE_ON_DIR : 0;
      self->change.mode = node->mode;
      self->change.mtime = node->mtime;
    }
  return self;
}

void
dfs_op_free (DfsOp *self)
{
  dfs_change_clear (&self->change);
  g_clear_pointer (&self->node, dfs_node_unref);
  g_clear_pointer (&self->victim, dfs_node_unref);
  g_clear_pointer (&self->dirs[0], dfs_node_unref);
  g_clear_pointer (&self->dirs[1], dfs_node_unref);
  g_clear_error (&self->doom);
  g_free (self);
}

static void
count_vacated (DfsNode *dir, const char *path, int step)
{
  const char *name = strrchr (path, '/') + 1;
  if (dir->dir->vacated == NULL)
    dir->dir->vacated = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  int count = GPOINTER_TO_INT (g_hash_table_lookup (dir->dir->vacated, name)) + step;
  if (count > 0)
    g_hash_table_replace (dir->dir->vacated, g_strdup (name), GINT_TO_POINTER (count));
  else
    g_hash_table_remove (dir->dir->vacated, name);
}

/* Marks what a listing must leave alone while @op is queued. @step is 1 or -1. */
static void
count_op (DfsCache *self, DfsOp *op, int step)
{
  const DfsChange *change = &op->change;
  self->queued_bytes += step * dfs_change_data_size (change);
  if (op->node == NULL)
    return;
  op->node->pending += step;
  if (op->victim != NULL)
    op->victim->pending += step;
  for (gsize i = 0; i < G_N_ELEMENTS (op->dirs) && op->dirs[i] != NULL; i++)
    op->dirs[i]->dir->changing += step;
  if (op->dirs[1] != NULL)
    count_vacated (op->dirs[1], change->source, step);
  else if (op->dirs[0] != NULL
           && (change->kind == DFS_CHANGE_UNLINK || change->kind == DFS_CHANGE_RMDIR))
    count_vacated (op->dirs[0], change->path, step);

  if (change->extents != NULL)
    op->node->layers =
        step > 0 ? g_list_prepend (op->node->layers, op) : g_list_remove (op->node->layers, op);
  if (dfs_change_origin (change) == NULL && change->keep_as == NULL)
    return;
  if (step > 0)
    g_queue_push_tail (&self->moves, op);
  else
    g_queue_remove (&self->moves, op);
}

static void
push (DfsCache *self, DfsOp *op)
{
  self->last_seq = MAX (self->last_seq, op->change.seq);
  if (op->node != NULL)
    op->node->last_seq = op->change.seq;
  g_queue_push_tail (&self->queue, op);
  count_op (self, op, 1);
  /* A sender that is about to send need not hear of each change. */
  if (self->queue.length == 1 || op->change.size > 1024 * 1024)
    dfs_sender_wake (self);
}

/* Nobody has watched the sandbox meanwhile, so every change checks what it replaces. */
static void
take_replay (DfsCache *self, DfsReplay *replay)
{
  for (guint i = 0; i < replay->changes->len; i++)
    {
      DfsChange *change = replay->changes->pdata[i];
      DfsOp *op = dfs_op_new (change->kind, NULL, NULL);
      op->change = *change;
      *change = (DfsChange){ 0 };
      if (op->change.extents != NULL || op->change.kind == DFS_CHANGE_RENAME
          || op->change.kind == DFS_CHANGE_UNLINK)
        op->change.flags |= DFS_CHANGE_GUARDED;
      if (g_hash_table_contains (replay->damaged, change))
        dfs_op_doom (op, EIO, "its data in the journal is damaged");
      push (self, op);
    }
  self->replayed_seq = self->taken_seq = self->urgent_seq = self->last_seq;
  self->replayed_root = g_steal_pointer (&replay->root);
  g_hash_table_unref (self->refusals);
  self->refusals = g_hash_table_ref (replay->refusals);
  if (replay->turn.session != NULL && self->queue.length > 0)
    {
      self->flight = g_new0 (DfsFlight, 1);
      self->flight->turn = replay->turn;
      self->flight->last_seq = replay->last_seq;
      replay->turn.session = NULL;
    }
}

gboolean
dfs_queue_open_journal (DfsCache *self, GError **error)
{
  if (self->journal != NULL)
    return TRUE;
  g_autofree char *id = self->closed ? NULL : dfs_gate_dup_id (self->gate);
  if (id == NULL)
    return dfs_fail (error, DFS_ERROR_INVALID_STATE, NULL, "The sandbox is not running");
  DfsLeftover owner = { (char *) self->pool, (char *) self->name, id };
  self->journal = dfs_journal_open (self->options.state_dir, &owner, error);
  if (self->journal == NULL)
    return FALSE;
  g_autoptr (DfsReplay) replay = dfs_journal_read (self->journal);
  take_replay (self, replay);
  return TRUE;
}

gboolean
dfs_queue_wait_for_room (DfsCache *self, GCancellable *cancellable, GError **error)
{
  while (self->queued_bytes >= MAX_QUEUED_BYTES || self->queue.length >= MAX_QUEUED_CHANGES)
    if (!dfs_queue_wait (self, cancellable, error))
      return FALSE;
  return TRUE;
}

gboolean
dfs_queue_admit (DfsCache *self, GCancellable *cancellable, GError **error)
{
  if (self->options.sync && cancellable == DFS_NO_WAIT)
    return dfs_may_wait (cancellable, error);
  return dfs_queue_wait_for_room (self, cancellable, error);
}

static gboolean
can_merge (const DfsChange *first, const DfsChange *second)
{
  if (first->extents == NULL || !g_str_equal (first->path, second->path)
      || first->extents->len > MAX_MERGED_EXTENTS)
    return FALSE;
  gboolean is_staged = first->kind == DFS_CHANGE_PUT && (first->flags & DFS_CHANGE_IN_PLACE) == 0;
  if (second->kind == DFS_CHANGE_ATTRS)
    return is_staged;
  return second->extents != NULL && (is_staged || first->kind == second->kind);
}

/* @out_change borrows the strings of @first. */
static void
merge (const DfsChange *first, const DfsChange *second, DfsChange *out_change)
{
  *out_change = *first;
  out_change->extents = dfs_extents_new ();
  dfs_extents_add_all (out_change->extents, first->extents);
  if (second->kind != DFS_CHANGE_ATTRS || (second->flags & DFS_CHANGE_HAS_MODE) != 0)
    out_change->mode = second->mode;
  if ((second->flags & DFS_CHANGE_HAS_MTIME) != 0)
    out_change->mtime = second->mtime;
  if (second->extents == NULL)
    return;
  dfs_extents_truncate (out_change->extents, second->kept);
  dfs_extents_add_all (out_change->extents, second->extents);
  out_change->kept = MIN (first->kept, second->kept);
  out_change->size = second->size;
}

gboolean
dfs_queue_add (DfsCache *self, DfsOp **inout_op, GError **error)
{
  if (!dfs_queue_open_journal (self, error))
    return FALSE;
  /* Only the last change takes in another, so the order holds. */
  DfsOp *op = *inout_op;
  DfsOp *last = g_queue_peek_tail (&self->queue);
  gboolean merging = last != NULL && last->node == op->node && last->change.seq > self->taken_seq
                     && can_merge (&last->change, &op->change);
  op->change.seq = self->last_seq + 1;
  DfsChange change = op->change;
  if (merging)
    merge (&last->change, &op->change, &change);
  g_autoptr (GArray) unused = merging ? change.extents : NULL;

  dfs_journal_set_root (self->journal, self->probe->root);
  dfs_journal_set_change (self->journal, &change);
  if (op->held_seq != 0)
    dfs_journal_unset_change (self->journal, op->held_seq);
  if (!dfs_journal_commit (self->journal, FALSE, error))
    return FALSE;

  self->last_added_at = g_get_monotonic_time ();
  *inout_op = NULL;
  if (!merging)
    {
      op->made_at = self->last_added_at;
      push (self, op);
      return TRUE;
    }
  self->queued_bytes += dfs_change_data_size (&change) - dfs_change_data_size (&last->change);
  unused = last->change.extents;
  last->change = change;
  dfs_op_free (op);
  return TRUE;
}

/* Without the sandbox's clock, any file that looks like ours is taken to be. */
static void
note_our_doing (DfsNode *node, gint64 clock)
{
  if (node != NULL)
    node->ours_until = clock != 0 ? clock : G_MAXINT64;
}

static void
land (DfsOp *op, gint64 clock)
{
  DfsNode *node = op->node;
  const DfsChange *change = &op->change;
  if (change->extents != NULL)
    dfs_node_absorb (node, change);
  DfsAttrs base = node->base;
  if ((change->flags & DFS_CHANGE_HAS_MTIME) != 0)
    base.mtime = change->mtime;
  if (change->kind == DFS_CHANGE_PUT && (change->flags & DFS_CHANGE_IN_PLACE) == 0)
    base.ino = 0;
  dfs_node_set_base (node, &base);

  /* Nobody else can have used a directory before it was made. */
  if (node->unborn && node->dir != NULL)
    {
      node->dir->epoch = node->cache->flight_epoch;
      node->dir->expires_at = node->cache->flight_at + node->cache->options.timeout;
    }
  node->unborn = FALSE;
  note_our_doing (node, clock);
  note_our_doing (op->victim, clock);
  note_our_doing (op->dirs[0], clock);
  note_our_doing (op->dirs[1], clock);
}

/* Makes the next listing replace what the mount showed. */
static void
undo (DfsNode *node)
{
  if (node == NULL)
    return;
  node->ours_until = 0;
  node->base.ctime = 0;
  node->unborn &= node->pending > 0 && node->dir == NULL;
  if (node->layers == NULL && node->dirty == NULL && node->dir == NULL)
    node->size = node->base.size;
  dfs_node_invalidate (node);
  dfs_dir_unlist (node, FALSE);
  for (GSList *link = node->names; link != NULL; link = link->next)
    dfs_dir_unlist (((DfsName *) link->data)->dir, FALSE);
}

void
dfs_queue_remove (DfsCache *self, DfsOp *op, gboolean landed, gint64 clock)
{
  g_queue_remove (&self->queue, op);
  count_op (self, op, -1);
  g_cond_broadcast (&self->changed);
  if (op->node == NULL)
    return;
  if (landed)
    land (op, clock);
  else
    {
      undo (op->node);
      undo (op->victim);
      for (gsize i = 0; i < G_N_ELEMENTS (op->dirs) && op->dirs[i] != NULL; i++)
        dfs_dir_unlist (op->dirs[i], FALSE);
    }
  dfs_node_release_kept (op->node);
  if (op->victim != NULL)
    dfs_node_release_kept (op->victim);
}

gboolean
dfs_queue_holds (DfsCache *self, guint64 seq)
{
  return self->queue.length > 0 && ((DfsOp *) self->queue.head->data)->change.seq <= seq;
}

gboolean
dfs_queue_wait (DfsCache *self, GCancellable *cancellable, GError **error)
{
  guint failures = self->failures;
  if (self->retry_at != 0 && cancellable != DFS_NO_WAIT)
    {
      self->retry_at = 0;
      dfs_sender_wake (self);
    }
  if (!dfs_cache_wait (self, cancellable, error))
    return FALSE;
  if (failures == self->failures)
    return TRUE;
  if (dfs_error_is (self->failure, DFS_ERROR_NOT_FOUND))
    return dfs_fail_errno (error, ESTALE, "The sandbox %s is gone", self->name);
  g_propagate_error (error, g_error_copy (self->failure));
  return FALSE;
}

gboolean
dfs_queue_wait_for (DfsCache *self, guint64 seq, GCancellable *cancellable, GError **error)
{
  if (dfs_queue_holds (self, seq))
    {
      self->urgent_seq = MAX (self->urgent_seq, seq);
      dfs_sender_wake (self);
    }
  while (dfs_queue_holds (self, seq))
    if (!dfs_queue_wait (self, cancellable, error))
      return FALSE;
  return !self->closed || dfs_cache_check (self, error);
}

gboolean
dfs_queue_confirm (DfsNode *node, const char *path, GCancellable *cancellable, GError **error)
{
  DfsCache *cache = node->cache;
  if (!cache->options.sync || path == NULL || node->pending == 0)
    return TRUE;
  gboolean had_data = node->layers != NULL;
  gboolean stood = g_hash_table_contains (cache->refusals, path);
  guint64 seq = node->last_seq;
  if (!dfs_queue_wait_for (cache, seq, cancellable, error))
    return FALSE;
  const GError *refusal = g_hash_table_lookup (cache->refusals, path);
  if (refusal == NULL || node->refused_seq < seq)
    return TRUE;

  /* The caller has been told, and no bytes are at stake, so barriers need not fail. */
  g_propagate_error (error, g_error_copy (refusal));
  if (!had_data && !stood)
    {
      dfs_refusals_forget (cache, path);
      dfs_journal_commit (cache->journal, TRUE, NULL);
    }
  return FALSE;
}
