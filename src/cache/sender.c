/* The thread that sends the queue, one batch at a time. */
#include "cache/private.h"

enum
{
  QUIET_MILLISECONDS = 25, /* a pause this long ends a burst */
  GATHER_MILLISECONDS = 250,
  THRIFTY_MILLISECONDS = 800, /* both of those, when the quota is short */
  EAGER_BYTES = 8 * 1024 * 1024,
  MAX_BATCH_BYTES = 32 * 1024 * 1024,
  MAX_BATCH_CHANGES = 4000,
  MAX_REMOVALS_ON_FULL_DISK = 200,
  MAX_RETRY_SECONDS = 8,
};

void
dfs_flight_free (DfsFlight *self)
{
  g_clear_pointer (&self->batch, dfs_batch_free);
  g_clear_pointer (&self->probe, dfs_probe_unref);
  g_free (self->turn.session);
  g_free (self);
}

static gboolean
must_go_aside (DfsOp *op)
{
  return op->doom != NULL || (op->change.flags & DFS_CHANGE_IN_DOUBT) != 0;
}

/* A large file goes alone, so that the sandbox can move its data rather than copy it. */
static GPtrArray *
choose_changes (DfsCache *self)
{
  GPtrArray *changes = g_ptr_array_new ();
  gboolean careful = dfs_queue_holds (self, self->single_seq);
  guint64 total = 0;
  for (GList *link = self->queue.head; link != NULL && changes->len < MAX_BATCH_CHANGES;
       link = link->next)
    {
      DfsOp *op = link->data;
      guint64 size = dfs_change_data_size (&op->change);
      gboolean alone = size > EAGER_BYTES || (careful && op->change.extents != NULL);
      if (changes->len > 0
          && (alone || must_go_aside (op) || total + size > MAX_BATCH_BYTES
              || (careful && changes->len == MAX_REMOVALS_ON_FULL_DISK)))
        break;
      g_ptr_array_add (changes, &op->change);
      total += size;
      self->taken_seq = MAX (self->taken_seq, op->change.seq);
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
collect_dir_times (DfsCache *self, guint64 last_seq)
{
  GHashTable *times = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  for (GList *link = self->moves.tail; link != NULL; link = link->prev)
    {
      const DfsChange *change = &((DfsOp *) link->data)->change;
      if (change->seq > last_seq && (change->flags & DFS_CHANGE_ON_DIR) != 0)
        return times;
    }

  g_autoptr (GHashTable) seen = g_hash_table_new (NULL, NULL);
  for (GList *link = self->queue.head;
       link != NULL && ((DfsOp *) link->data)->change.seq <= last_seq; link = link->next)
    {
      DfsOp *op = link->data;
      DfsNode *dirs[] = { op->dirs[0], op->dirs[1],
                          op->change.kind == DFS_CHANGE_MKDIR ? op->node : NULL };
      for (gsize i = 0; i < G_N_ELEMENTS (dirs); i++)
        if (dirs[i] != NULL && dirs[i]->mode_is_ours && dirs[i]->names != NULL
            && g_hash_table_add (seen, dirs[i]))
          g_hash_table_insert (times, dfs_node_path (dirs[i]),
                               g_memdup2 (&dirs[i]->mtime, sizeof dirs[i]->mtime));
    }
  return times;
}

/* Lets in the readers that waited for the last commit, and then waits for all readers. */
static gboolean
exclude_fetches (DfsCache *self, GError **error)
{
  gboolean ok = TRUE;
  while (ok && self->fetchers_waiting > 0)
    ok = dfs_cache_wait (self, self->closing, error);
  self->commit_wanted = TRUE;
  while (ok && self->fetching > 0)
    ok = dfs_cache_wait (self, self->closing, error);
  self->commit_wanted = FALSE;
  g_cond_broadcast (&self->changed);
  return ok;
}

/* Makes a flight of the next changes, unless the scratch space refuses their data. */
static gboolean
board (DfsCache *self, DfsProbe *probe, GError **error)
{
  g_autoptr (GPtrArray) changes = choose_changes (self);
  guint64 last_seq = ((DfsChange *) changes->pdata[changes->len - 1])->seq;
  gboolean grouped = changes->len > 1 && !dfs_queue_holds (self, self->ungrouped_seq);
  g_autoptr (GHashTable) dir_times = collect_dir_times (self, last_seq);
  g_autoptr (GError) failure = NULL;
  g_mutex_unlock (&self->lock);
  g_autoptr (DfsBatch) batch =
      dfs_batch_stage (self->remote, probe, (DfsChange **) changes->pdata, changes->len, grouped,
                       dir_times, self->closing, &failure);
  g_mutex_lock (&self->lock);
  if (batch == NULL && failure->domain != DFS_ERRNO)
    return dfs_propagate (error, &failure);
  if (batch == NULL)
    {
      dfs_settle_no_room (self, last_seq, failure->code);
      return TRUE;
    }
  if (!exclude_fetches (self, error))
    return FALSE;

  if (g_strcmp0 (self->turn.session, probe->session) != 0)
    {
      g_free (self->turn.session);
      self->turn = (DfsTurn){ .session = g_strdup (probe->session) };
    }
  DfsTurn turn = { self->turn.session, self->turn.number + 1,
                   self->sessionless && all_repeatable (changes) };
  dfs_journal_set_turn (self->journal, &turn, last_seq);
  if (!dfs_journal_commit (self->journal, TRUE, error))
    return FALSE;
  self->turn.number++;
  turn.session = g_strdup (turn.session);
  self->flight = g_new (DfsFlight, 1);
  *self->flight =
      (DfsFlight){ g_steal_pointer (&batch), dfs_probe_ref (probe), turn, last_seq, grouped };
  self->flight_at = g_get_monotonic_time ();
  self->flight_epoch = self->epoch;
  return TRUE;
}

static gboolean
fly (DfsCache *self, GError **error)
{
  DfsFlight *flight = self->flight;
  gint64 deadline =
      g_get_monotonic_time () + DFS_SECONDS (dfs_gate_get_provider (self->gate)->command_seconds);
  DfsBatchResult result;
  gboolean ok;
  g_mutex_unlock (&self->lock);
  do
    ok = dfs_batch_commit (flight->batch, &flight->turn, &result, self->closing, error);
  while (ok && result.outcome == DFS_BATCH_BUSY && g_get_monotonic_time () < deadline
         && (ok = dfs_sleep (DFS_MILLISECONDS (100), self->closing, error)));
  g_mutex_lock (&self->lock);

  if (ok && result.outcome == DFS_BATCH_BUSY)
    return dfs_fail (error, DFS_ERROR_TIMED_OUT, NULL, "A batch of changes does not end");
  return ok && dfs_settle_flight (self, &result, error);
}

/* Paths are relative, and would land in the wrong place. */
static void
doom_if_root_moved (DfsCache *self, DfsProbe *probe)
{
  if (self->replayed_root == NULL || g_str_equal (self->replayed_root, probe->root))
    return;
  for (GList *link = self->queue.head;
       link != NULL && ((DfsOp *) link->data)->change.seq <= self->replayed_seq; link = link->next)
    dfs_op_doom (link->data, EIO, "the pool's root has changed since it was made");
}

static gboolean
send_some (DfsCache *self, GError **error)
{
  if (self->flight != NULL && self->flight->batch != NULL)
    return fly (self, error);
  if (self->flight == NULL && must_go_aside (self->queue.head->data))
    return dfs_refuse_first (self, error);

  g_mutex_unlock (&self->lock);
  g_autoptr (DfsProbe) probe = dfs_remote_probe (self->remote, self->closing, error);
  g_mutex_lock (&self->lock);
  if (probe == NULL)
    return FALSE;
  if (self->flight != NULL)
    {
      self->flight->batch = dfs_batch_new_inquiry (self->remote, probe);
      return TRUE;
    }
  doom_if_root_moved (self, probe);
  return must_go_aside (self->queue.head->data) || board (self, probe, error);
}

static gint64
next_send_time (DfsCache *self)
{
  if (self->queue.length == 0)
    return DFS_FOREVER;
  if (self->flight != NULL || dfs_queue_holds (self, MAX (self->urgent_seq, self->taken_seq))
      || self->queued_bytes >= EAGER_BYTES)
    return self->retry_at;
  gint64 first_at = ((DfsOp *) self->queue.head->data)->made_at;
  gint64 due = dfs_gate_quota_is_short (self->gate)
                   ? first_at + DFS_MILLISECONDS (THRIFTY_MILLISECONDS)
                   : MIN (first_at + DFS_MILLISECONDS (GATHER_MILLISECONDS),
                          self->last_added_at + DFS_MILLISECONDS (QUIET_MILLISECONDS));
  return MAX (due, self->retry_at);
}

static void
note_failure (DfsCache *self, GError *failure, guint in_a_row)
{
  dfs_report_own (self, failure);
  g_clear_error (&self->failure);
  self->failure = failure;
  self->failures++;
  self->retry_at = g_get_monotonic_time () + DFS_SECONDS (MIN (in_a_row, MAX_RETRY_SECONDS));
  g_cond_broadcast (&self->changed);
}

static gpointer
run (gpointer data)
{
  DfsCache *self = data;
  DFS_LOCK (&self->lock);
  for (guint in_a_row = 0; !self->closed;)
    {
      gint64 overdue_at = dfs_commit_overdue (self);
      gint64 send_at = next_send_time (self);
      GError *failure = NULL;
      if (send_at > g_get_monotonic_time ())
        {
          if (self->queue.length == 0)
            dfs_journal_rest (self->journal);
          dfs_cond_wait (&self->sender_wakeup, &self->lock, MIN (overdue_at, send_at), NULL, NULL);
        }
      else if (send_some (self, &failure))
        in_a_row = 0;
      else
        note_failure (self, failure, ++in_a_row);
    }
  return NULL;
}

void
dfs_sender_wake (DfsCache *self)
{
  if (self->sender == NULL && !self->closed)
    self->sender = g_thread_new ("sender", run, self);
  g_cond_signal (&self->sender_wakeup);
}
