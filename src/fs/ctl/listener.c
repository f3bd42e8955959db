#include "fs/ctl/listener.h"

#include "base/linked-cancellable.h"
#include "base/report.h"
#include "base/task-group.h"
#include "ctl/mount-socket.h"
#include "ctl/reply.h"
#include "pool/catch-up.h"

#define REQUEST_TIMEOUT DFS_SECONDS (10)
#define REFRESH_TIMEOUT DFS_SECONDS (10)
#define ACCEPT_RETRY_DELAY DFS_MILLISECONDS (100)

struct DfsListener
{
  DfsPools *pools;
  char *state_dir;
  DfsFd socket;
  DfsTaskGroup *tasks;
};

typedef struct
{
  DfsPools *pools;
  DfsFd socket;
  json_object *result;
} Connection;

/* The command has its own configuration, in which the name may mean another pool. */
static DfsPool *
find_pool (DfsPools *pools, json_object *request)
{
  g_autoptr (DfsPool) pool =
      dfs_pools_lookup (pools, dfs_json_get_string (request, "pool") ?: "", NULL);
  const DfsProvider *provider = pool != NULL ? dfs_pool_get_provider (pool) : NULL;
  if (provider == NULL
      || g_strcmp0 (provider->adapter->name, dfs_json_get_string (request, "adapter")) != 0
      || g_strcmp0 (provider->config->installation, dfs_json_get_string (request, "installation"))
             != 0)
    return NULL;
  return g_steal_pointer (&pool);
}

static DfsState
parse_state (const char *name)
{
  DfsState state = 0;
  while (state < DFS_STATE_GONE && g_strcmp0 (dfs_state_name (state), name) != 0)
    state++;
  return state;
}

static void
refresh_snapshot (DfsPool *pool, json_object *request, GCancellable *cancellable)
{
  json_object *snapshot = dfs_json_get (request, "snapshot", json_type_object);
  const DfsSnapshotInfo info = { .name = (char *) dfs_json_get_string (snapshot, "name"),
                                 .id = (char *) dfs_json_get_string (snapshot, "id"),
                                 .source = (char *) dfs_json_get_string (snapshot, "source"),
                                 .kind = g_intern_string (dfs_json_get_string (snapshot, "kind")),
                                 .created = dfs_json_get_time (snapshot, "created"),
                                 .expires = dfs_json_get_time (snapshot, "expires") };
  if (info.name != NULL && dfs_name_is_valid (info.name) && info.id != NULL)
    dfs_pool_catch_up_snapshot (pool, &info, dfs_json_get_bool (request, "deleted"), cancellable);
}

static void
refresh (DfsPool *pool, json_object *request, GCancellable *cancellable)
{
  g_autoptr (DfsLinkedCancellable) limit =
      dfs_linked_cancellable_new (cancellable, NULL, REFRESH_TIMEOUT);
  const DfsSandboxInfo seen = { .name = (char *) dfs_json_get_string (request, "name"),
                                .id = (char *) dfs_json_get_string (request, "id"),
                                .state = parse_state (dfs_json_get_string (request, "state")),
                                .expires = dfs_json_get_int (request, "expires", 0) };
  if (dfs_json_get_bool (request, "lists"))
    dfs_pool_expire_lists (pool, dfs_linked_cancellable_get (limit));
  refresh_snapshot (pool, request, dfs_linked_cancellable_get (limit));
  if (seen.name != NULL)
    dfs_pool_catch_up (pool, &seen, dfs_json_get_bool (request, "files"),
                       dfs_linked_cancellable_get (limit));
}

/* Adds "pools" to @result: the name of each that is not as before, and what happened to it. */
static gboolean
reload (DfsPools *pools, json_object *result, GError **error)
{
  g_autoptr (GPtrArray) before = dfs_pools_list (pools);
  if (!dfs_pools_reload (pools, error))
    return FALSE;
  g_autoptr (GPtrArray) after = dfs_pools_list (pools);
  json_object *changes = dfs_json_add_object (result, "pools");
  for (guint i = 0; i < before->len; i++)
    if (!g_ptr_array_find (after, before->pdata[i], NULL))
      dfs_json_set_string (changes, dfs_pool_get_name (before->pdata[i]), "removed");
  for (guint i = 0; i < after->len; i++)
    {
      const char *name = dfs_pool_get_name (after->pdata[i]);
      if (!g_ptr_array_find (before, after->pdata[i], NULL))
        dfs_json_set_string (changes, name,
                             dfs_json_get_string (changes, name) != NULL ? "changed" : "added");
    }
  return TRUE;
}

static gboolean
run_request (DfsPools *pools, json_object *request, json_object *result, GCancellable *cancellable,
             GError **error)
{
  static const char *const ops[] = { "ping", "sync", "refresh", "reload", NULL };
  const char *op = dfs_json_get_string (request, "op") ?: "";
  if (dfs_json_get_int (request, "version", 0) != DFS_MOUNT_SOCKET_VERSION
      || !g_strv_contains (ops, op))
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                     "Mount again, so that the mount and the command are of one release",
                     "The mount does not know this request");
  if (g_str_equal (op, "reload"))
    return reload (pools, result, error);
  g_autoptr (DfsPool) pool = find_pool (pools, request);
  if (pool != NULL && g_str_equal (op, "sync"))
    return dfs_pool_sync_sandbox (pool, dfs_json_get_string (request, "name") ?: "", cancellable,
                                  error);
  if (pool != NULL && g_str_equal (op, "refresh"))
    refresh (pool, request, cancellable);
  return TRUE;
}

/* @error: (nullable) */
static void
reply_and_close (Connection *connection, const GError *error)
{
  g_autoptr (json_object) result = connection->result;
  if (error != NULL)
    dfs_result_set_error (result, error);
  if (!dfs_error_is_cancelled (error))
    dfs_mount_socket_send (connection->socket, result, NULL);
  dfs_fd_clear (&connection->socket);
  g_free (connection);
}

static void
serve_connection (gpointer data, GCancellable *cancellable)
{
  Connection *connection = data;
  g_autoptr (GError) error = NULL;
  g_autoptr (json_object) request =
      dfs_mount_socket_receive (connection->socket, REQUEST_TIMEOUT, cancellable, &error);
  if (request != NULL)
    run_request (connection->pools, request, connection->result, cancellable, &error);
  reply_and_close (connection, error);
}

static void
accept_connections (gpointer data, GCancellable *cancellable)
{
  DfsListener *self = data;
  while (!g_cancellable_is_cancelled (cancellable))
    {
      DfsFd socket = dfs_mount_socket_accept (self->socket, cancellable, NULL);
      if (socket < 0)
        {
          dfs_sleep (ACCEPT_RETRY_DELAY, cancellable, NULL);
          continue;
        }
      Connection *connection = g_new (Connection, 1);
      *connection = (Connection){ self->pools, socket, dfs_result_new () };
      g_autoptr (GError) error = NULL;
      if (!dfs_task_group_spawn (self->tasks, serve_connection, connection, &error))
        reply_and_close (connection, error);
    }
}

DfsListener *
dfs_listener_new (DfsPools *pools, const char *state_dir, GError **error)
{
  g_autoptr (DfsListener) self = g_new (DfsListener, 1);
  g_autoptr (GError) failure = NULL;
  *self = (DfsListener){ pools, g_strdup (state_dir), dfs_mount_socket_listen (state_dir, &failure),
                         dfs_task_group_new () };
  /* A full disk must not stop the mount, which may have a journal to send. */
  if (self->socket < 0)
    {
      g_prefix_error (&failure, "The differently command will not wait for this mount: ");
      dfs_report (NULL, NULL, failure);
    }
  else if (!dfs_task_group_spawn (self->tasks, accept_connections, self, error))
    return NULL;
  return g_steal_pointer (&self);
}

void
dfs_listener_free (DfsListener *self)
{
  dfs_mount_socket_remove (self->state_dir);
  dfs_task_group_free (self->tasks);
  dfs_fd_clear (&self->socket);
  g_free (self->state_dir);
  g_free (self);
}
