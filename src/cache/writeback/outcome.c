#include "cache/writeback/outcome.h"

static gboolean
has_landed (const DfsOutcome *self, const DfsChange *change)
{
  const DfsBatchResult *result = self->result;
  return result->outcome != DFS_BATCH_UNRECORDED && change->seq <= result->reached
         && !dfs_batch_result_get_step (result, change->seq)->left;
}

static gboolean
overlaps (const char *a, const char *b)
{
  return dfs_path_is_within (a, b) || dfs_path_is_within (b, a);
}

static gboolean
is_disturbed_by (const DfsChange *change, const DfsChange *other)
{
  gboolean (*related) (const char *, const char *) =
      change->kind == DFS_CHANGE_MKDIR || change->kind == DFS_CHANGE_ATTRS ? dfs_path_is_within
                                                                           : overlaps;
  return related (change->path, other->path) || related (change->path, dfs_change_origin (other));
}

/* Any of @changes may have run. One can go again if doing it twice is harmless, and nothing was
 * moved to or from its path. */
static void
mark_all_uncertain (GPtrArray *changes)
{
  g_autoptr (GPtrArray) unsafe = g_ptr_array_new ();
  for (guint i = 0; i < changes->len; i++)
    if (!dfs_change_is_repeatable (changes->pdata[i]))
      g_ptr_array_add (unsafe, changes->pdata[i]);
  for (guint i = 0; i < changes->len; i++)
    {
      DfsChange *change = changes->pdata[i];
      change->flags |= DFS_CHANGE_MAY_HAVE_RUN;
      for (guint j = 0; j < unsafe->len && (change->flags & DFS_CHANGE_IN_DOUBT) == 0; j++)
        if (is_disturbed_by (change, unsafe->pdata[j]))
          change->flags |= DFS_CHANGE_IN_DOUBT;
    }
}

/* The step that the first of @changes is in was killed. If that is a group, it can be repeated. */
static void
mark_first_step_uncertain (const DfsOutcome *self, GPtrArray *changes)
{
  if (self->stepwise)
    g_ptr_array_set_size (changes, MIN (changes->len, 1));
  for (guint i = 0; i < changes->len; i++)
    {
      DfsChange *change = changes->pdata[i];
      gboolean is_unsafe =
          i == 0 && !dfs_change_is_repeatable (change) && self->aftermath == DFS_AFTERMATH_UNCLEAR;
      change->flags |= is_unsafe ? DFS_CHANGE_IN_DOUBT : DFS_CHANGE_MAY_HAVE_RUN;
    }
}

/* Writes the whole outcome to the journal in one record, before the queue changes. */
static gboolean
record (const DfsOutcome *self, GPtrArray *batch, DfsJournal *journal, DfsRefusals *refusals,
        GError **error)
{
  const DfsBatchResult *result = self->result;
  g_autoptr (GPtrArray) uncertain = g_ptr_array_new ();
  for (guint i = 0; i < batch->len; i++)
    {
      DfsChange *change = &((DfsPending *) batch->pdata[i])->change;
      if (has_landed (self, change))
        {
          dfs_journal_unset_change (journal, change->seq);
          dfs_refusals_note_landed (refusals, change);
        }
      else if (result->outcome == DFS_BATCH_UNRECORDED
                   ? result->uncertain
                   : result->outcome == DFS_BATCH_INTERRUPTED && change->seq > result->reached)
        g_ptr_array_add (uncertain, change);
    }

  if (result->outcome == DFS_BATCH_UNRECORDED)
    mark_all_uncertain (uncertain);
  else
    mark_first_step_uncertain (self, uncertain);
  for (guint i = 0; i < uncertain->len; i++)
    dfs_journal_set_change (journal, uncertain->pdata[i]);
  dfs_journal_set_turn (journal, NULL, 0);
  return dfs_journal_commit (journal, TRUE, error);
}

gboolean
dfs_outcome_apply (const DfsOutcome *self, DfsQueue *queue, DfsRefusals *refusals,
                   DfsBatchTransport *transport, guint *out_decided, GError **error)
{
  g_autoptr (GPtrArray) batch = g_ptr_array_new ();
  for (GList *link = queue->changes.head;
       link != NULL && ((DfsPending *) link->data)->change.seq <= self->last_seq; link = link->next)
    g_ptr_array_add (batch, link->data);
  if (!record (self, batch, queue->journal, refusals, error))
    return FALSE;

  *out_decided = 0;
  for (guint i = 0; i < batch->len; i++)
    {
      DfsPending *pending = batch->pdata[i];
      const DfsStepNews *news = dfs_batch_result_get_step (self->result, pending->change.seq);
      if (has_landed (self, &pending->change))
        {
          dfs_queue_remove (queue, pending);
          dfs_pending_land (pending, &self->landing, news, transport);
          dfs_pending_free (pending);
          ++*out_decided;
        }
      else if (news->failure != 0)
        {
          dfs_pending_reject (pending, news->failure, news->complaint);
          ++*out_decided;
        }
    }
  return TRUE;
}
