#include "provider/gate-private.h"

#define QUESTION_INTERVAL DFS_SECONDS (1)
#define LONGEST_TRANSITION DFS_SECONDS (180)
#define LONGEST_DRAIN DFS_SECONDS (5)

DfsLimiter *
dfs_gate_ref_limiter (DfsProvider *provider)
{
  g_autofree char *key = provider->quota_key != NULL
                             ? g_strconcat ("commands of ", provider->quota_key, NULL)
                             : g_strconcat ("commands of pool ", provider->config->name, NULL);
  return dfs_limiter_get (key, provider->requests_per_minute, DFS_QUOTA_WINDOW);
}

DfsGate *
dfs_gate_new (DfsProvider *provider, const DfsSandboxInfo *info, DfsGoneFunc gone, gpointer data)
{
  DfsGate *self = g_atomic_rc_box_new0 (DfsGate);
  self->provider = dfs_provider_ref (provider);
  self->limiter = dfs_gate_ref_limiter (provider);
  self->name = g_strdup (info->name);
  self->info = dfs_sandbox_info_copy (info);
  self->gone = gone;
  self->gone_data = data;
  self->callers = g_ptr_array_new ();
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  return self;
}

DfsGate *
dfs_gate_ref (DfsGate *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
gate_clear (gpointer data)
{
  DfsGate *self = data;
  dfs_limiter_unref (self->limiter);
  dfs_provider_unref (self->provider);
  dfs_sandbox_info_free (self->info);
  g_free (self->name);
  g_clear_error (&self->down);
  g_ptr_array_unref (self->callers);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->changed);
}

void
dfs_gate_unref (DfsGate *self)
{
  g_atomic_rc_box_release_full (self, gate_clear);
}

void
dfs_gate_close (DfsGate *self)
{
  g_autoptr (GPtrArray) callers = g_ptr_array_new_with_free_func (g_object_unref);
  g_mutex_lock (&self->lock);
  self->closed = TRUE;
  self->gone = NULL;
  for (guint i = 0; i < self->callers->len; i++)
    g_ptr_array_add (callers, g_object_ref (self->callers->pdata[i]));
  g_cond_broadcast (&self->changed);
  g_mutex_unlock (&self->lock);

  for (guint i = 0; i < callers->len; i++)
    g_cancellable_cancel (callers->pdata[i]);
}

DfsProvider *
dfs_gate_get_provider (DfsGate *self)
{
  return self->provider;
}

const char *
dfs_gate_get_name (DfsGate *self)
{
  return self->name;
}

char *
dfs_gate_dup_id (DfsGate *self)
{
  DFS_LOCK (&self->lock);
  return g_strdup (self->info->id);
}

DfsState
dfs_gate_get_state (DfsGate *self)
{
  DFS_LOCK (&self->lock);
  return self->info->state;
}

DfsSandboxInfo *
dfs_gate_dup_info (DfsGate *self)
{
  DFS_LOCK (&self->lock);
  return dfs_sandbox_info_copy (self->info);
}

void
dfs_gate_expect_end (DfsGate *self, gboolean expected)
{
  DFS_LOCK (&self->lock);
  self->end_expected = expected;
}

gboolean
dfs_gate_is_held (DfsGate *self)
{
  DFS_LOCK (&self->lock);
  return self->held;
}

gint64
dfs_gate_get_change_time (DfsGate *self)
{
  DFS_LOCK (&self->lock);
  return self->change_time;
}

gboolean
dfs_gate_quota_is_short (DfsGate *self)
{
  return dfs_limiter_is_short (self->limiter);
}

static void
replace_string (char **field, const char *value)
{
  g_free (*field);
  *field = g_strdup (value);
}

static void
set_state (DfsGate *self, DfsState state, const char *reason)
{
  if (self->info->state == DFS_STATE_GONE)
    return;
  if (self->info->state != state)
    g_clear_error (&self->down);
  self->info->state = state;
  replace_string (&self->info->reason, reason);
  g_cond_broadcast (&self->changed);
}

static void
set_details (DfsGate *self, const DfsSandboxInfo *info)
{
  if (info->id != NULL)
    replace_string (&self->info->id, info->id);
  if (info->template != NULL)
    replace_string (&self->info->template, info->template);
  if (info->created != 0)
    self->info->created = info->created;
  self->info->expires = info->expires;
}

void
dfs_gate_set_details (DfsGate *self, const DfsSandboxInfo *info)
{
  DFS_LOCK (&self->lock);
  set_details (self, info);
  self->change_time = g_get_monotonic_time ();
}

void
dfs_gate_hold (DfsGate *self, DfsState state, const char *reason)
{
  DFS_LOCK (&self->lock);
  self->held = TRUE;
  self->change_time = g_get_monotonic_time ();
  set_state (self, state, reason);
}

void
dfs_gate_release (DfsGate *self, DfsState state)
{
  DFS_LOCK (&self->lock);
  self->held = FALSE;
  self->change_time = g_get_monotonic_time ();
  set_state (self, state, NULL);
}

static void
note_gone (DfsGate *self)
{
  if (self->info->state != DFS_STATE_GONE && self->gone != NULL)
    self->gone (self->gone_data);
  set_state (self, DFS_STATE_GONE, NULL);
}

void
dfs_gate_observe (DfsGate *self, const DfsSandboxInfo *info, gint64 asked)
{
  DFS_LOCK (&self->lock);
  if (self->held || asked < self->change_time)
    return;
  set_details (self, info);
  if (info->state == DFS_STATE_GONE)
    note_gone (self);
  else
    set_state (self, info->state, info->reason);
}

void
dfs_gate_learn (DfsGate *self, const GError *failure)
{
  DFS_LOCK (&self->lock);
  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    note_gone (self);
  else if (dfs_error_is (failure, DFS_ERROR_PAUSED) && !self->held)
    {
      self->change_time = g_get_monotonic_time ();
      set_state (self, DFS_STATE_PAUSED, NULL);
    }
}

static gboolean
fail_paused (DfsGate *self, GError **error)
{
  return dfs_fail (error, DFS_ERROR_PAUSED, NULL, "Sandbox %s is %s", self->name,
                   dfs_state_name (self->info->state));
}

gboolean
dfs_gate_check_locked (DfsGate *self, GError **error)
{
  DfsState state = self->info->state;
  if (state == DFS_STATE_GONE)
    return dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "Sandbox %s was deleted or has expired",
                     self->name);
  if (self->closed)
    return dfs_fail (error, DFS_ERROR_UNAVAILABLE, "Open the path again",
                     "Pool %s was unmounted or reloaded", self->provider->config->name);
  if (state == DFS_STATE_ERROR)
    return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Remove it with rmdir and make a new one",
                     "Sandbox %s has failed: %s", self->name,
                     self->info->reason != NULL ? self->info->reason : "no reason was given");
  if (state == DFS_STATE_PAUSED || (state == DFS_STATE_PAUSING && self->held))
    return fail_paused (self, error);
  return TRUE;
}

gboolean
dfs_gate_check_state (DfsGate *self, GError **error)
{
  DFS_LOCK (&self->lock);
  return dfs_gate_check_locked (self, error);
}

/* Nobody here drives this transition, so only the provider can tell how it went. Drops the lock. */
static gboolean
ask_provider (DfsGate *self, GCancellable *cancellable, GError **error)
{
  g_autofree char *id = g_strdup (self->info->id);
  gint64 asked = g_get_monotonic_time ();
  self->next_question = DFS_FOREVER;
  g_mutex_unlock (&self->lock);

  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsSandboxInfo) info =
      self->provider->adapter->get (self->provider, id, cancellable, &failure);
  if (info != NULL)
    dfs_gate_observe (self, info, asked);
  else
    dfs_gate_learn (self, failure);

  g_mutex_lock (&self->lock);
  self->next_question = g_get_monotonic_time () + QUESTION_INTERVAL;
  g_cond_broadcast (&self->changed);
  if (info == NULL)
    return dfs_propagate (error, &failure);
  return self->info->state != DFS_STATE_PAUSING || fail_paused (self, error);
}

gboolean
dfs_gate_wait_running (DfsGate *self, GCancellable *cancellable, GError **error)
{
  gint64 deadline = g_get_monotonic_time () + LONGEST_TRANSITION;
  DFS_LOCK (&self->lock);
  while (dfs_gate_check_locked (self, error))
    {
      gint64 now = g_get_monotonic_time ();
      if (self->info->state == DFS_STATE_RUNNING)
        return TRUE;
      /* Whoever holds the gate has deadlines of their own. */
      if (!self->held && now >= deadline)
        return dfs_fail (error, DFS_ERROR_UNAVAILABLE, NULL, "Sandbox %s is still %s", self->name,
                         dfs_state_name (self->info->state));

      gint64 until = self->held ? DFS_FOREVER : MIN (self->next_question, deadline);
      if (!(now >= until ? ask_provider (self, cancellable, error)
                         : dfs_cond_wait (&self->changed, &self->lock, until, cancellable, error)))
        break;
    }
  return FALSE;
}

gboolean
dfs_gate_drain (DfsGate *self, GCancellable *cancellable, GError **error)
{
  gint64 deadline = g_get_monotonic_time () + LONGEST_DRAIN;
  DFS_LOCK (&self->lock);
  while (self->requests + self->long_polls > 0 && g_get_monotonic_time () < deadline)
    if (!dfs_cond_wait (&self->changed, &self->lock, deadline, cancellable, error))
      return FALSE;
  return TRUE;
}
