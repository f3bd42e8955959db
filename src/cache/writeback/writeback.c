#include "cache/writeback/writeback.h"

#include "base/report.h"
#include "base/thread.h"
#include "cache/journal/rescue.h"
#include "cache/journal/segment.h"
#include "cache/writeback/layers.h"
#include "cache/writeback/picker.h"
#include "cache/writeback/sender.h"

enum
{
  QUIET_MILLISECONDS = 25, /* a pause this long ends a burst */
  GATHER_MILLISECONDS = 250,
  THRIFTY_MILLISECONDS = 800, /* both of those, when the quota is short */
  MAX_RETRY_SECONDS = 8,
};

struct DfsWriteback
{
  DfsTree *tree;
  DfsBatchTransport *transport;
  char *state_dir;
  gboolean sync;
  DfsQueue *queue;
  DfsRefusals *refusals;
  DfsSetAside *set_aside;
  DfsSender *sender;
  DfsFetchCount fetches;
  gboolean holding;
  guint64 replayed_seq; /* the changes up to this are an earlier mount's */

  GThread *thread; /* NULL until there is work */
  GCond wakeup;
  guint64 urgent_seq; /* someone waits for the changes up to this */
  gint64 retry_at;
  gint64 between_batches_at; /* when no batch was last running */
  guint failures;
  GError *failure; /* the sender's latest */
};

static gint64
next_step_time (DfsWriteback *self)
{
  DfsQueue *queue = self->queue;
  if (dfs_sender_get_state (self->sender) != DFS_SENDER_IDLE
      || dfs_set_aside_has_work (self->set_aside)
      || dfs_queue_holds (queue, MAX (self->urgent_seq, queue->taken_seq))
      || queue->bytes >= DFS_EAGER_BYTES)
    return self->retry_at;
  const DfsPending *first = g_queue_peek_head (&queue->changes);
  if (first == NULL)
    return DFS_FOREVER;
  gint64 due = self->transport->quota_is_short (self->transport)
                   ? first->made_at + DFS_MILLISECONDS (THRIFTY_MILLISECONDS)
                   : MIN (first->made_at + DFS_MILLISECONDS (GATHER_MILLISECONDS),
                          queue->last_added_at + DFS_MILLISECONDS (QUIET_MILLISECONDS));
  return MAX (due, self->retry_at);
}

/* Takes @failure. */
static void
note_failure (DfsWriteback *self, GError *failure, guint in_a_row)
{
  dfs_tree_report (self->tree, failure);
  g_clear_error (&self->failure);
  self->failure = failure;
  self->failures++;
  self->retry_at = dfs_monotonic_time () + DFS_SECONDS (MIN (in_a_row, MAX_RETRY_SECONDS));
  g_cond_broadcast (&self->tree->changed);
}

static gpointer
run (gpointer data)
{
  DfsWriteback *self = data;
  DFS_LOCK (&self->tree->lock);
  for (guint in_a_row = 0; !self->tree->closed;)
    {
      gint64 overdue_at = dfs_dirty_commit_overdue (self->queue);
      gint64 step_at = next_step_time (self);
      GError *failure = NULL;
      gboolean was_between_batches = !dfs_sender_excludes_fetches (self->sender);
      if (step_at > dfs_monotonic_time ())
        {
          if (self->queue->changes.length == 0)
            dfs_journal_rest (self->queue->journal);
          dfs_cond_wait (&self->wakeup, &self->tree->lock, MIN (overdue_at, step_at), NULL, NULL);
        }
      else if (dfs_sender_step (self->sender, &failure))
        in_a_row = 0;
      else
        note_failure (self, failure, ++in_a_row);
      if (was_between_batches)
        self->between_batches_at = dfs_monotonic_time ();
    }
  return NULL;
}

static gboolean
start_thread (DfsWriteback *self, GError **error)
{
  if (self->tree->closed)
    return dfs_tree_fail_gone (self->tree, error);
  if (self->thread == NULL)
    self->thread = dfs_thread_new ("sender", run, self, error);
  return self->thread != NULL;
}

/* If no thread can be made, whoever next adds or awaits a change tries again and is told. */
static void
wake (gpointer data)
{
  DfsWriteback *self = data;
  start_thread (self, NULL);
  g_cond_signal (&self->wakeup);
}

DfsWriteback *
dfs_writeback_new (DfsTree *tree, DfsBatchTransport *transport, const DfsWritebackOptions *options)
{
  DfsWriteback *self = g_new0 (DfsWriteback, 1);
  self->tree = tree;
  self->transport = transport;
  self->state_dir = g_strdup (options->state_dir);
  self->sync = options->sync;
  self->queue = dfs_queue_new (tree, wake, self);
  self->refusals = dfs_refusals_new (self->queue);
  self->set_aside = dfs_set_aside_new (self->queue, self->refusals, transport, self->state_dir);
  self->sender =
      dfs_sender_new (&(DfsSenderParts){ self->queue, self->refusals, self->set_aside, transport,
                                         &self->fetches, options->cache_timeout });
  g_cond_init (&self->wakeup);
  return self;
}

void
dfs_writeback_free (DfsWriteback *self)
{
  dfs_sender_free (self->sender);
  dfs_set_aside_free (self->set_aside);
  dfs_refusals_free (self->refusals);
  dfs_queue_free (self->queue);
  g_clear_error (&self->failure);
  g_cond_clear (&self->wakeup);
  g_free (self->state_dir);
  g_free (self);
}

DfsQueue *
dfs_writeback_get_queue (DfsWriteback *self)
{
  return self->queue;
}

DfsRefusals *
dfs_writeback_get_refusals (DfsWriteback *self)
{
  return self->refusals;
}

gboolean
dfs_writeback_open (DfsWriteback *self, GError **error)
{
  DfsTree *tree = self->tree;
  DFS_ASSERT_LOCKED (&tree->lock);
  if (self->queue->journal != NULL)
    return TRUE;
  if (tree->closed)
    return dfs_tree_fail_gone (tree, error);
  g_autofree char *id = self->transport->dup_id (self->transport);
  if (id == NULL)
    return dfs_fail (error, DFS_ERROR_INVALID_STATE, NULL, "The sandbox is not running");
  DfsLeftover owner = { (char *) tree->options.pool, (char *) tree->options.name, id };
  self->queue->journal = dfs_journal_open (self->state_dir, &owner, error);
  if (self->queue->journal == NULL)
    return FALSE;

  g_autoptr (DfsReplay) replay = dfs_journal_read (self->queue->journal);
  dfs_refusals_load (self->refusals, replay->refusals);
  dfs_sender_resume (self->sender, replay);
  self->replayed_seq = self->urgent_seq = self->queue->last_seq;
  return TRUE;
}

static void
close_journal (DfsWriteback *self, DfsPendingFate fate)
{
  DfsQueue *queue = self->queue;
  const DfsTreeOptions *names = &self->tree->options;
  GPtrArray *not_yet_saved = dfs_set_aside_take_not_yet_saved (self->set_aside);
  g_autoptr (GPtrArray) changes = g_ptr_array_new ();
  for (guint i = 0; i < not_yet_saved->len; i++)
    g_ptr_array_add (changes, &((DfsPending *) not_yet_saved->pdata[i])->change);
  for (GList *link = queue->changes.head; link != NULL; link = link->next)
    g_ptr_array_add (changes, &((DfsPending *) link->data)->change);
  if (fate == DFS_PENDING_KEEP
      || (fate == DFS_PENDING_RESCUE
          && !dfs_rescue_all (self->state_dir, names->pool, names->name, changes)))
    dfs_journal_keep_files (queue->journal);

  /* Writes that are dropped here were never acknowledged by a close, or are in the journal. */
  DfsJournal *journal = g_steal_pointer (&queue->journal);
  g_autoptr (GList) dirty = g_hash_table_get_keys (queue->dirty);
  for (GList *link = dirty; link != NULL; link = link->next)
    dfs_dirty_drop (queue, link->data);
  while (queue->changes.length > 0)
    {
      g_autoptr (DfsPending) pending = g_queue_peek_head (&queue->changes);
      dfs_queue_remove (queue, pending);
      dfs_pending_undo (pending, self->transport);
    }
  g_ptr_array_unref (not_yet_saved);
  dfs_journal_free (journal);
}

guint
dfs_writeback_close (DfsWriteback *self, DfsPendingFate fate)
{
  DfsTree *tree = self->tree;
  g_assert (tree->closed);
  GThread *thread = g_steal_pointer (&self->thread);
  g_cond_signal (&self->wakeup);
  g_mutex_unlock (&tree->lock);
  g_cancellable_cancel (tree->closing);
  if (thread != NULL)
    g_thread_join (thread);
  g_mutex_lock (&tree->lock);

  g_autoptr (GError) error = NULL;
  if (fate != DFS_PENDING_DROP && !dfs_dirty_commit_below (self->queue, NULL, &error))
    dfs_report (tree->options.pool, tree->options.name, error);
  guint left = self->queue->changes.length;
  if (self->queue->journal != NULL)
    close_journal (self, fate);
  return left;
}

void
dfs_writeback_retry_now (DfsWriteback *self)
{
  self->retry_at = 0;
  g_cond_signal (&self->wakeup);
}

/* Waits for the sender's next news, and fails if that is a failure. */
static gboolean
wait_for_news (DfsWriteback *self, GCancellable *cancellable, GError **error)
{
  if (!dfs_may_wait (cancellable, error) || !start_thread (self, error))
    return FALSE;
  guint failures = self->failures;
  if (self->retry_at != 0)
    dfs_writeback_retry_now (self);
  if (!dfs_tree_wait (self->tree, cancellable, error))
    return FALSE;
  if (failures == self->failures)
    return TRUE;
  if (dfs_error_is (self->failure, DFS_ERROR_NOT_FOUND))
    return dfs_tree_fail_gone (self->tree, error);
  g_propagate_error (error, g_error_copy (self->failure));
  return FALSE;
}

gboolean
dfs_writeback_wait_for_room (DfsWriteback *self, GCancellable *cancellable, GError **error)
{
  while (dfs_queue_is_full (self->queue))
    if (!wait_for_news (self, cancellable, error))
      return FALSE;
  return dfs_writeback_open (self, error) && start_thread (self, error);
}

void
dfs_writeback_hold (DfsWriteback *self, gboolean hold)
{
  self->holding = hold;
  g_cond_broadcast (&self->tree->changed);
}

gboolean
dfs_writeback_wait_while_held (DfsWriteback *self, GCancellable *cancellable, GError **error)
{
  while (self->holding)
    if (!dfs_may_wait (cancellable, error) || !dfs_tree_wait (self->tree, cancellable, error))
      return FALSE;
  return TRUE;
}

void
dfs_writeback_follow_id (DfsWriteback *self)
{
  g_autofree char *id = self->transport->dup_id (self->transport);
  g_autoptr (GError) error = NULL;
  if (self->queue->journal != NULL && !dfs_journal_move (self->queue->journal, id, &error))
    dfs_tree_report (self->tree, error);
}

gboolean
dfs_writeback_admit (DfsWriteback *self, GCancellable *cancellable, GError **error)
{
  return (!self->sync || dfs_may_wait (cancellable, error))
         && dfs_writeback_wait_while_held (self, cancellable, error)
         && dfs_writeback_wait_for_room (self, cancellable, error);
}

gboolean
dfs_writeback_wait_for (DfsWriteback *self, guint64 seq, GCancellable *cancellable, GError **error)
{
  if (dfs_queue_holds (self->queue, seq))
    {
      self->urgent_seq = MAX (self->urgent_seq, seq);
      g_cond_signal (&self->wakeup);
    }
  while (dfs_queue_holds (self->queue, seq) || dfs_set_aside_is_busy (self->set_aside))
    if (!wait_for_news (self, cancellable, error))
      return FALSE;
  return !self->tree->closed || dfs_tree_fail_gone (self->tree, error);
}

gboolean
dfs_writeback_confirm (DfsWriteback *self, DfsNode *node, const char *path,
                       GCancellable *cancellable, GError **error)
{
  if (!self->sync || path == NULL || node->pending == 0)
    return TRUE;
  gboolean had_data = dfs_layers_hold_data (node);
  gboolean stood = dfs_refusals_find (self->refusals, path) != NULL;
  guint64 seq = node->last_seq;
  if (!dfs_writeback_wait_for (self, seq, cancellable, error))
    return FALSE;
  const GError *refusal = dfs_refusals_find (self->refusals, path);
  if (refusal == NULL || node->refused_seq < seq)
    return TRUE;

  /* The caller has been told, and no bytes are at stake, so barriers need not fail. */
  g_propagate_error (error, g_error_copy (refusal));
  if (!had_data && !stood)
    {
      dfs_refusals_forget (self->refusals, path);
      dfs_journal_commit (self->queue->journal, TRUE, NULL);
    }
  return FALSE;
}

void
dfs_writeback_refuse_write (DfsWriteback *self, DfsNode *node, guint64 offset, const void *data,
                            gsize size, const GError *cause)
{
  if (!dfs_writeback_open (self, NULL))
    return;
  char *path = dfs_node_path (node);
  if (path == NULL)
    path = g_strdup (node->lost_at != NULL ? node->lost_at : ".");
  DfsPending *pending = dfs_pending_new (DFS_CHANGE_PATCH, NULL, path);
  pending->change.file = node->ino;
  pending->change.size = MAX (node->size, offset + size);
  pending->change.extents = dfs_extents_new ();
  DfsExtent extent;
  gboolean kept = dfs_journal_write_data (self->queue->journal, NULL, data, size, &extent, NULL);
  if (kept)
    {
      extent.offset = offset;
      dfs_extents_add (pending->change.extents, &extent);
    }
  dfs_pending_reject (pending, dfs_error_to_errno (cause),
                      kept ? NULL : "the state directory has no room for a mapped page's bytes");
  dfs_set_aside_add (self->set_aside, pending);
  node->refused_seq = self->queue->last_seq;
}

void
dfs_writeback_discard (DfsWriteback *self)
{
  dfs_set_aside_retry (self->set_aside);
  if (self->queue->journal == NULL || dfs_refusals_count (self->refusals) == 0)
    return;
  dfs_refusals_forget_all (self->refusals);
  dfs_journal_commit (self->queue->journal, TRUE, NULL);
}

gboolean
dfs_writeback_is_committing (DfsWriteback *self)
{
  return dfs_sender_excludes_fetches (self->sender);
}

/* A merge leaves alone what is pending, so a listing may show any part of that. Only a count of a
 * directory's names would not add up. */
static gboolean
must_wait (DfsWriteback *self, DfsNode *subject)
{
  if (subject == NULL || !dfs_sender_allows_fetches_beside (self->sender))
    return dfs_sender_excludes_fetches (self->sender);
  return subject->dir != NULL ? dfs_dir_is_losing_names (subject) : dfs_node_is_busy (subject);
}

gboolean
dfs_writeback_begin_fetch (DfsWriteback *self, DfsNode *subject, gint64 gap_timeout,
                           GCancellable *cancellable, GError **error)
{
  /* An earlier mount's changes have no nodes, so nothing can be shown before they land. */
  if (!dfs_writeback_wait_for (self, self->replayed_seq, cancellable, error))
    return FALSE;
  gboolean ok = TRUE;
  self->fetches.waiting++;
  gint64 deadline = self->between_batches_at + gap_timeout;
  while (ok && !self->tree->closed && dfs_sender_excludes_fetches (self->sender)
         && dfs_monotonic_time () < deadline)
    ok = dfs_cond_wait (&self->tree->changed, &self->tree->lock, deadline, cancellable, error);
  while (ok && must_wait (self, subject))
    ok = wait_for_news (self, cancellable, error);
  self->fetches.waiting--;
  self->fetches.running += ok;
  g_cond_broadcast (&self->tree->changed);
  return ok;
}

void
dfs_writeback_end_fetch (DfsWriteback *self)
{
  g_assert (self->fetches.running > 0);
  self->fetches.running--;
  g_cond_broadcast (&self->tree->changed);
}
