#include "cache/writeback/sender.h"

#include "cache/writeback/outcome.h"
#include "cache/writeback/picker.h"

enum
{
  MAX_FRUITLESS = 6,
  /* So many batches in a row find no session before the disk is taken to have no room for one. */
  SESSIONLESS_FROM = 2,
};

/* The batch that exists in every state but IDLE and REFUSING. */
typedef struct
{
  DfsPick pick;     /* for an earlier mount's batch, only last_seq */
  DfsProbe *probe;  /* NULL for that */
  DfsBatch *staged; /* NULL while INQUIRING */
  DfsTurn turn;
  DfsLanding landing;
  gboolean keeps_paths; /* its request is under way, and it renames no directory */
} Batch;

struct DfsSender
{
  DfsQueue *queue;
  DfsRefusals *refusals;
  DfsSetAside *set_aside;
  DfsBatchTransport *transport;
  const DfsFetchCount *fetches;
  gint64 cache_timeout;
  DfsPicker *picker;

  DfsSenderState state;
  Batch batch;
  DfsEarlyUpload *early; /* nullable: for the next batch, if the last one landed whole */
  DfsTurn last_turn;
  guint fruitless;   /* batches in a row that decided nothing */
  guint sessionless; /* and that found no session */

  /* The changes up to this are an earlier mount's, and their paths are relative to that. */
  guint64 replayed_seq;
  char *replayed_root;
};

DfsSender *
dfs_sender_new (const DfsSenderParts *parts)
{
  DfsSender *self = g_new0 (DfsSender, 1);
  self->queue = parts->queue;
  self->refusals = parts->refusals;
  self->set_aside = parts->set_aside;
  self->transport = parts->transport;
  self->fetches = parts->fetches;
  self->cache_timeout = parts->cache_timeout;
  self->picker = dfs_picker_new (parts->queue);
  return self;
}

static void
drop_batch (DfsSender *self)
{
  g_clear_pointer (&self->batch.staged, self->transport->free_batch);
  g_clear_pointer (&self->batch.probe, dfs_probe_unref);
  dfs_pick_clear (&self->batch.pick);
  g_free (self->batch.turn.session);
  self->batch = (Batch){ 0 };
}

void
dfs_sender_free (DfsSender *self)
{
  drop_batch (self);
  g_clear_pointer (&self->early, dfs_early_upload_free);
  g_free (self->picker);
  g_free (self->last_turn.session);
  g_free (self->replayed_root);
  g_free (self);
}

DfsSenderState
dfs_sender_get_state (DfsSender *self)
{
  return self->state;
}

gboolean
dfs_sender_excludes_fetches (DfsSender *self)
{
  return self->state == DFS_SENDER_DRAINING || self->state == DFS_SENDER_COMMITTING
         || self->state == DFS_SENDER_INQUIRING;
}

gboolean
dfs_sender_allows_fetches_beside (DfsSender *self)
{
  return self->batch.keeps_paths;
}

static void
enter (DfsSender *self, DfsSenderState state)
{
  if (state == DFS_SENDER_IDLE || state == DFS_SENDER_REFUSING)
    drop_batch (self);
  self->state = state;
  g_cond_broadcast (&self->queue->tree->changed);
}

/* @last_seq: no later change can be rejected unless one up to this is */
static void
end_batch (DfsSender *self, guint64 last_seq)
{
  GList *link = self->queue->changes.head;
  while (link != NULL && ((DfsPending *) link->data)->change.seq <= last_seq
         && !dfs_pending_is_rejected (link->data))
    link = link->next;
  gboolean any = link != NULL && dfs_pending_is_rejected (link->data);
  enter (self, any ? DFS_SENDER_REFUSING : DFS_SENDER_IDLE);
}

void
dfs_sender_resume (DfsSender *self, DfsReplay *replay)
{
  g_assert (self->state == DFS_SENDER_IDLE);
  for (guint i = 0; i < replay->changes->len; i++)
    {
      DfsChange *change = replay->changes->pdata[i];
      const char *damage = g_hash_table_lookup (replay->damaged, change);
      DfsPending *pending = dfs_pending_new (change->kind, NULL, NULL);
      pending->change = *change;
      *change = (DfsChange){ 0 };
      change = &pending->change;
      /* Nobody has watched the sandbox meanwhile, so each change checks what it replaces. */
      if (change->extents != NULL || change->kind == DFS_CHANGE_RENAME
          || change->kind == DFS_CHANGE_UNLINK)
        change->flags |= DFS_CHANGE_GUARDED;
      if (damage != NULL)
        dfs_pending_reject (pending, EIO, damage);
      if (change->kept_in != NULL)
        dfs_set_aside_resume (self->set_aside, pending);
      else
        dfs_queue_push (self->queue, pending);
    }
  self->replayed_seq = self->queue->taken_seq = self->queue->last_seq;
  self->replayed_root = g_steal_pointer (&replay->root);
  if (replay->turn.session == NULL || self->queue->changes.length == 0)
    {
      end_batch (self, self->replayed_seq);
      return;
    }
  self->batch = (Batch){ .turn = replay->turn, .pick.last_seq = replay->last_seq };
  replay->turn.session = NULL;
  enter (self, DFS_SENDER_INQUIRING);
}

static DfsProbe *
get_probe (DfsSender *self, GError **error)
{
  DfsTree *tree = self->queue->tree;
  g_mutex_unlock (&tree->lock);
  DfsProbe *probe = self->transport->probe (self->transport, tree->closing, error);
  g_mutex_lock (&tree->lock);
  return probe;
}

static DfsBatch *
stage (DfsSender *self, DfsProbe *probe, DfsBatchSpec spec, GError **error)
{
  DfsTree *tree = self->queue->tree;
  spec.early = g_steal_pointer (&self->early);
  g_mutex_unlock (&tree->lock);
  DfsBatch *batch = self->transport->stage (self->transport, probe, &spec, tree->closing, error);
  g_clear_pointer (&spec.early, dfs_early_upload_free);
  g_mutex_lock (&tree->lock);
  return batch;
}

/* Paths are relative, and would land in the wrong place. */
static gboolean
reject_if_root_moved (DfsSender *self, DfsProbe *probe)
{
  if (self->replayed_root == NULL || g_str_equal (self->replayed_root, probe->root))
    return FALSE;
  for (GList *link = self->queue->changes.head;
       link != NULL && ((DfsPending *) link->data)->change.seq <= self->replayed_seq;
       link = link->next)
    dfs_pending_reject (link->data, EIO, "the pool's root has changed since it was made");
  return dfs_queue_holds (self->queue, self->replayed_seq);
}

static gboolean
check_progress (DfsSender *self, GError **error)
{
  if (self->fruitless < MAX_FRUITLESS)
    return TRUE;
  self->fruitless = 0;
  return dfs_fail (error, DFS_ERROR_PROTOCOL, "Check that nothing clears its scratch space",
                   "The sandbox keeps losing the changes that are sent to it");
}

static gboolean
step_idle (DfsSender *self, GError **error)
{
  Batch *batch = &self->batch;
  if (dfs_set_aside_has_work (self->set_aside)
      || dfs_pending_is_rejected (g_queue_peek_head (&self->queue->changes)))
    {
      enter (self, DFS_SENDER_REFUSING);
      return TRUE;
    }
  if ((batch->probe = get_probe (self, error)) == NULL)
    return FALSE;
  if (reject_if_root_moved (self, batch->probe))
    {
      enter (self, DFS_SENDER_REFUSING);
      return TRUE;
    }

  g_autoptr (GError) failure = NULL;
  batch->pick = dfs_picker_pick (self->picker, self->sessionless >= SESSIONLESS_FROM);
  batch->staged = stage (self, batch->probe, batch->pick.spec, &failure);
  if (batch->staged != NULL)
    {
      enter (self, DFS_SENDER_STAGED);
      return TRUE;
    }
  /* The scratch directory was removed during the upload. A new probe makes it again. */
  if (g_error_matches (failure, DFS_ERRNO, ENOENT))
    {
      self->transport->expire_probe (self->transport, batch->probe);
      self->fruitless++;
      end_batch (self, batch->pick.last_seq);
      return check_progress (self, error);
    }
  gboolean no_room = failure->domain == DFS_ERRNO;
  if (no_room)
    dfs_picker_note_no_room (self->picker, &batch->pick, failure->code);
  end_batch (self, batch->pick.last_seq);
  return no_room || dfs_propagate (error, &failure);
}

static gboolean
wait_for_zero (DfsSender *self, const guint *count, GError **error)
{
  DfsTree *tree = self->queue->tree;
  while (*count > 0)
    if (!dfs_tree_wait (tree, tree->closing, error))
      return FALSE;
  return TRUE;
}

/* The readers that waited for the last commit go first, or a stream of writes would starve them. */
static gboolean
step_staged (DfsSender *self, GError **error)
{
  if (!wait_for_zero (self, &self->fetches->waiting, error))
    return FALSE;
  enter (self, DFS_SENDER_DRAINING);
  return TRUE;
}

static gboolean
step_draining (DfsSender *self, GError **error)
{
  Batch *batch = &self->batch;
  if (!wait_for_zero (self, &self->fetches->running, error))
    return FALSE;
  if (g_strcmp0 (self->last_turn.session, batch->probe->session) != 0)
    {
      g_free (self->last_turn.session);
      self->last_turn = (DfsTurn){ .session = g_strdup (batch->probe->session) };
    }
  batch->turn = (DfsTurn){ g_strdup (self->last_turn.session), self->last_turn.number + 1,
                           self->sessionless >= SESSIONLESS_FROM && batch->pick.repeatable };
  dfs_journal_set_turn (self->queue->journal, &batch->turn, batch->pick.last_seq);
  if (!dfs_journal_commit (self->queue->journal, TRUE, error))
    {
      enter (self, DFS_SENDER_IDLE);
      return FALSE;
    }
  self->last_turn.number++;
  batch->landing = (DfsLanding){ .epoch = self->queue->tree->epoch,
                                 .expires_at = dfs_monotonic_time () + self->cache_timeout };
  enter (self, DFS_SENDER_COMMITTING);
  return TRUE;
}

static gboolean
step_inquiring (DfsSender *self, GError **error)
{
  g_autoptr (DfsProbe) probe = get_probe (self, error);
  self->batch.staged = probe != NULL ? stage (self, probe, (DfsBatchSpec){ 0 }, error) : NULL;
  if (self->batch.staged == NULL)
    return FALSE;
  enter (self, DFS_SENDER_COMMITTING);
  return TRUE;
}

/* A full disk can keep the probe from making a session. Removals must still work then, so batches
 * that can be repeated run without one. */
static void
note_session (DfsSender *self, const DfsBatchResult *result)
{
  Batch *batch = &self->batch;
  gboolean found = result->outcome != DFS_BATCH_UNRECORDED;
  if (!found || batch->turn.unrecorded)
    self->transport->expire_probe (self->transport, batch->probe);
  DfsPending *first = dfs_queue_first_up_to (self->queue, batch->pick.last_seq);
  if (!found && !result->wiped && self->sessionless >= SESSIONLESS_FROM && first != NULL
      && !dfs_pending_is_rejected (first))
    {
      dfs_pending_reject (first, ENOSPC, NULL);
      self->fruitless = 0;
    }
  self->sessionless = found ? 0 : self->sessionless + 1;
}

/* The outcome of a killed step that must not run twice is unknown, unless its files show it. */
static gboolean
judge_killed_step (DfsSender *self, DfsBatchResult *result, DfsAftermath *out_aftermath,
                   GError **error)
{
  DfsTree *tree = self->queue->tree;
  GList *link = result->outcome == DFS_BATCH_INTERRUPTED ? self->queue->changes.head : NULL;
  while (link != NULL && ((DfsPending *) link->data)->change.seq <= result->reached)
    link = link->next;
  const DfsChange *change = link != NULL ? &((DfsPending *) link->data)->change : NULL;
  if (change == NULL || change->seq > self->batch.pick.last_seq
      || dfs_change_is_repeatable (change))
    return TRUE;
  g_mutex_unlock (&tree->lock);
  gboolean ok = self->transport->judge (self->transport, &self->batch.turn, result->reached, change,
                                        out_aftermath, tree->closing, error);
  g_mutex_lock (&tree->lock);
  if (*out_aftermath == DFS_AFTERMATH_LANDED)
    result->reached = change->seq;
  return ok;
}

/* Only beside a grouped batch, whose failure is never final: the early upload takes scratch space.
 */
static DfsPick
peek_next (DfsSender *self)
{
  return self->batch.pick.spec.grouped && self->transport->start_early != NULL
                 && !self->transport->quota_is_short (self->transport)
             ? dfs_picker_peek (self->picker, self->batch.pick.last_seq)
             : (DfsPick){ 0 };
}

static gboolean
commit (DfsSender *self, DfsBatchResult *result, GError **error)
{
  DfsTree *tree = self->queue->tree;
  Batch *batch = &self->batch;
  DfsPick next = peek_next (self);
  DfsEarlyUpload *unused = g_steal_pointer (&self->early);
  g_mutex_unlock (&tree->lock);
  g_clear_pointer (&unused, dfs_early_upload_free);
  DfsEarlyUpload *early =
      next.spec.count > 0
          ? self->transport->start_early (self->transport, batch->probe, &next.spec, tree->closing)
          : NULL;
  gboolean ok = self->transport->commit (self->transport, batch->staged, &batch->turn, result,
                                         tree->closing, error);
  if (early != NULL)
    dfs_early_upload_stop (early);
  if (!ok || result->outcome != DFS_BATCH_FINISHED || result->reached < batch->pick.last_seq)
    g_clear_pointer (&early, dfs_early_upload_free);
  g_mutex_lock (&tree->lock);
  self->early = early;
  dfs_pick_clear (&next);
  return ok;
}

static gboolean
step_committing (DfsSender *self, GError **error)
{
  DfsTree *tree = self->queue->tree;
  Batch *batch = &self->batch;
  g_auto (DfsBatchResult) result = { 0 };
  gint64 asked_at = dfs_host_time ();
  batch->keeps_paths =
      batch->probe != NULL && !dfs_queue_moves_dir (self->queue, 0, batch->pick.last_seq);
  g_cond_broadcast (&tree->changed);
  gboolean ok = commit (self, &result, error);
  batch->keeps_paths = FALSE;
  if (ok && !result.recalled)
    dfs_sandbox_clock_sample (&tree->clock, asked_at, result.clock);
  DfsAftermath aftermath = DFS_AFTERMATH_UNCLEAR;
  if (!ok || !judge_killed_step (self, &result, &aftermath, error)
      || !wait_for_zero (self, &self->fetches->running, error))
    return FALSE;

  gboolean is_ours = batch->probe != NULL;
  DfsOutcome outcome = { &result, batch->pick.last_seq, is_ours && !batch->pick.spec.grouped,
                         aftermath, batch->landing };
  outcome.landing.clock = result.clock;
  outcome.landing.recalled = result.recalled;
  guint decided;
  if (!dfs_outcome_apply (&outcome, self->queue, self->refusals, self->transport, &decided, error))
    return FALSE;

  gboolean ran = result.outcome != DFS_BATCH_UNRECORDED;
  self->fruitless = decided > 0 || result.no_room != 0 ? 0 : self->fruitless + 1;
  if (is_ours && result.no_room != 0 && decided == 0)
    dfs_picker_note_no_room (self->picker, &batch->pick, result.no_room);
  else if (is_ours && ran)
    dfs_picker_note_outcome (self->picker, &batch->pick, decided);
  if (is_ours)
    note_session (self, &result);
  end_batch (self, is_ours ? batch->pick.last_seq : self->replayed_seq);
  return check_progress (self, error);
}

static gboolean
step_refusing (DfsSender *self, GError **error)
{
  if (!dfs_set_aside_run (self->set_aside, error))
    return FALSE;
  enter (self, DFS_SENDER_IDLE);
  return TRUE;
}

gboolean
dfs_sender_step (DfsSender *self, GError **error)
{
  static gboolean (*const steps[]) (DfsSender *, GError **) = {
    [DFS_SENDER_IDLE] = step_idle,           [DFS_SENDER_STAGED] = step_staged,
    [DFS_SENDER_DRAINING] = step_draining,   [DFS_SENDER_COMMITTING] = step_committing,
    [DFS_SENDER_INQUIRING] = step_inquiring, [DFS_SENDER_REFUSING] = step_refusing,
  };
  DFS_ASSERT_LOCKED (&self->queue->tree->lock);
  return steps[self->state](self, error);
}
