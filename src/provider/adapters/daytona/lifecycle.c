#include "provider/adapters/daytona/lifecycle.h"

#include "provider/adapters/daytona/sandboxes.h"
#include "provider/lib/hosted/snapshots.h"
#include "provider/lib/retry.h"

gboolean
dfs_daytona_post (DfsHosted *self, const char *id, const char *tail, json_object *body,
                  GCancellable *cancellable, GError **error)
{
  DfsControlCall call = {
    .method = "POST",
    .path = DFS_DAYTONA_SANDBOXES,
    .id = id,
    .tail = tail,
    .body = body,
    .silence = DFS_HOSTED_START_TIME,
  };
  return dfs_hosted_do (self, &call, cancellable, error);
}

/* Fails if the sandbox has failed or gone. */
static json_object *
look (DfsHosted *self, const char *id, GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) sandbox = dfs_hosted_get_sandbox (self, id, cancellable, error);
  if (sandbox == NULL)
    return NULL;
  if (dfs_daytona_get_state (sandbox) == DFS_STATE_GONE)
    {
      dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "The sandbox was deleted");
      return NULL;
    }
  g_autoptr (DfsSandboxInfo) info = dfs_daytona_parse (self, sandbox, error);
  if (info == NULL)
    return NULL;

  if (info->state != DFS_STATE_ERROR)
    return g_steal_pointer (&sandbox);
  dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, NULL, "The sandbox has failed: %s", info->reason);
  return NULL;
}

json_object *
dfs_daytona_await (DfsHosted *self, const char *id, const DfsState *wanted,
                   GCancellable *cancellable, GError **error)
{
  DfsPoll poll = dfs_poll_begin (DFS_DAYTONA_BUILD_TIME);
  do
    {
      g_autoptr (json_object) sandbox = look (self, id, cancellable, error);
      if (sandbox == NULL
          || (dfs_daytona_is_at_rest (sandbox)
              && (wanted == NULL || dfs_daytona_get_state (sandbox) == *wanted)))
        return g_steal_pointer (&sandbox);
    }
  while (dfs_poll_again (&poll, "the sandbox to change its state", cancellable, error));
  return NULL;
}

gboolean
dfs_daytona_destroy (DfsProvider *provider, const char *id, GCancellable *cancellable,
                     GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  DfsPoll poll = dfs_poll_begin (DFS_DAYTONA_CHANGE_TIME);
  do
    {
      DfsControlCall call = { .method = "DELETE", .path = DFS_DAYTONA_SANDBOXES, .id = id };
      g_autoptr (GError) failure = NULL;
      g_autoptr (json_object) sandbox = dfs_hosted_call (self, &call, cancellable, &failure);
      gboolean gone = sandbox != NULL || dfs_error_is (failure, DFS_ERROR_NOT_FOUND);
      /* The conflicting change may be our own delete, whose reply was lost. */
      if (call.status == DFS_HTTP_CONFLICT || call.status == DFS_HTTP_BAD_REQUEST)
        {
          sandbox = dfs_hosted_get_sandbox (self, id, cancellable, NULL);
          gone = dfs_daytona_get_state (sandbox) == DFS_STATE_GONE;
        }
      if (gone)
        {
          dfs_routes_forget (self->routes, id);
          dfs_hosted_drop_origin (self, dfs_daytona_get_tags (sandbox), cancellable);
          return TRUE;
        }
      if (call.status != DFS_HTTP_CONFLICT)
        return dfs_propagate (error, &failure);
    }
  while (dfs_poll_again (&poll, "the sandbox to allow its deletion", cancellable, error));
  return FALSE;
}

gboolean
dfs_daytona_is_vm (json_object *sandbox)
{
  const char *class = dfs_json_get_string (sandbox, "sandboxClass");
  return class != NULL && !g_str_equal (class, "container");
}

static gboolean
ask_for_state (DfsHosted *self, const char *id, json_object *sandbox, DfsState wanted,
               GCancellable *cancellable, GError **error)
{
  if (wanted == DFS_STATE_RUNNING)
    return dfs_daytona_post (self, id, "/start", NULL, cancellable, error);

  /* That many minutes after a stop, which for 0 is at once, Daytona deletes it. */
  if (!dfs_daytona_is_own (self, sandbox)
      && dfs_json_get_int (sandbox, "autoDeleteInterval", -1) >= 0)
    return dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Turn off its auto-delete, or leave it running",
                     "Daytona would delete this attached sandbox after a pause");

  g_autoptr (GError) failure = NULL;
  if (dfs_daytona_is_vm (sandbox)
      && dfs_daytona_post (self, id, "/pause", NULL, cancellable, &failure))
    return TRUE;
  if (failure != NULL && !dfs_error_is (failure, DFS_ERROR_UNSUPPORTED))
    return dfs_propagate (error, &failure);
  return dfs_daytona_post (self, id, "/stop", NULL, cancellable, error);
}

gboolean
dfs_daytona_is_about_state (const GError *error)
{
  return dfs_error_is (error, DFS_ERROR_INVALID_STATE)
         || dfs_error_is (error, DFS_ERROR_INVALID_REQUEST);
}

static gboolean
change_state (DfsHosted *self, const char *id, DfsState wanted, GCancellable *cancellable,
              GError **error)
{
  DfsPoll poll = dfs_poll_begin (DFS_DAYTONA_CHANGE_TIME);
  g_autoptr (GError) refusal = NULL;
  do
    {
      g_autoptr (json_object) sandbox = dfs_daytona_await (self, id, NULL, cancellable, error);
      if (sandbox == NULL || dfs_daytona_get_state (sandbox) == wanted)
        return sandbox != NULL;
      if (refusal != NULL && dfs_error_is (refusal, DFS_ERROR_INVALID_REQUEST))
        return dfs_fail (error, DFS_ERROR_INVALID_STATE, NULL, "%s", refusal->message);

      g_clear_error (&refusal);
      if (ask_for_state (self, id, sandbox, wanted, cancellable, &refusal))
        {
          g_autoptr (json_object) changed =
              dfs_daytona_await (self, id, &wanted, cancellable, error);
          return changed != NULL;
        }
      if (!dfs_daytona_is_about_state (refusal))
        return dfs_propagate (error, &refusal);
    }
  while (dfs_poll_again (&poll, "the sandbox to allow the change", cancellable, error));
  return FALSE;
}

gboolean
dfs_daytona_pause (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  return change_state ((DfsHosted *) provider, id, DFS_STATE_PAUSED, cancellable, error);
}

gboolean
dfs_daytona_resume (DfsProvider *provider, const char *id, GCancellable *cancellable,
                    GError **error)
{
  return change_state ((DfsHosted *) provider, id, DFS_STATE_RUNNING, cancellable, error);
}
