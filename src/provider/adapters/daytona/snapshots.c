#include "provider/adapters/daytona/snapshots.h"

#include "provider/adapters/daytona/lifecycle.h"
#include "provider/adapters/daytona/sandboxes.h"
#include "provider/lib/hosted/snapshots.h"
#include "provider/lib/retry.h"

static json_object *
get_snapshot (DfsHosted *self, const char *key, GCancellable *cancellable, GError **error)
{
  DfsControlCall call = { .method = "GET", .path = DFS_DAYTONA_SNAPSHOTS, .id = key };
  g_autoptr (json_object) snapshot = dfs_hosted_call (self, &call, cancellable, error);
  if (snapshot == NULL || dfs_hosted_is_id (dfs_json_get_string (snapshot, "id")))
    return g_steal_pointer (&snapshot);
  dfs_hosted_fail_malformed (self, "snapshot", error);
  return NULL;
}

/* Waits until the snapshot with the id or name @key can be used. @out_id is set once it has been
 * seen, also if it then fails. */
static gboolean
await_snapshot (DfsHosted *self, const char *key, char **out_id, GCancellable *cancellable,
                GError **error)
{
  DfsPoll poll = dfs_poll_begin (DFS_DAYTONA_BUILD_TIME);
  do
    {
      g_autoptr (json_object) snapshot = get_snapshot (self, key, cancellable, error);
      if (snapshot == NULL)
        return FALSE;
      if (*out_id == NULL)
        *out_id = g_strdup (dfs_json_get_string (snapshot, "id"));
      const char *state = dfs_json_get_string (snapshot, "state");
      if (state == NULL || g_str_equal (state, "active"))
        return TRUE;
      if (g_str_equal (state, "error") || g_str_equal (state, "build_failed"))
        {
          const char *reason = dfs_json_get_string (snapshot, "errorReason");
          g_autofree char *quoted = dfs_http_quote (reason != NULL ? reason : state);
          return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, NULL, "The snapshot failed: %s",
                           quoted);
        }
    }
  while (dfs_poll_again (&poll, "the snapshot to be ready", cancellable, error));
  return FALSE;
}

gboolean
dfs_daytona_activate_snapshot (DfsHosted *self, const char *key, gboolean *out_was_inactive,
                               GCancellable *cancellable, GError **error)
{
  /* The last two are where someone else's activation takes it. */
  static const char *const unready[] = { "inactive", "pending", "pulling", NULL };
  g_autoptr (json_object) snapshot = get_snapshot (self, key, cancellable, NULL);
  const char *state = dfs_json_get_string (snapshot, "state");
  *out_was_inactive = state != NULL && g_strv_contains (unready, state);
  if (!*out_was_inactive)
    return TRUE;

  g_autofree char *id = g_strdup (dfs_json_get_string (snapshot, "id"));
  DfsControlCall call = {
    .method = "POST", .path = DFS_DAYTONA_SNAPSHOTS, .id = id, .tail = "/activate"
  };
  g_autoptr (GError) refusal = NULL;
  if (g_str_equal (state, "inactive") && !dfs_hosted_do (self, &call, cancellable, &refusal))
    {
      /* It is also refused if someone else, or our own earlier attempt, was first. */
      g_autoptr (json_object) after = get_snapshot (self, id, cancellable, NULL);
      if (after == NULL || g_strcmp0 (dfs_json_get_string (after, "state"), "inactive") == 0)
        return dfs_propagate (error, &refusal);
    }
  return await_snapshot (self, key, &id, cancellable, error);
}

char *
dfs_daytona_take_snapshot (DfsHosted *self, const char *id, const char *label,
                           GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) before = dfs_daytona_await (self, id, NULL, cancellable, error);
  if (before == NULL)
    return NULL;

  /* A running VM gives no snapshot without its memory, and nothing else gives one with it. */
  g_autoptr (json_object) body = json_object_new_object ();
  dfs_json_set_string (body, "name", label);
  dfs_json_set_bool (body, "includeMemory",
                     dfs_daytona_is_vm (before)
                         && dfs_daytona_get_state (before) == DFS_STATE_RUNNING);
  /* A refusal may be due to our own earlier attempt, so the snapshot decides. */
  g_autoptr (GError) refusal = NULL;
  if (!dfs_daytona_post (self, id, "/snapshot", body, cancellable, &refusal)
      && !dfs_daytona_is_about_state (refusal))
    {
      dfs_propagate (error, &refusal);
      return NULL;
    }
  g_autoptr (json_object) after = dfs_daytona_await (self, id, NULL, cancellable, error);
  if (after == NULL)
    return NULL;

  g_autoptr (GError) failure = NULL;
  g_autofree char *snapshot_id = NULL;
  if (await_snapshot (self, label, &snapshot_id, cancellable, &failure))
    return g_steal_pointer (&snapshot_id);
  if (dfs_error_is (failure, DFS_ERROR_SANDBOX_FAILED) && snapshot_id != NULL)
    dfs_hosted_delete_snapshot (&self->base, snapshot_id, cancellable, NULL);
  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND) && refusal != NULL)
    dfs_fail (error, DFS_ERROR_INVALID_STATE, NULL, "%s", refusal->message);
  else if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, NULL, "Daytona did not save the snapshot");
  else
    dfs_propagate (error, &failure);
  return NULL;
}
