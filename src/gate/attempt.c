#include "gate/attempt.h"

/* How long to wait for the reply of a command that has just ended. */
#define LAST_REPLY_TIME DFS_MILLISECONDS (500)

/* One attempt at an exec, while it is silent. */
typedef struct
{
  DfsGateRequest *request;
  const char *id;
  gint64 silence;
  gint64 last_seen_running;
  gboolean found_ended;
} SilentExec;

/* It takes no slot, since slow commands may hold them all. Returns: (transfer full) (nullable) */
static GBytes *
send_liveness_script (SilentExec *exec)
{
  DfsGateRequest *request = exec->request;
  gint64 left = dfs_retry_get_time_left (request->retry);
  DfsExecRequest command = { .script = request->delivery->liveness_script,
                             .timeout = request->provider->command_seconds,
                             .silence = MAX (MIN (left, request->provider->retry_timeout / 3),
                                             DFS_PING_SILENCE) };
  if (!dfs_limiter_acquire (request->limiter, DFS_PRIORITY_INTERACTIVE, request->lifecycle,
                            request->cancellable, NULL)
      || !dfs_lifecycle_check (request->lifecycle, NULL))
    return NULL;
  return request->provider->adapter->exec (request->provider, exec->id, &command,
                                           request->cancellable, NULL);
}

/* Most providers send nothing until a command has ended, so only the sandbox can tell slow work
 * from a request that was lost. */
static gint64
ask_if_running (gpointer data)
{
  SilentExec *exec = data;
  DfsGateRequest *request = exec->request;
  if (exec->found_ended || request->extension <= 0)
    return 0;
  g_autoptr (GBytes) reply = send_liveness_script (exec);
  if (reply == NULL)
    return 0;
  gsize size;
  const char *text = g_bytes_get_data (reply, &size);
  exec->found_ended =
      size == 0 || memmem (text, size, DFS_STILL_RUNNING, strlen (DFS_STILL_RUNNING)) == NULL;
  if (exec->found_ended)
    return LAST_REPLY_TIME;

  gint64 worked = dfs_monotonic_time () - exec->last_seen_running;
  exec->last_seen_running += worked;
  request->extension -= worked;
  request->retry->deadline += worked;
  return exec->silence;
}

gboolean
dfs_attempt_exec (DfsGateRequest *request, const char *id, gint64 silence, GError **error)
{
  DfsProvider *provider = request->provider;
  DfsExecRequest command = { .script = request->text,
                             .timeout = provider->command_seconds,
                             .silence = silence,
                             .in_workdir = request->in_workdir };
  SilentExec exec = { request, id, silence, dfs_monotonic_time (), FALSE };
  if (request->delivery->liveness_script != NULL
      && request->delivery->priority != DFS_PRIORITY_PREFETCH)
    command.liveness = (DfsLiveness){ ask_if_running, &exec };
  request->reply =
      request->carry != NULL
          ? request->carry (id, &command, request->carry_data, request->cancellable, error)
          : provider->adapter->exec (provider, id, &command, request->cancellable, error);
  return request->reply != NULL;
}

gboolean
dfs_attempt_ping (DfsGateRequest *request, const char *id, gint64 silence, GError **error)
{
  DfsProvider *provider = request->provider;
  DfsExecRequest command = { .script = "true",
                             .timeout = provider->command_seconds,
                             .silence = silence };
  g_autoptr (GBytes) reply =
      provider->adapter->exec (provider, id, &command, request->cancellable, error);
  return reply != NULL;
}

gboolean
dfs_attempt_upload (DfsGateRequest *request, const char *id, gint64 silence, GError **error)
{
  DfsProvider *provider = request->provider;
  return provider->adapter->upload (provider, id, request->text, request->data, silence,
                                    request->cancellable, error);
}

gboolean
dfs_attempt_download (DfsGateRequest *request, const char *id, gint64 silence, GError **error)
{
  DfsProvider *provider = request->provider;
  request->reply = provider->adapter->download (provider, id, request->text, request->max_size,
                                                silence, request->cancellable, error);
  return request->reply != NULL;
}
