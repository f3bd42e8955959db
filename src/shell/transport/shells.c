#include "shell/transport/shells.h"

#include "base/thread.h"
#include "base/wait.h"
#include "provider/lib/process/script.h"
#include "shell/transport/transport.h"

#define IDLE_TIME DFS_SECONDS (30)
#define SURPLUS_IDLE_TIME DFS_SECONDS (2)
#define INTERACTIVE_WAIT DFS_MILLISECONDS (200)
#define BACKGROUND_WAIT DFS_SECONDS (2)

enum
{
  USUAL_SHELLS = 4, /* opening one costs as much as dozens of calls */
  MAX_GREETING_BYTES = 256,
};

typedef struct
{
  DfsPipes *shell;
  char *id; /* a restore changes the sandbox's */
  gint64 since;
} Idle;

struct DfsShells
{
  DfsProvider *provider;
  char *script;

  GMutex lock; /* for all that follows */
  GCond returned;
  GCond closer_needed;
  GQueue idle; /* of Idle, the latest first */
  guint busy;  /* without those in a long poll */
  guint keep_open_count;
  gboolean closer_runs;
};

DfsShells *
dfs_shells_new (DfsProvider *provider, const char *script)
{
  DfsShells *self = g_new0 (DfsShells, 1);
  self->provider = provider;
  self->script = g_strdup (script);
  g_mutex_init (&self->lock);
  g_cond_init (&self->returned);
  g_cond_init (&self->closer_needed);
  return self;
}

static void
idle_close (gpointer data)
{
  g_autofree Idle *idle = data;
  g_clear_pointer (&idle->shell, dfs_pipes_release);
  g_free (idle->id);
}

void
dfs_shells_close_idle (DfsShells *self)
{
  DFS_LOCK (&self->lock);
  g_queue_clear_full (&self->idle, idle_close);
  g_cond_signal (&self->closer_needed);
}

void
dfs_shells_free (DfsShells *self)
{
  dfs_shells_close_idle (self);
  g_mutex_lock (&self->lock);
  while (self->closer_runs)
    g_cond_wait (&self->returned, &self->lock);
  g_mutex_unlock (&self->lock);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->returned);
  g_cond_clear (&self->closer_needed);
  g_free (self->script);
  g_free (self);
}

/* Runs on a thread for as long as a shell is idle. */
static void
close_when_due (gpointer data)
{
  DfsShells *self = data;
  DFS_LOCK (&self->lock);
  for (Idle *oldest; (oldest = g_queue_peek_tail (&self->idle)) != NULL;)
    {
      gint64 due =
          oldest->since + (self->idle.length > USUAL_SHELLS ? SURPLUS_IDLE_TIME : IDLE_TIME);
      if (self->keep_open_count > 0)
        g_cond_wait (&self->closer_needed, &self->lock);
      else if (dfs_monotonic_time () < due)
        dfs_cond_wait_until (&self->closer_needed, &self->lock, due);
      else
        idle_close (g_queue_pop_tail (&self->idle));
    }
  self->closer_runs = FALSE;
  g_cond_broadcast (&self->returned);
}

void
dfs_shells_keep_open (DfsShells *self, gboolean keep)
{
  DFS_LOCK (&self->lock);
  self->keep_open_count += keep ? 1 : -1;
  g_cond_signal (&self->closer_needed);
}

static DfsPipes *
open_shell (DfsShells *self, const char *id, gint64 silence, GCancellable *cancellable,
            GError **error)
{
  g_autoptr (DfsPipes) shell =
      dfs_script_open (self->provider, id, self->script, silence, cancellable, error);
  if (shell == NULL)
    return NULL;
  DfsWatchdog watchdog = dfs_watchdog_start (silence, (DfsLiveness){ 0 });
  DfsExchange exchange = { .until = "\n", .max_size = MAX_GREETING_BYTES, .watchdog = &watchdog };
  g_autoptr (GBytes) missing = dfs_pipes_exchange (shell, &exchange, cancellable, error);
  if (missing != NULL && g_bytes_get_size (missing) == 0)
    return g_steal_pointer (&shell);
  if (missing != NULL)
    dfs_transport_fail_missing (g_bytes_get_data (missing, NULL), error);
  return NULL;
}

static DfsPipes *
pop_idle (DfsShells *self, const char *id)
{
  for (Idle *idle; (idle = g_queue_pop_head (&self->idle)) != NULL; idle_close (idle))
    if (g_str_equal (idle->id, id) && dfs_pipes_are_usable (idle->shell))
      {
        DfsPipes *shell = g_steal_pointer (&idle->shell);
        idle_close (idle);
        return shell;
      }
  return NULL;
}

/* Counts the caller as busy. @out_shell is %NULL if it should open one. */
static gboolean
wait_for_shell (DfsShells *self, const char *id, const DfsDelivery *delivery, DfsPipes **out_shell,
                GCancellable *cancellable, GError **error)
{
  gboolean interactive = delivery->priority == DFS_PRIORITY_INTERACTIVE;
  gint64 deadline = dfs_monotonic_time () + (interactive ? INTERACTIVE_WAIT : BACKGROUND_WAIT);
  DFS_LOCK (&self->lock);
  while ((*out_shell = pop_idle (self, id)) == NULL && self->busy >= USUAL_SHELLS
         && dfs_monotonic_time () < deadline)
    if (!dfs_cond_wait (&self->returned, &self->lock, deadline, cancellable, error))
      return FALSE;
  self->busy += delivery->duration == 0;
  return TRUE;
}

DfsPipes *
dfs_shells_take (DfsShells *self, const char *id, const DfsDelivery *delivery, gint64 silence,
                 GCancellable *cancellable, GError **error)
{
  DfsPipes *shell;
  if (!wait_for_shell (self, id, delivery, &shell, cancellable, error))
    return NULL;
  if (shell == NULL)
    shell = open_shell (self, id, silence, cancellable, error);
  if (shell == NULL)
    dfs_shells_give_back (self, id, NULL, delivery, FALSE);
  return shell;
}

void
dfs_shells_give_back (DfsShells *self, const char *id, DfsPipes *shell, const DfsDelivery *delivery,
                      gboolean ready)
{
  DFS_LOCK (&self->lock);
  self->busy -= delivery->duration == 0;
  g_cond_broadcast (&self->returned);
  if (ready && !self->closer_runs)
    self->closer_runs = dfs_run_in_thread (close_when_due, self, NULL);
  if (!ready || !self->closer_runs)
    {
      g_clear_pointer (&shell, dfs_pipes_release);
      return;
    }
  Idle *idle = g_new (Idle, 1);
  *idle = (Idle){ shell, g_strdup (id), dfs_monotonic_time () };
  g_queue_push_head (&self->idle, idle);
  if (self->idle.length == USUAL_SHELLS + 1)
    g_cond_signal (&self->closer_needed);
}
