#include "cache/writeback/sender.h"

#include "cache/writeback/landing.h"

enum
{
  MAX_BATCH_BYTES = 32 * 1024 * 1024,
  MAX_BATCH_CHANGES = 4000,
  MAX_REMOVALS_ON_FULL_DISK = 200,
  MAX_FRUITLESS = 6,
};

/* The batch that exists in every state but IDLE and REFUSING. */
typedef struct
{
  DfsBatch *staged; /* NULL while INQUIRING */
  DfsProbe *probe;  /* NULL for an earlier mount's */
  DfsTurn turn;
  guint64 last_seq;
  gboolean grouped;
  gboolean repeatable;
  DfsLanding landing;
} Batch;

struct DfsSender
{
  DfsQueue *queue;
  DfsRefusals *refusals;
  DfsSetAside *set_aside;
  DfsBatchTransport *transport;
  const DfsFetchCount *fetches;
  gint64 cache_timeout;

  DfsSenderState state;
  Batch batch;
  DfsTurn last_turn;
  char *replayed_root; /* what an earlier mount's paths are relative to */
  guint64 replayed_seq;

  gboolean sessionless;  /* the sandbox has no room for a session */
  guint64 ungrouped_seq; /* up to this, each change gets its own step */
  guint64 single_seq;    /* and up to this, its own batch */
  guint fruitless;       /* batches in a row that decided nothing */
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
  return self;
}

static void
drop_batch (DfsSender *self)
{
  g_clear_pointer (&self->batch.staged, self->transport->free_batch);
  g_clear_pointer (&self->batch.probe, dfs_probe_unref);
  g_free (self->batch.turn.session);
  self->batch = (Batch){ 0 };
}

void
dfs_sender_free (DfsSender *self)
{
  drop_batch (self);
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

static void
enter (DfsSender *self, DfsSenderState state)
{
  if (state == DFS_SENDER_IDLE || state == DFS_SENDER_REFUSING)
    drop_batch (self);
  self->state = state;
  g_cond_broadcast (&self->queue->tree->changed);
}

static void
end_batch (DfsSender *self)
{
  const DfsPending *first = g_queue_peek_head (&self->queue->changes);
  enter (self,
         first != NULL && dfs_pending_is_rejected (first) ? DFS_SENDER_REFUSING : DFS_SENDER_IDLE);
}

/* Nobody has watched the sandbox meanwhile, so every change checks what it replaces. */
void
dfs_sender_resume (DfsSender *self, DfsReplay *replay)
{
  g_assert (self->state == DFS_SENDER_IDLE);
  for (guint i = 0; i < replay->changes->len; i++)
    {
      DfsChange *change = replay->changes->pdata[i];
      DfsPending *pending = dfs_pending_new (change->kind, NULL, NULL);
      pending->change = *change;
      *change = (DfsChange){ 0 };
      if (pending->change.extents != NULL || pending->change.kind == DFS_CHANGE_RENAME
          || pending->change.kind == DFS_CHANGE_UNLINK)
        pending->change.flags |= DFS_CHANGE_GUARDED;
      if (g_hash_table_contains (replay->damaged, change))
        dfs_pending_reject (pending, EIO, "its data in the journal is damaged");
      dfs_queue_push (self->queue, pending);
    }
  self->replayed_seq = self->queue->taken_seq = self->queue->last_seq;
  self->replayed_root = g_steal_pointer (&replay->root);
  if (replay->turn.session == NULL || replay->changes->len == 0)
    {
      end_batch (self);
      return;
    }
  self->batch = (Batch){ .turn = replay->turn, .last_seq = replay->last_seq };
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
stage (DfsSender *self, DfsProbe *probe, const DfsBatchSpec *spec, GError **error)
{
  DfsTree *tree = self->queue->tree;
  g_mutex_unlock (&tree->lock);
  DfsBatch *batch = self->transport->stage (self->transport, probe, spec, tree->closing, error);
  g_mutex_lock (&tree->lock);
  return batch;
}

/* A large file goes alone, so that the sandbox can move its data rather than copy it. */
static GPtrArray *
choose_changes (DfsSender *self)
{
  GPtrArray *changes = g_ptr_array_new ();
  gboolean careful = dfs_queue_holds (self->queue, self->single_seq);
  guint64 total = 0;
  for (GList *link = self->queue->changes.head; link != NULL && changes->len < MAX_BATCH_CHANGES;
       link = link->next)
    {
      DfsPending *pending = link->data;
      guint64 size = dfs_change_data_size (&pending->change);
      gboolean alone = size > DFS_EAGER_BYTES || (careful && pending->change.extents != NULL);
      if (changes->len > 0
          && (alone || dfs_pending_is_rejected (pending) || total + size > MAX_BATCH_BYTES
              || (careful && changes->len == MAX_REMOVALS_ON_FULL_DISK)))
        break;
      g_ptr_array_add (changes, &pending->change);
      total += size;
      self->queue->taken_seq = MAX (self->queue->taken_seq, pending->change.seq);
      if (alone)
        break;
    }
  return changes;
}

static gboolean
all_repeatable (GPtrArray *changes)
{
  for (guint i = 0; i < changes->len; i++)
    if (!dfs_change_is_repeatable (changes->pdata[i]))
      return FALSE;
  return TRUE;
}

/* A change lands later than the mount showed it. rsync sets no time that looks right already, so
 * the directories that we made must end up with the times that they show. */
static GHashTable *
collect_dir_times (DfsQueue *queue, guint64 last_seq)
{
  GHashTable *times = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  for (GList *link = queue->moves.tail; link != NULL; link = link->prev)
    {
      const DfsChange *change = &((DfsPending *) link->data)->change;
      if (change->seq > last_seq && (change->flags & DFS_CHANGE_ON_DIR) != 0)
        return times;
    }

  g_autoptr (GHashTable) seen = g_hash_table_new (NULL, NULL);
  for (GList *link = queue->changes.head;
       link != NULL && ((DfsPending *) link->data)->change.seq <= last_seq; link = link->next)
    {
      DfsPending *pending = link->data;
      DfsNode *dirs[] = { pending->dirs[0], pending->dirs[1],
                          pending->change.kind == DFS_CHANGE_MKDIR ? pending->node : NULL };
      for (gsize i = 0; i < G_N_ELEMENTS (dirs); i++)
        if (dirs[i] != NULL && dirs[i]->mode_is_ours && dirs[i]->names != NULL
            && g_hash_table_add (seen, dirs[i]))
          g_hash_table_insert (times, dfs_node_path (dirs[i]),
                               g_memdup2 (&dirs[i]->mtime, sizeof dirs[i]->mtime));
    }
  return times;
}

/* Smaller batches may fit, and removals need no room at all. */
static void
note_no_room (DfsSender *self, guint64 last_seq, int number)
{
  DfsPending *first = self->queue->changes.head->data;
  if (first->change.seq == last_seq || first->change.seq <= self->single_seq)
    {
      g_autofree char *cause =
          g_strconcat (g_strerror (number), ", in the sandbox's scratch space", NULL);
      dfs_pending_reject (first, number, cause);
    }
  self->single_seq = MAX (self->single_seq, last_seq);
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
step_idle (DfsSender *self, GError **error)
{
  g_assert (self->queue->changes.length > 0);
  g_autoptr (DfsProbe) probe = get_probe (self, error);
  if (probe == NULL)
    return FALSE;
  if (reject_if_root_moved (self, probe))
    {
      end_batch (self);
      return TRUE;
    }

  g_autoptr (GPtrArray) changes = choose_changes (self);
  guint64 last_seq = ((DfsChange *) changes->pdata[changes->len - 1])->seq;
  g_autoptr (GHashTable) dir_times = collect_dir_times (self->queue, last_seq);
  DfsBatchSpec spec = { (DfsChange **) changes->pdata, changes->len,
                        changes->len > 1 && !dfs_queue_holds (self->queue, self->ungrouped_seq),
                        dir_times };
  g_autoptr (GError) failure = NULL;
  DfsBatch *staged = stage (self, probe, &spec, &failure);
  if (staged == NULL && failure->domain != DFS_ERRNO)
    return dfs_propagate (error, &failure);
  if (staged == NULL)
    {
      note_no_room (self, last_seq, failure->code);
      end_batch (self);
      return TRUE;
    }
  self->batch = (Batch){ .staged = staged,
                         .probe = g_steal_pointer (&probe),
                         .last_seq = last_seq,
                         .grouped = spec.grouped,
                         .repeatable = all_repeatable (changes) };
  enter (self, DFS_SENDER_STAGED);
  return TRUE;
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
                           self->sessionless && batch->repeatable };
  dfs_journal_set_turn (self->queue->journal, &batch->turn, batch->last_seq);
  if (!dfs_journal_commit (self->queue->journal, TRUE, error))
    {
      enter (self, DFS_SENDER_IDLE);
      return FALSE;
    }
  self->last_turn.number++;
  batch->landing = (DfsLanding){ .epoch = self->queue->tree->epoch,
                                 .expires_at = g_get_monotonic_time () + self->cache_timeout };
  enter (self, DFS_SENDER_COMMITTING);
  return TRUE;
}

static gboolean
step_inquiring (DfsSender *self, GError **error)
{
  g_autoptr (DfsProbe) probe = get_probe (self, error);
  self->batch.staged = probe != NULL ? stage (self, probe, &(DfsBatchSpec){ 0 }, error) : NULL;
  if (self->batch.staged == NULL)
    return FALSE;
  enter (self, DFS_SENDER_COMMITTING);
  return TRUE;
}

static gboolean
overlaps (const char *a, const char *b)
{
  return dfs_path_is_within (a, b) || dfs_path_is_within (b, a);
}

/* Any part of the batch may have run. A change can go again if doing it twice is harmless, and
 * nothing was moved to or from its path. */
static void
doubt_unrepeatable (DfsQueue *queue, guint64 last_seq)
{
  g_autoptr (GPtrArray) changes = g_ptr_array_new ();
  g_autoptr (GPtrArray) unsafe = g_ptr_array_new ();
  for (GList *link = queue->changes.head; link != NULL; link = link->next)
    {
      DfsChange *change = &((DfsPending *) link->data)->change;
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
            dfs_journal_set_change (queue->journal, change);
            break;
          }
      }
}

/* The journal hears of it first, and all at once. */
static gboolean
record_outcome (DfsSender *self, const DfsBatchResult *result, guint64 landed, GError **error)
{
  DfsJournal *journal = self->queue->journal;
  GList *link = self->queue->changes.head;
  for (; link != NULL && ((DfsPending *) link->data)->change.seq <= landed; link = link->next)
    {
      const DfsChange *change = &((DfsPending *) link->data)->change;
      dfs_journal_unset_change (journal, change->seq);
      if (change->kind != DFS_CHANGE_ATTRS || (change->flags & DFS_CHANGE_ON_DIR) != 0)
        dfs_refusals_forget (self->refusals, change->path);
    }

  DfsChange *next = link != NULL ? &((DfsPending *) link->data)->change : NULL;
  if (result->outcome == DFS_BATCH_UNRECORDED && result->uncertain)
    doubt_unrepeatable (self->queue, self->batch.last_seq);
  else if (result->outcome == DFS_BATCH_INTERRUPTED && next != NULL
           && next->seq <= self->batch.last_seq && !dfs_change_is_repeatable (next))
    {
      next->flags |= DFS_CHANGE_IN_DOUBT;
      dfs_journal_set_change (journal, next);
    }
  dfs_journal_set_turn (journal, NULL, 0);
  return dfs_journal_commit (journal, TRUE, error);
}

/* A full disk can keep the probe from making a session. */
static void
note_no_session (DfsSender *self, DfsPending *next)
{
  if (self->batch.probe == NULL)
    return;
  self->transport->expire_probe (self->transport, self->batch.probe);
  if (self->sessionless && next != NULL && dfs_queue_holds (self->queue, self->single_seq))
    dfs_pending_reject (next, ENOSPC, NULL);
  if (self->sessionless)
    self->single_seq = self->batch.last_seq;
  self->sessionless = self->fruitless > 1;
}

static gboolean
step_committing (DfsSender *self, GError **error)
{
  DfsTree *tree = self->queue->tree;
  Batch *batch = &self->batch;
  DfsBatchResult result;
  g_mutex_unlock (&tree->lock);
  gboolean ok = self->transport->commit (self->transport, batch->staged, &batch->turn, &result,
                                         tree->closing, error);
  g_mutex_lock (&tree->lock);
  if (!ok)
    return FALSE;

  guint64 landed =
      result.outcome != DFS_BATCH_UNRECORDED ? MIN (result.landed, batch->last_seq) : 0;
  if (!record_outcome (self, &result, landed, error))
    return FALSE;
  self->fruitless =
      dfs_queue_holds (self->queue, landed) || result.failure != 0 ? 0 : self->fruitless + 1;
  batch->landing.clock = result.clock;
  while (dfs_queue_holds (self->queue, landed))
    {
      g_autoptr (DfsPending) pending = self->queue->changes.head->data;
      dfs_queue_remove (self->queue, pending);
      dfs_pending_land (pending, &batch->landing, self->transport);
    }

  /* What is left goes again: step by step, to find the change that fails and why. */
  DfsPending *next = dfs_queue_first_up_to (self->queue, batch->last_seq);
  if (result.outcome == DFS_BATCH_UNRECORDED)
    note_no_session (self, next);
  else if (next != NULL && result.no_room)
    note_no_room (self, batch->last_seq, result.failure);
  else if (next != NULL && result.failure != 0 && !batch->grouped)
    dfs_pending_reject (next, result.failure, result.complaint);
  else if (next != NULL)
    self->ungrouped_seq = batch->last_seq;
  if (batch->turn.unrecorded)
    {
      self->transport->expire_probe (self->transport, batch->probe);
      self->sessionless = FALSE;
    }
  end_batch (self);

  if (self->fruitless < MAX_FRUITLESS)
    return TRUE;
  self->fruitless = 0;
  return dfs_fail (error, DFS_ERROR_PROTOCOL, "Check that nothing clears its scratch space",
                   "The sandbox keeps losing the changes that are sent to it");
}

static gboolean
step_refusing (DfsSender *self, GError **error)
{
  if (!dfs_set_aside_rejected (self->set_aside, error))
    return FALSE;
  end_batch (self);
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
