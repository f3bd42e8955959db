/* Draws the consequences of a batch's outcome. */
#include "cache/private.h"

enum
{
  MAX_FRUITLESS = 6,
};

void
dfs_op_doom (DfsOp *self, int number, const char *cause)
{
  if (cause == NULL || *cause == '\0')
    cause = number == ESTALE ? "someone else changed it meanwhile" : g_strerror (number);
  g_autofree char *what = dfs_change_describe (&self->change);
  g_clear_error (&self->doom);
  g_set_error (&self->doom, DFS_ERRNO, number, "%s failed: %s", what, cause);
}

static DfsOp *
first_up_to (DfsCache *self, guint64 seq)
{
  return dfs_queue_holds (self, seq) ? self->queue.head->data : NULL;
}

/* Smaller batches may fit, and removals need no room at all. */
void
dfs_settle_no_room (DfsCache *self, guint64 last_seq, int number)
{
  DfsOp *first = self->queue.head->data;
  if (first->change.seq == last_seq || first->change.seq <= self->single_seq)
    {
      g_autofree char *cause =
          g_strconcat (g_strerror (number), ", in the sandbox's scratch space", NULL);
      dfs_op_doom (first, number, cause);
    }
  self->single_seq = MAX (self->single_seq, last_seq);
}

static gboolean
overlaps (const char *a, const char *b)
{
  return dfs_path_is_within (a, b) || dfs_path_is_within (b, a);
}

/* Any part of the batch may have run. A change can go again if doing it twice is harmless, and
 * nothing was moved to or from its path. */
static void
doubt_unrepeatable (DfsCache *self, guint64 last_seq)
{
  g_autoptr (GPtrArray) changes = g_ptr_array_new ();
  g_autoptr (GPtrArray) unsafe = g_ptr_array_new ();
  for (GList *link = self->queue.head; link != NULL; link = link->next)
    {
      DfsChange *change = &((DfsOp *) link->data)->change;
      if (change->seq > last_seq)
        break;
      g_ptr_array_add (changes, change);
      if (!dfs_change_is_repeatable (change))
        g_ptr_array_add (unsafe, change);
    }
  for (guint i = 0; i < changes->len; i++)
    for (guint j = 0; j < unsafe->len; j++)
      {
        DfsChange *change = changes->pdata[i];
        const DfsChange *other = unsafe->pdata[j];
        gboolean (*related) (const char *, const char *) =
            change->kind == DFS_CHANGE_MKDIR || change->kind == DFS_CHANGE_ATTRS
                ? dfs_path_is_within
                : overlaps;
        if (related (change->path, other->path)
            || related (change->path, dfs_change_origin (other)))
          {
            change->flags |= DFS_CHANGE_IN_DOUBT;
            dfs_journal_set_change (self->journal, change);
            break;
          }
      }
}

/* The journal hears of it first, and all at once. */
static gboolean
record_outcome (DfsCache *self, const DfsBatchResult *result, guint64 landed, GError **error)
{
  GList *link = self->queue.head;
  for (; link != NULL && ((DfsOp *) link->data)->change.seq <= landed; link = link->next)
    {
      const DfsChange *change = &((DfsOp *) link->data)->change;
      dfs_journal_unset_change (self->journal, change->seq);
      if (change->kind != DFS_CHANGE_ATTRS || (change->flags & DFS_CHANGE_ON_DIR) != 0)
        dfs_refusals_forget (self, change->path);
    }

  DfsChange *next = link != NULL ? &((DfsOp *) link->data)->change : NULL;
  if (result->outcome == DFS_BATCH_UNRECORDED && result->uncertain)
    doubt_unrepeatable (self, self->flight->last_seq);
  else if (result->outcome == DFS_BATCH_INTERRUPTED && next != NULL
           && next->seq <= self->flight->last_seq && !dfs_change_is_repeatable (next))
    {
      next->flags |= DFS_CHANGE_IN_DOUBT;
      dfs_journal_set_change (self->journal, next);
    }
  dfs_journal_set_turn (self->journal, NULL, 0);
  return dfs_journal_commit (self->journal, TRUE, error);
}

/* A full disk can keep the probe from making a session. */
static void
note_no_session (DfsCache *self, DfsFlight *flight, DfsOp *next)
{
  if (flight->probe == NULL)
    return;
  dfs_remote_expire_probe (self->remote, flight->probe);
  if (self->sessionless && next != NULL && dfs_queue_holds (self, self->single_seq))
    dfs_op_doom (next, ENOSPC, NULL);
  if (self->sessionless)
    self->single_seq = flight->last_seq;
  self->sessionless = self->fruitless > 1;
}

gboolean
dfs_settle_flight (DfsCache *self, const DfsBatchResult *result, GError **error)
{
  guint64 landed =
      result->outcome != DFS_BATCH_UNRECORDED ? MIN (result->landed, self->flight->last_seq) : 0;
  if (!record_outcome (self, result, landed, error))
    return FALSE;
  DfsFlight *flight = g_steal_pointer (&self->flight);
  self->fruitless =
      dfs_queue_holds (self, landed) || result->failure != 0 ? 0 : self->fruitless + 1;
  for (DfsOp *op; (op = first_up_to (self, landed)) != NULL; dfs_op_free (op))
    dfs_queue_remove (self, op, TRUE, result->clock);
  g_cond_broadcast (&self->changed);

  /* What is left goes again: step by step, to find the change that fails and why. */
  DfsOp *next = first_up_to (self, flight->last_seq);
  if (result->outcome == DFS_BATCH_UNRECORDED)
    note_no_session (self, flight, next);
  else if (next != NULL && result->no_room)
    dfs_settle_no_room (self, flight->last_seq, result->failure);
  else if (next != NULL && result->failure != 0 && !flight->grouped)
    dfs_op_doom (next, result->failure, result->complaint);
  else if (next != NULL)
    self->ungrouped_seq = flight->last_seq;
  if (flight->turn.unrecorded)
    {
      dfs_remote_expire_probe (self->remote, flight->probe);
      self->sessionless = FALSE;
    }
  dfs_flight_free (flight);

  if (self->fruitless < MAX_FRUITLESS)
    return TRUE;
  self->fruitless = 0;
  return dfs_fail (error, DFS_ERROR_PROTOCOL, "Check that nothing clears its scratch space",
                   "The sandbox keeps losing the changes that are sent to it");
}
