#include "cli/live/lifecycle.h"

#include "base/wait.h"
#include "cli/command.h"
#include "provider/lib/retry.h"

/* For a provider's list, or its count of a snapshot's users, to catch up with a change. */
#define CATCH_UP_TIME DFS_SECONDS (30)
/* Providers round an expiry, and their clocks are not ours. */
#define EXPIRY_SLACK_SECONDS 150

/* Copies and pauses must keep this file. */
#define MARK "\"$HOME/$name.mark\""
#define PID_FILE "\"$HOME/$name.pid\""

static gboolean
set_mark (DfsTrial *trial, GError **error)
{
  g_autofree char *output = dfs_trial_run (trial, trial->sandbox, "echo kept >" MARK, error);
  return output != NULL;
}

static gboolean
check_mark (DfsTrial *trial, DfsSandbox *sandbox, GError **error)
{
  return dfs_trial_expect_output (trial, sandbox, "cat " MARK " || :", "kept\n",
                                  "A file that was written before is missing", error);
}

/* Ask the provider directly, since the pool assumes that its own requests took effect. */
static DfsSandboxInfo *
ask_provider (DfsTrial *trial, GError **error)
{
  DfsProvider *provider = dfs_pool_get_provider (trial->pool);
  g_autoptr (DfsSandboxInfo) known = dfs_sandbox_peek_info (trial->sandbox);
  return provider->adapter->get (provider, known->id, trial->interrupted, error);
}

static gboolean
check_expiry (DfsTrial *trial, gint64 wanted, GError **error)
{
  g_autoptr (DfsSandboxInfo) info = ask_provider (trial, error);
  return info != NULL
         && dfs_trial_expect (ABS (info->expires - wanted) <= EXPIRY_SLACK_SECONDS,
                              "The provider shows another expiry than was asked for, or this "
                              "machine's clock is wrong",
                              error);
}

static gint64
now (void)
{
  return dfs_real_time () / G_USEC_PER_SEC;
}

/* Returns: (transfer none): a name that the clean-up will look for */
static const char *
add_name (DfsTrial *trial, const char *suffix)
{
  char *name = g_strconcat (trial->name, suffix, NULL);
  g_ptr_array_add (trial->sandbox_names, name);
  return name;
}

gboolean
dfs_step_connect (DfsTrial *trial, GError **error)
{
  trial->pools = dfs_command_open_pool (trial->pool_name, (DfsIntent){ 0 }, error);
  trial->pool =
      trial->pools != NULL ? dfs_pools_lookup (trial->pools, trial->pool_name, error) : NULL;
  return trial->pool != NULL && dfs_pool_refresh (trial->pool, trial->interrupted, error);
}

gboolean
dfs_step_create (DfsTrial *trial, GError **error)
{
  const DfsCreateOptions options = { .name = add_name (trial, ""), .ttl = DFS_TRIAL_TTL };
  trial->sandbox = dfs_pool_create (trial->pool, &options, NULL, error);
  gint64 expires = now () + DFS_TRIAL_TTL;
  return trial->sandbox != NULL
         && dfs_sandbox_wait_ready (trial->sandbox, trial->interrupted, error)
         && check_expiry (trial, expires, error);
}

static gboolean
has_name (gconstpointer info, gconstpointer name)
{
  return g_str_equal (((const DfsSandboxInfo *) info)->name, name);
}

static gboolean
is_snapshot_named (gconstpointer info, gconstpointer name)
{
  return g_str_equal (((const DfsSnapshotInfo *) info)->name, name);
}

/* Waits until the adapter's @list has the trial's name, as another mount would need. */
static gboolean
await_listed (DfsTrial *trial, GPtrArray *(*list) (DfsProvider *, GCancellable *, GError **),
              GEqualFunc is_named, GError **error)
{
  DfsPoll poll = dfs_poll_begin (CATCH_UP_TIME);
  do
    {
      g_autoptr (GPtrArray) all =
          list (dfs_pool_get_provider (trial->pool), trial->interrupted, error);
      if (all == NULL || g_ptr_array_find_with_equal_func (all, trial->name, is_named, NULL))
        return all != NULL;
    }
  while (dfs_poll_again (&poll, "the provider to list it", trial->interrupted, error));
  return FALSE;
}

gboolean
dfs_step_list (DfsTrial *trial, GError **error)
{
  return await_listed (trial, dfs_pool_get_provider (trial->pool)->adapter->list, has_name, error);
}

gboolean
dfs_step_move_ttl (DfsTrial *trial, GError **error)
{
  return dfs_sandbox_set_ttl (trial->sandbox, DFS_TRIAL_MOVED_TTL, trial->interrupted, error)
         && check_expiry (trial, now () + DFS_TRIAL_MOVED_TTL, error);
}

gboolean
dfs_step_snapshot (DfsTrial *trial, GError **error)
{
  if (!set_mark (trial, error))
    return FALSE;
  trial->may_have_snapshot = TRUE;
  g_autoptr (GError) failure = NULL;
  g_autofree char *name =
      dfs_sandbox_snapshot (trial->sandbox, trial->name, DFS_TRIAL_TTL, NULL, &failure);
  /* Not every provider lets a snapshot expire. */
  if (dfs_error_is (failure, DFS_ERROR_UNSUPPORTED))
    name = dfs_sandbox_snapshot (trial->sandbox, trial->name, 0, NULL, error);
  else if (name == NULL)
    dfs_propagate (error, &failure);
  return name != NULL
         && await_listed (trial, dfs_pool_get_provider (trial->pool)->adapter->list_snapshots,
                          is_snapshot_named, error);
}

static gboolean
ask_to_delete (DfsTrial *trial, DfsSandbox *sandbox, GError **error)
{
  g_autoptr (DfsSandboxInfo) known = dfs_sandbox_peek_info (sandbox);
  g_hash_table_insert (trial->deleted_ids, g_strdup (known->name), g_strdup (known->id));
  return dfs_sandbox_delete (sandbox, NULL, error);
}

/* Deleting it at once keeps the trial to two sandboxes at a time. */
static gboolean
check_copy (DfsTrial *trial, DfsSandbox *copy, GError **error)
{
  if (copy == NULL)
    return FALSE;
  gboolean right =
      dfs_sandbox_wait_ready (copy, trial->interrupted, error) && check_mark (trial, copy, error);
  ask_to_delete (trial, copy, NULL); /* the last step retries and reports */
  return right;
}

gboolean
dfs_step_restore (DfsTrial *trial, GError **error)
{
  const DfsCreateOptions options = { .name = add_name (trial, "-restored"),
                                     .from = trial->name,
                                     .ttl = DFS_TRIAL_TTL };
  g_autoptr (DfsSandbox) copy = dfs_pool_create (trial->pool, &options, NULL, error);
  return check_copy (trial, copy, error);
}

gboolean
dfs_step_fork (DfsTrial *trial, GError **error)
{
  if (!set_mark (trial, error))
    return FALSE;
  trial->fork_name = add_name (trial, "-fork");
  g_autoptr (DfsSandbox) copy =
      dfs_sandbox_fork (trial->sandbox, trial->fork_name, DFS_TRIAL_TTL, NULL, error);
  return check_copy (trial, copy, error);
}

gboolean
dfs_step_pause (DfsTrial *trial, GError **error)
{
  g_autofree char *started = dfs_trial_run (
      trial, trial->sandbox, "sleep 600 </dev/null >/dev/null 2>&1 & echo $! >" PID_FILE, error);
  if (started == NULL || !set_mark (trial, error)
      || !dfs_sandbox_pause (trial->sandbox, trial->interrupted, error))
    return FALSE;
  g_autoptr (DfsSandboxInfo) info = ask_provider (trial, error);
  return info != NULL
         && dfs_trial_expect (info->state == DFS_STATE_PAUSED,
                              "The provider does not show the sandbox as paused", error);
}

gboolean
dfs_step_resume (DfsTrial *trial, GError **error)
{
  if (!dfs_sandbox_resume (trial->sandbox, trial->interrupted, error)
      || !check_mark (trial, trial->sandbox, error))
    return FALSE;
  return g_strcmp0 (dfs_pool_get_provider (trial->pool)->pause_keeps, "memory") != 0
         || dfs_trial_expect_output (
             trial, trial->sandbox, "kill -0 \"$(cat " PID_FILE ")\" && echo alive || :", "alive\n",
             "A process did not survive the pause", error);
}

static gboolean
delete_sandbox (DfsTrial *trial, const char *name, GError **error)
{
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsSandbox) sandbox = dfs_pool_lookup (trial->pool, name, NULL, &failure);
  if (sandbox == NULL && !dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    return dfs_propagate (error, &failure);
  if (sandbox != NULL && !ask_to_delete (trial, sandbox, error))
    return FALSE;

  DfsProvider *provider = dfs_pool_get_provider (trial->pool);
  const char *id = g_hash_table_lookup (trial->deleted_ids, name);
  g_autoptr (DfsSandboxInfo) after =
      id != NULL ? provider->adapter->get (provider, id, NULL, NULL) : NULL;
  return dfs_trial_expect (after == NULL || after->state == DFS_STATE_GONE,
                           "The provider still shows a sandbox that it said it had deleted", error);
}

static gboolean
delete_snapshot (DfsTrial *trial, GError **error)
{
  return !trial->may_have_snapshot
         || dfs_pool_delete_snapshot (trial->pool, trial->name, NULL, error);
}

static gboolean
delete_fork_origin (DfsTrial *trial, GError **error)
{
  DfsProvider *provider = dfs_pool_get_provider (trial->pool);
  return trial->fork_name == NULL || provider->adapter->delete_fork_origin == NULL
         || provider->adapter->delete_fork_origin (provider, trial->fork_name, NULL, error);
}

static gboolean
delete_once_unused (DfsTrial *trial, DfsStepFunc delete_it, GError **error)
{
  DfsPoll poll = dfs_poll_begin (CATCH_UP_TIME);
  for (;;)
    {
      g_autoptr (GError) failure = NULL;
      if (delete_it (trial, &failure) || dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
        return TRUE;
      if (!dfs_error_is (failure, DFS_ERROR_INVALID_STATE)
          || !dfs_poll_again (&poll, "", NULL, NULL))
        return dfs_propagate (error, &failure);
    }
}

gboolean
dfs_step_delete (DfsTrial *trial, GError **error)
{
  /* List sandboxes and snapshots again, to find what a failed request has made. */
  dfs_pool_refresh (trial->pool, NULL, NULL);
  g_autoptr (GString) left = g_string_new (NULL);
  g_autoptr (GError) first = NULL;
  for (guint i = trial->sandbox_names->len; i-- > 0;)
    if (!delete_sandbox (trial, trial->sandbox_names->pdata[i], first == NULL ? &first : NULL))
      g_string_append_printf (left, ", the sandbox %s", (char *) trial->sandbox_names->pdata[i]);
  if (!delete_once_unused (trial, delete_snapshot, first == NULL ? &first : NULL))
    g_string_append_printf (left, ", the snapshot %s", trial->name);
  if (!delete_once_unused (trial, delete_fork_origin, first == NULL ? &first : NULL))
    g_string_append_printf (left, ", the hidden snapshot of %s", trial->fork_name);
  return first == NULL
         || dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                      "Delete that yourself; a sandbox expires within half an hour",
                      "%s. This may be left: %s", first->message, left->str + strlen (", "));
}
