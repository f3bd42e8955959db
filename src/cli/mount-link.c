#include "cli/mount-link.h"

#include <errno.h>
#include <stdatomic.h>

#include "base/wait.h"
#include "cli/command.h"
#include "ctl/mount-socket.h"

#define PING_INTERVAL DFS_SECONDS (2)
#define PING_TIMEOUT DFS_SECONDS (8)

/* Set while the mount does not answer, so that each refresh does not wait for it again. */
static atomic_bool unresponsive;

static const char *
state_dir_of (DfsPool *pool)
{
  return dfs_pool_get_provider (pool)->state_dir;
}

static json_object *
new_bare_request (const char *op)
{
  json_object *request = json_object_new_object ();
  dfs_json_set_int (request, "version", DFS_MOUNT_SOCKET_VERSION);
  dfs_json_set_string (request, "op", op);
  return request;
}

static json_object *
new_request (const char *op, DfsPool *pool, DfsSandbox *sandbox)
{
  const DfsProvider *provider = dfs_pool_get_provider (pool);
  json_object *request = new_bare_request (op);
  dfs_json_set_string (request, "pool", dfs_pool_get_name (pool));
  dfs_json_set_string (request, "adapter", provider->adapter->name);
  dfs_json_set_string (request, "installation", provider->config->installation);
  if (sandbox == NULL)
    return request;
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (sandbox);
  dfs_json_set_string (request, "name", info->name);
  dfs_json_set_string (request, "id", info->id);
  dfs_json_set_string (request, "state", dfs_state_name (info->state));
  dfs_json_set_int (request, "expires", info->expires);
  return request;
}

static DfsFd
send_request (const char *state_dir, json_object *request, GError **error)
{
  DfsFd fd = dfs_mount_socket_connect (state_dir, error);
  if (fd >= 0 && !dfs_mount_socket_send (fd, request, error))
    dfs_fd_clear (&fd);
  return fd;
}

/* A mount that has ended is not stopped: the connection that waits for it will tell. */
static gboolean
is_stopped (const char *state_dir, GCancellable *cancellable)
{
  g_autoptr (json_object) ping = new_bare_request ("ping");
  g_autoptr (GError) failure = NULL;
  g_auto (DfsFd) fd = send_request (state_dir, ping, &failure);
  if (fd >= 0)
    json_object_put (dfs_mount_socket_receive (fd, PING_TIMEOUT, cancellable, &failure));
  return dfs_error_is (failure, DFS_ERROR_TIMED_OUT)
         || g_error_matches (failure, DFS_ERRNO, EAGAIN);
}

/* A barrier lasts as long as changes keep landing, so the timeout is on a ping instead. */
static gboolean
await_reply (const char *state_dir, int fd, json_object **out_reply, GCancellable *cancellable,
             GError **error)
{
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) reply = NULL;
  do
    {
      g_clear_error (&failure);
      reply = dfs_mount_socket_receive (fd, PING_INTERVAL, cancellable, &failure);
    }
  while (dfs_error_is (failure, DFS_ERROR_TIMED_OUT) && !is_stopped (state_dir, cancellable));

  unresponsive = dfs_error_is (failure, DFS_ERROR_TIMED_OUT);
  if (dfs_error_is (failure, DFS_ERROR_TIMED_OUT))
    return dfs_fail (error, DFS_ERROR_UNAVAILABLE,
                     "Continue or end its daemon, whose process id is in mount.lock there",
                     "The mount that uses %s does not answer", state_dir);
  if (reply == NULL)
    return dfs_propagate (error, &failure);
  if (out_reply != NULL)
    *out_reply = json_object_get (reply);
  /* The mount's message has its remedy in it. */
  return dfs_json_get_bool (reply, "ok")
         || dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "", "%s",
                      dfs_json_get_string (reply, "message") ?: "The mount gave no reason");
}

static gboolean
has_hung_up (const GError *failure)
{
  return g_error_matches (failure, DFS_ERRNO, ECONNRESET)
         || g_error_matches (failure, DFS_ERRNO, EPIPE);
}

gboolean
dfs_mount_link_sync (DfsSandbox *sandbox, GCancellable *cancellable, GError **error)
{
  DfsPool *pool = dfs_sandbox_get_pool (sandbox);
  g_autoptr (json_object) request = new_request ("sync", pool, sandbox);
  g_autoptr (GError) failure = NULL;
  g_auto (DfsFd) fd = send_request (state_dir_of (pool), request, &failure);
  if (fd >= 0 ? await_reply (state_dir_of (pool), fd, NULL, cancellable, &failure)
              : dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    return TRUE;
  if (has_hung_up (failure))
    return dfs_fail (error, DFS_ERROR_UNAVAILABLE,
                     "Mount again to send what is left, or repeat the command to go on without it",
                     "The mount ended while we waited for its pending changes to %s",
                     dfs_sandbox_get_name (sandbox));
  g_prefix_error (
      &failure, "Waiting for the mount's pending changes to %s: ", dfs_sandbox_get_name (sandbox));
  return dfs_propagate (error, &failure);
}

static void
send_refresh (DfsPool *pool, json_object *request)
{
  g_autoptr (GError) failure = NULL;
  /* A stopped mount finds the request in its socket when it continues. */
  g_auto (DfsFd) fd = send_request (state_dir_of (pool), request, &failure);
  if (fd >= 0 && !unresponsive)
    await_reply (state_dir_of (pool), fd, NULL, NULL, &failure);
  if (failure == NULL || dfs_error_is (failure, DFS_ERROR_NOT_FOUND) || has_hung_up (failure))
    return;
  g_prefix_error (&failure, "The mount may show this change late: ");
  dfs_complain (failure);
}

void
dfs_mount_link_refresh (DfsPool *pool, DfsSandbox *sandbox, DfsVerbEffects effects)
{
  g_autoptr (json_object) request = new_request ("refresh", pool, sandbox);
  dfs_json_set_bool (request, "files", (effects & DFS_VERB_CHANGES_FILES) != 0);
  dfs_json_set_bool (request, "lists", (effects & DFS_VERB_CHANGES_LISTS) != 0);
  send_refresh (pool, request);
}

void
dfs_mount_link_refresh_snapshot (DfsPool *pool, json_object *snapshot, gboolean deleted)
{
  g_autoptr (json_object) request = new_request ("refresh", pool, NULL);
  json_object_object_add (request, "snapshot", json_object_get (snapshot));
  dfs_json_set_bool (request, "deleted", deleted);
  send_refresh (pool, request);
}

json_object *
dfs_mount_link_reload (const char *state_dir, GError **error)
{
  g_autoptr (json_object) request = new_bare_request ("reload");
  g_autoptr (json_object) reply = NULL;
  g_auto (DfsFd) fd = send_request (state_dir, request, error);
  return fd >= 0 && await_reply (state_dir, fd, &reply, NULL, error) ? g_steal_pointer (&reply)
                                                                     : NULL;
}
