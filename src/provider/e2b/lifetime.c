#include "provider/e2b/lifetime.h"

#include "provider/http/retry.h"

enum
{
  HOUR = 3600,
  /* How long after its time is up E2B may take to pause a sandbox. */
  PAUSE_LAG = 60,
};

/* The longest run on the Pro plan, and on Hobby. Only a refusal tells which one applies. */
static const int plan_limits[] = { 24 * HOUR, HOUR };

DfsState
dfs_e2b_get_state (json_object *sandbox)
{
  const char *state = dfs_json_get_string (sandbox, "state");
  return g_strcmp0 (state, "paused") == 0 ? DFS_STATE_PAUSED : DFS_STATE_RUNNING;
}

static gint64
get_first_ttl (json_object *sandbox)
{
  json_object *tags = dfs_json_get (sandbox, "metadata", json_type_object);
  return dfs_json_get_int (tags, DFS_E2B_TAG_TTL, 0);
}

static gboolean
ends_by_itself (json_object *sandbox)
{
  return dfs_e2b_get_state (sandbox) == DFS_STATE_RUNNING && get_first_ttl (sandbox) > 0;
}

gint64
dfs_e2b_get_expiry (DfsE2b *self, const char *id, json_object *sandbox)
{
  gint64 end = dfs_json_get_time (sandbox, "endAt");
  if (ends_by_itself (sandbox))
    return end;

  /* Someone else who resumes the sandbox or moves its time also moves endAt. The note is void then:
   * it must not delete what they mean to keep. */
  g_autoptr (json_object) note = dfs_notes_read (self->hosted.base.notes, id);
  gint64 noted_end = dfs_json_get_int (note, "end", 0);
  gboolean ran_out =
      dfs_json_get_bool (note, "running") && dfs_e2b_get_state (sandbox) == DFS_STATE_PAUSED;
  if (end < noted_end || end - (ran_out ? PAUSE_LAG : 0) > noted_end)
    return 0;
  return dfs_json_get_int (note, "expires", 0);
}

/* Call this after each change that moves endAt. */
static gboolean
keep_expiry (DfsE2b *self, const char *id, gint64 expires, GCancellable *cancellable,
             GError **error)
{
  DfsProvider *provider = &self->hosted.base;
  if (expires == 0)
    {
      dfs_notes_remove (provider->notes, id);
      return TRUE;
    }

  g_autoptr (json_object) sandbox = dfs_hosted_get_sandbox (&self->hosted, id, cancellable, error);
  if (sandbox == NULL)
    return FALSE;
  if (ends_by_itself (sandbox))
    {
      dfs_notes_remove (provider->notes, id);
      return TRUE;
    }

  g_autoptr (json_object) note = json_object_new_object ();
  dfs_json_set_int (note, "expires", expires);
  dfs_json_set_int (note, "end", dfs_json_get_time (sandbox, "endAt"));
  dfs_json_set_bool (note, "running", dfs_e2b_get_state (sandbox) == DFS_STATE_RUNNING);
  return dfs_notes_write (provider->notes, id, note, error);
}

json_object *
dfs_e2b_call_with_timeout (DfsE2b *self, DfsControlCall *call, gint64 seconds,
                           GCancellable *cancellable, GError **error)
{
  for (int plan = g_atomic_int_get (&self->plan);; plan++)
    {
      dfs_json_set_int (call->body, "timeout", seconds > 0 ? seconds : plan_limits[plan]);
      g_autoptr (GError) failure = NULL;
      json_object *reply = dfs_hosted_call (&self->hosted, call, cancellable, &failure);
      if (reply != NULL && seconds <= 0)
        g_atomic_int_set (&self->plan, plan);
      if (reply != NULL)
        return reply;
      if (seconds > 0 || call->status != DFS_HTTP_BAD_REQUEST
          || plan + 1 == G_N_ELEMENTS (plan_limits))
        {
          dfs_propagate (error, &failure);
          return NULL;
        }
    }
}

static gint64
now (void)
{
  return g_get_real_time () / G_USEC_PER_SEC;
}

static gboolean
ask_to_pause (DfsE2b *self, const char *id, GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) body = json_object_new_object ();
  DfsControlCall call = {
    .method = "POST",
    .path = DFS_E2B_SANDBOXES,
    .id = id,
    .tail = "/pause",
    .body = body,
    .silence = DFS_E2B_SAVE_TIME,
  };
  return dfs_hosted_do (&self->hosted, &call, cancellable, error);
}

static gboolean
ask_to_resume (DfsE2b *self, const char *id, json_object *sandbox, gint64 expires,
               GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) body = json_object_new_object ();
  DfsControlCall call = {
    .method = "POST", .path = "/v2" DFS_E2B_SANDBOXES, .id = id, .tail = "/connect", .body = body
  };
  gint64 seconds = expires != 0 ? MAX (expires - now (), 1) : get_first_ttl (sandbox);
  g_autoptr (json_object) handle =
      dfs_e2b_call_with_timeout (self, &call, seconds, cancellable, error);
  return handle != NULL;
}

static gboolean
change_state (DfsE2b *self, const char *id, DfsState wanted, GCancellable *cancellable,
              GError **error)
{
  DfsPoll poll = dfs_poll_begin (DFS_E2B_SAVE_TIME);
  gint64 expires = -1;
  do
    {
      g_autoptr (json_object) sandbox =
          dfs_hosted_get_sandbox (&self->hosted, id, cancellable, error);
      if (sandbox == NULL)
        return FALSE;
      if (dfs_e2b_get_state (sandbox) == wanted)
        return expires < 0 || keep_expiry (self, id, expires, cancellable, error);
      if (expires < 0)
        expires = dfs_e2b_get_expiry (self, id, sandbox);

      g_autoptr (GError) failure = NULL;
      gboolean done = wanted == DFS_STATE_PAUSED
                          ? ask_to_pause (self, id, cancellable, &failure)
                          : ask_to_resume (self, id, sandbox, expires, cancellable, &failure);
      dfs_routes_forget (self->hosted.routes, id);
      if (done)
        return keep_expiry (self, id, expires, cancellable, error);
      /* A conflict means that it is there already, or on its way somewhere. */
      if (!dfs_error_is (failure, DFS_ERROR_INVALID_STATE))
        return dfs_propagate (error, &failure);
    }
  while (dfs_poll_again (&poll, "the sandbox to change its state", cancellable, error));
  return FALSE;
}

gboolean
dfs_e2b_pause (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  return change_state ((DfsE2b *) provider, id, DFS_STATE_PAUSED, cancellable, error);
}

gboolean
dfs_e2b_resume (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  return change_state ((DfsE2b *) provider, id, DFS_STATE_RUNNING, cancellable, error);
}

gboolean
dfs_e2b_set_ttl (DfsProvider *provider, const char *id, guint ttl, GCancellable *cancellable,
                 GError **error)
{
  DfsE2b *self = (DfsE2b *) provider;
  g_autoptr (json_object) sandbox = dfs_hosted_get_sandbox (&self->hosted, id, cancellable, error);
  if (sandbox == NULL)
    return FALSE;

  g_autoptr (json_object) body = json_object_new_object ();
  dfs_json_set_int (body, "timeout", ttl);
  DfsControlCall call = {
    .method = "POST", .path = DFS_E2B_SANDBOXES, .id = id, .tail = "/timeout", .body = body
  };
  if (dfs_e2b_get_state (sandbox) == DFS_STATE_RUNNING
      && !dfs_hosted_do (&self->hosted, &call, cancellable, error))
    return FALSE;
  return keep_expiry (self, id, now () + ttl, cancellable, error);
}
