#include "cache/writeback/set-aside.h"

#include "base/report.h"
#include "cache/journal/rescue.h"
#include "cache/writeback/dependents.h"
#include "cache/writeback/landing.h"

#define REMEDY "Write the whole file again, or write 'discard' to the sandbox's ctl"

enum
{
  INCIDENT_SECONDS = 10, /* refusals that follow each other within this share a folder */
  MAX_REPORTS = 10,      /* at once */
};

struct DfsSetAside
{
  DfsQueue *queue;
  DfsRefusals *refusals;
  DfsBatchTransport *transport;
  const char *state_dir;
  char *dir; /* of the latest incident */
  gint64 refused_at;
  guint64 queued_then;      /* the last change's number at that time */
  GPtrArray *not_yet_saved; /* of DfsPending: refused, and not written as files yet */
  GPtrArray *reports;       /* of GError: to make once they are */
  gboolean has_work;
  gboolean busy;
};

static GPtrArray *
pending_array_new (void)
{
  return g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_pending_free);
}

DfsSetAside *
dfs_set_aside_new (DfsQueue *queue, DfsRefusals *refusals, DfsBatchTransport *transport,
                   const char *state_dir)
{
  DfsSetAside *self = g_new0 (DfsSetAside, 1);
  self->queue = queue;
  self->refusals = refusals;
  self->transport = transport;
  self->state_dir = state_dir;
  self->not_yet_saved = pending_array_new ();
  self->reports = g_ptr_array_new_with_free_func ((GDestroyNotify) g_error_free);
  return self;
}

void
dfs_set_aside_free (DfsSetAside *self)
{
  g_ptr_array_unref (self->not_yet_saved);
  g_ptr_array_unref (self->reports);
  g_free (self->dir);
  g_free (self);
}

/* A backlog is one incident, however long it takes to be refused. */
static void
choose_dir (DfsSetAside *self, const DfsChange *first)
{
  const DfsTreeOptions *names = &self->queue->tree->options;
  gint64 now = dfs_monotonic_time ();
  gboolean goes_on =
      first->seq <= self->queued_then || now <= self->refused_at + DFS_SECONDS (INCIDENT_SECONDS);
  if (self->dir == NULL || dfs_refusals_count (self->refusals) == 0 || !goes_on)
    {
      g_free (self->dir);
      self->dir = dfs_rescue_choose_dir (self->state_dir, names->pool, names->name);
    }
  self->refused_at = now;
  self->queued_then = self->queue->last_seq;
}

static GError *
describe (DfsSetAside *self, const DfsPending *cause, guint dependents)
{
  g_autofree char *others =
      dependents > 0 ? g_strdup_printf (", with %u that depend on it,", dependents) : g_strdup ("");
  return g_error_new (DFS_ERRNO, cause->rejection->code, "%s; the change%s is kept in %s",
                      cause->rejection->message, others, self->dir);
}

static void
add_report (DfsSetAside *self, const char *message)
{
  GError *report = NULL;
  dfs_fail (&report, DFS_ERROR_SANDBOX_FAILED, REMEDY, "%s", message);
  g_ptr_array_add (self->reports, report);
}

/* Returns each cause's refusal. */
static GHashTable *
describe_all (DfsSetAside *self, GArray *found)
{
  g_autoptr (GHashTable) counts = g_hash_table_new (NULL, NULL);
  for (guint i = 0; i < found->len; i++)
    {
      DfsPending *cause = g_array_index (found, DfsDependent, i).cause;
      guint count = GPOINTER_TO_UINT (g_hash_table_lookup (counts, cause));
      g_hash_table_insert (counts, cause, GUINT_TO_POINTER (count + 1));
    }

  GHashTable *errors = g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) g_error_free);
  for (guint i = 0; i < found->len; i++)
    {
      DfsPending *cause = g_array_index (found, DfsDependent, i).cause;
      if (g_hash_table_contains (errors, cause))
        continue;
      GError *error =
          describe (self, cause, GPOINTER_TO_UINT (g_hash_table_lookup (counts, cause)) - 1);
      g_hash_table_insert (errors, cause, error);
      if (g_hash_table_size (errors) <= MAX_REPORTS)
        add_report (self, error->message);
    }
  if (g_hash_table_size (errors) > MAX_REPORTS)
    {
      g_autofree char *rest = g_strdup_printf ("%u more changes failed; they are kept in %s",
                                               g_hash_table_size (errors) - MAX_REPORTS, self->dir);
      add_report (self, rest);
    }
  return errors;
}

static gboolean
refuse_rejected (DfsSetAside *self, GError **error)
{
  g_autoptr (GArray) found = dfs_find_dependents (self->queue);
  if (found->len == 0)
    return TRUE;
  choose_dir (self, &g_array_index (found, DfsDependent, 0).pending->change);
  g_autoptr (GHashTable) errors = describe_all (self, found);
  for (guint i = 0; i < found->len; i++)
    {
      const DfsDependent *each = &g_array_index (found, DfsDependent, i);
      dfs_journal_set_aside (self->queue->journal, &each->pending->change, self->dir);
      dfs_refusals_add (self->refusals, &each->pending->change,
                        g_hash_table_lookup (errors, each->cause),
                        dfs_pending_lost_its_name (each->pending));
    }
  gboolean ok = dfs_journal_commit (self->queue->journal, TRUE, error);
  if (!ok)
    g_ptr_array_set_size (self->reports, 0);

  for (guint i = 0; i < found->len; i++)
    {
      DfsPending *pending = g_array_index (found, DfsDependent, i).pending;
      if (!ok)
        {
          g_clear_pointer (&pending->change.kept_in, g_free);
          continue;
        }
      if (pending->node != NULL)
        pending->node->refused_seq = pending->change.seq;
      dfs_queue_remove (self->queue, pending);
      dfs_pending_undo (pending, self->transport);
      g_ptr_array_add (self->not_yet_saved, pending);
    }
  return ok;
}

static void
save_refused_changes (DfsSetAside *self)
{
  DfsTree *tree = self->queue->tree;
  g_autoptr (GPtrArray) not_yet_saved = dfs_set_aside_take_not_yet_saved (self);
  g_autofree gboolean *written = g_new0 (gboolean, not_yet_saved->len + 1);
  g_autoptr (GError) failure = NULL;
  self->busy = TRUE;
  g_mutex_unlock (&tree->lock);
  for (guint i = 0; i < not_yet_saved->len; i++)
    {
      const DfsChange *change = &((DfsPending *) not_yet_saved->pdata[i])->change;
      written[i] = dfs_rescue_change (change->kept_in, change, failure == NULL ? &failure : NULL);
    }
  g_mutex_lock (&tree->lock);
  self->busy = FALSE;

  g_ptr_array_set_free_func (not_yet_saved, NULL);
  for (guint i = 0; i < not_yet_saved->len; i++)
    if (written[i])
      {
        g_autoptr (DfsPending) pending = not_yet_saved->pdata[i];
        dfs_journal_unset_change (self->queue->journal, pending->change.seq);
      }
    else
      g_ptr_array_add (self->not_yet_saved, not_yet_saved->pdata[i]);
  dfs_journal_commit (self->queue->journal, TRUE, NULL);
  if (failure == NULL)
    return;
  GError *report = NULL;
  dfs_fail (&report, DFS_ERROR_SANDBOX_FAILED,
            "Make room in the state directory; they are written at the next 'discard' or mount",
            "%s, so %u refused changes stay in the journal", failure->message,
            self->not_yet_saved->len);
  g_ptr_array_add (self->reports, report);
}

gboolean
dfs_set_aside_run (DfsSetAside *self, GError **error)
{
  const DfsTreeOptions *names = &self->queue->tree->options;
  if (!refuse_rejected (self, error))
    return FALSE;
  self->has_work = FALSE;
  if (self->not_yet_saved->len > 0)
    save_refused_changes (self);
  for (guint i = 0; i < self->reports->len; i++)
    dfs_report (names->pool, names->name, self->reports->pdata[i]);
  g_ptr_array_set_size (self->reports, 0);
  return TRUE;
}

gboolean
dfs_set_aside_is_busy (DfsSetAside *self)
{
  return self->busy || self->has_work;
}

void
dfs_set_aside_add (DfsSetAside *self, DfsPending *pending)
{
  pending->change.seq = ++self->queue->last_seq;
  choose_dir (self, &pending->change);
  g_autoptr (GError) error = describe (self, pending, 0);
  dfs_journal_set_root (self->queue->journal, self->queue->tree->probe->root);
  dfs_journal_set_aside (self->queue->journal, &pending->change, self->dir);
  dfs_refusals_add (self->refusals, &pending->change, error, FALSE);
  dfs_journal_commit (self->queue->journal, TRUE, NULL);
  if (self->reports->len < MAX_REPORTS)
    add_report (self, error->message);
  dfs_set_aside_resume (self, pending);
}

void
dfs_set_aside_resume (DfsSetAside *self, DfsPending *pending)
{
  self->queue->last_seq = MAX (self->queue->last_seq, pending->change.seq);
  g_ptr_array_add (self->not_yet_saved, pending);
  dfs_set_aside_retry (self);
}

void
dfs_set_aside_retry (DfsSetAside *self)
{
  self->has_work |= self->not_yet_saved->len > 0;
  if (self->has_work)
    self->queue->wake (self->queue->wake_data);
}

gboolean
dfs_set_aside_has_work (DfsSetAside *self)
{
  return self->has_work;
}

GPtrArray *
dfs_set_aside_take_not_yet_saved (DfsSetAside *self)
{
  GPtrArray *not_yet_saved = self->not_yet_saved;
  self->not_yet_saved = pending_array_new ();
  return not_yet_saved;
}
