#include "provider/adapters/e2b/start.h"

/* The longest run on the Pro plan, and on Hobby. Only a refusal tells which one applies. */
static const int plan_limits[] = { 24 * DFS_E2B_SHORTEST_LIMIT, DFS_E2B_SHORTEST_LIMIT };

/* A 404 alone does not tell: it is also the answer for a missing template or sandbox. */
static gboolean
is_unknown_address (const DfsControlCall *call, const GError *failure)
{
  if (call->status < DFS_HTTP_BAD_REQUEST || call->status >= DFS_HTTP_SERVER_ERROR)
    return FALSE;
  return (call->status == DFS_HTTP_NOT_FOUND && !dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
         || g_regex_match_simple ("HTTP 405|method not allowed|no matching operation",
                                  failure->message, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

/* @call has the address of version 1, which is all that an older, self-hosted E2B knows. */
static json_object *
call_newest_version (DfsE2b *self, DfsControlCall *call, GCancellable *cancellable, GError **error)
{
  if (!g_atomic_int_get (&self->lacks_v2))
    {
      g_autofree char *path = g_strconcat ("/v2", call->path, NULL);
      DfsControlCall newer = *call;
      newer.path = path;
      g_autoptr (GError) failure = NULL;
      json_object *reply = dfs_hosted_call (&self->hosted, &newer, cancellable, &failure);
      call->status = newer.status;
      if (reply != NULL)
        return reply;
      if (!is_unknown_address (&newer, failure))
        {
          dfs_propagate (error, &failure);
          return NULL;
        }
    }

  /* Without this, a create of version 1 makes a sandbox whose envd needs no token. */
  if (call->id == NULL)
    dfs_json_set_bool (call->body, "secure", TRUE);
  json_object *reply = dfs_hosted_call (&self->hosted, call, cancellable, error);
  if (reply != NULL)
    g_atomic_int_set (&self->lacks_v2, TRUE);
  return reply;
}

/* Leaves the seconds that it got in the body's "timeout". */
static json_object *
start (DfsE2b *self, DfsControlCall *call, gint64 seconds, gboolean takes_less,
       GCancellable *cancellable, GError **error)
{
  call->method = "POST";
  call->silence = DFS_HOSTED_START_TIME;
  int plan = g_atomic_int_get (&self->plan);
  if (seconds == 0)
    seconds = plan_limits[plan];
  for (;;)
    {
      dfs_json_set_int (call->body, "timeout", seconds);
      g_autoptr (GError) failure = NULL;
      json_object *reply = call_newest_version (self, call, cancellable, &failure);
      if (reply != NULL)
        {
          g_atomic_int_set (&self->plan, plan);
          return reply;
        }
      if (!takes_less || call->status != DFS_HTTP_BAD_REQUEST || seconds <= DFS_E2B_SHORTEST_LIMIT)
        {
          dfs_propagate (error, &failure);
          return NULL;
        }
      while (plan_limits[plan] >= seconds)
        plan++;
      seconds = plan_limits[plan];
    }
}

json_object *
dfs_e2b_start_new (DfsE2b *self, json_object *body, guint ttl, GCancellable *cancellable,
                   GError **error)
{
  DfsControlCall call = { .path = "/sandboxes", .body = body, .once = TRUE };
  return start (self, &call, ttl, ttl == 0, cancellable, error);
}

gint64
dfs_e2b_start_paused (DfsE2b *self, const char *id, gint64 seconds, GCancellable *cancellable,
                      GError **error)
{
  g_autoptr (json_object) body = json_object_new_object ();
  DfsControlCall call = { .path = DFS_E2B_SANDBOXES, .id = id, .tail = "/connect", .body = body };
  g_autoptr (json_object) reply = start (self, &call, seconds, TRUE, cancellable, error);
  return reply != NULL ? dfs_json_get_int (body, "timeout", 0) : 0;
}
