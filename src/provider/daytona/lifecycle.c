#include "provider/daytona/lifecycle.h"

#include "base/wait.h"
#include "provider/daytona/sandboxes.h"
#include "provider/hosted/label.h"
#include "provider/hosted/snapshots.h"
#include "provider/http/retry.h"

#define CHANGE_TIME DFS_SECONDS (180)
/* Building an image, saving a snapshot or fetching a sandbox from the archive. */
#define BUILD_TIME DFS_SECONDS (900)
#define MINUTE 60

static json_object *
tags_of (json_object *sandbox)
{
  return dfs_json_get (sandbox, "labels", json_type_object);
}

static gboolean
post (DfsHosted *self, const char *id, const char *tail, json_object *body,
      GCancellable *cancellable, GError **error)
{
  DfsControlCall call = {
    .method = "POST", .path = DFS_DAYTONA_SANDBOXES, .id = id, .tail = tail, .body = body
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

  if (dfs_daytona_is_at_rest (sandbox))
    dfs_daytona_note (self, id, info->state, info->expires);
  if (info->state != DFS_STATE_ERROR)
    return g_steal_pointer (&sandbox);
  dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, NULL, "The sandbox has failed: %s", info->reason);
  return NULL;
}

/* Waits until no change is under way and, unless @wanted is %NULL, the sandbox is in that state. */
static json_object *
await (DfsHosted *self, const char *id, const DfsState *wanted, GCancellable *cancellable,
       GError **error)
{
  DfsPoll poll = dfs_poll_begin (BUILD_TIME);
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

static gint64
round_up_to_minutes (guint ttl)
{
  return ((gint64) ttl + MINUTE - 1) / MINUTE;
}

static void
tag_expiry (json_object *tags, guint ttl)
{
  dfs_hosted_tag_number (tags, DFS_DAYTONA_TAG_EXPIRES, g_get_real_time () / G_USEC_PER_SEC + ttl);
}

static void
describe_origin (DfsDaytona *self, const DfsCreateRequest *request, json_object *body)
{
  const char *snapshot = request->template != NULL ? request->template : self->template;
  if (request->from != NULL)
    snapshot = request->from->id;
  if (snapshot != NULL)
    dfs_json_set_string (body, "snapshot", snapshot);
  else if (self->image != NULL)
    {
      g_autofree char *dockerfile = g_strdup_printf ("FROM %s\n", self->image);
      dfs_json_set_string (dfs_json_add_object (body, "buildInfo"), "dockerfileContent",
                           dockerfile);
    }
}

static json_object *
describe (DfsDaytona *self, const DfsCreateRequest *request)
{
  g_autofree char *label =
      dfs_label_new (self->hosted.base.config->installation, request->name, NULL);
  json_object *body = json_object_new_object ();
  dfs_json_set_string (body, "name", label);
  describe_origin (self, request, body);
  if (self->target != NULL)
    dfs_json_set_string (body, "target", self->target);
  if (!self->hosted.allow_egress)
    dfs_json_set_bool (body, "networkBlockAll", TRUE);
  dfs_json_set_int (body, "autoDeleteInterval", -1);

  json_object *tags = dfs_hosted_describe (&self->hosted, request, body, "labels", "env");
  dfs_hosted_tag_origin (request, tags);
  if (request->ttl != 0)
    {
      /* The TTL bounds the cost, so background work need not be stopped for seeming idle. */
      dfs_json_set_int (body, "autoStopInterval", 0);
      dfs_json_set_int (body, "ttlMinutes", round_up_to_minutes (request->ttl));
      tag_expiry (tags, request->ttl);
    }
  return body;
}

static gboolean
is_same_create (json_object *body, json_object *sandbox)
{
  return g_strcmp0 (dfs_json_get_string (tags_of (body), DFS_TAG_NONCE),
                    dfs_json_get_string (tags_of (sandbox), DFS_TAG_NONCE))
         == 0;
}

/* Names are unique, so a create can be repeated. The name is then held by our own earlier attempt,
 * by a rival, or by a sandbox that is still being deleted. */
static json_object *
claim_name (DfsHosted *self, const char *name, json_object *body, GCancellable *cancellable,
            GError **error)
{
  DfsPoll poll = dfs_poll_begin (CHANGE_TIME);
  do
    {
      DfsControlCall call = { .method = "POST", .path = "/sandbox", .body = body };
      g_autoptr (GError) failure = NULL;
      json_object *made = dfs_hosted_call (self, &call, cancellable, &failure);
      if (made == NULL && call.status != DFS_HTTP_CONFLICT)
        dfs_hosted_fail_create (&failure, error);
      if (call.status != DFS_HTTP_CONFLICT)
        return made;

      g_clear_error (&failure);
      g_autoptr (json_object) holder =
          dfs_hosted_get_sandbox (self, dfs_json_get_string (body, "name"), cancellable, &failure);
      if (holder == NULL && !dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
        {
          dfs_propagate (error, &failure);
          return NULL;
        }
      if (is_same_create (body, holder))
        return g_steal_pointer (&holder);
      if (holder != NULL && dfs_daytona_get_state (holder) != DFS_STATE_GONE)
        {
          /* The list may not show the rival yet. */
          g_autoptr (DfsSandboxInfo) rival = dfs_daytona_parse (self, holder, NULL);
          if (rival != NULL)
            dfs_daytona_note (self, rival->id, rival->state, rival->expires);
          dfs_hosted_fail_taken ("sandbox", name, error);
          return NULL;
        }
    }
  while (dfs_poll_again (&poll, "a deleted sandbox to give up its name", cancellable, error));
  return NULL;
}

DfsSandboxInfo *
dfs_daytona_create (DfsProvider *provider, const DfsCreateRequest *request,
                    GCancellable *cancellable, GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  g_autoptr (json_object) body = describe ((DfsDaytona *) provider, request);
  g_autoptr (json_object) made = claim_name (self, request->name, body, cancellable, error);
  g_autoptr (DfsSandboxInfo) info = made != NULL ? dfs_daytona_parse (self, made, error) : NULL;
  if (info == NULL)
    return NULL;

  dfs_daytona_note (self, info->id, info->state, info->expires);
  if (request->accepted != NULL)
    request->accepted (info->id, request->accepted_data);
  if (info->state == DFS_STATE_RUNNING)
    return g_steal_pointer (&info);
  g_autoptr (json_object) started = await (self, info->id, NULL, cancellable, error);
  return started != NULL ? dfs_daytona_parse (self, started, error) : NULL;
}

gboolean
dfs_daytona_destroy (DfsProvider *provider, const char *id, GCancellable *cancellable,
                     GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  DfsPoll poll = dfs_poll_begin (CHANGE_TIME);
  do
    {
      DfsControlCall call = { .method = "DELETE", .path = DFS_DAYTONA_SANDBOXES, .id = id };
      g_autoptr (GError) failure = NULL;
      g_autoptr (json_object) sandbox = dfs_hosted_call (self, &call, cancellable, &failure);
      gboolean gone = sandbox != NULL || dfs_error_is (failure, DFS_ERROR_NOT_FOUND);
      /* The change that is in the way may be our own delete, whose reply was lost. */
      if (call.status == DFS_HTTP_CONFLICT || call.status == DFS_HTTP_BAD_REQUEST)
        {
          sandbox = dfs_hosted_get_sandbox (self, id, cancellable, NULL);
          gone = dfs_daytona_get_state (sandbox) == DFS_STATE_GONE;
        }
      if (gone)
        {
          dfs_routes_forget (self->routes, id);
          dfs_daytona_note (self, id, DFS_STATE_GONE, 0);
          dfs_hosted_drop_origin (self, tags_of (sandbox), cancellable);
          return TRUE;
        }
      if (call.status != DFS_HTTP_CONFLICT)
        return dfs_propagate (error, &failure);
    }
  while (dfs_poll_again (&poll, "the sandbox to allow its deletion", cancellable, error));
  return FALSE;
}

static gboolean
is_vm (json_object *sandbox)
{
  const char *class = dfs_json_get_string (sandbox, "sandboxClass");
  return class != NULL && !g_str_equal (class, "container");
}

static gboolean
ask_for_state (DfsHosted *self, const char *id, json_object *sandbox, DfsState wanted,
               GCancellable *cancellable, GError **error)
{
  if (wanted == DFS_STATE_RUNNING)
    return post (self, id, "/start", NULL, cancellable, error);

  g_autoptr (GError) failure = NULL;
  if (is_vm (sandbox) && post (self, id, "/pause", NULL, cancellable, &failure))
    return TRUE;
  if (failure != NULL && !dfs_error_is (failure, DFS_ERROR_UNSUPPORTED))
    return dfs_propagate (error, &failure);
  return post (self, id, "/stop", NULL, cancellable, error);
}

/* Daytona's answers to a change during another one, and to a change from the wrong state. */
static gboolean
is_about_state (const GError *error)
{
  return dfs_error_is (error, DFS_ERROR_INVALID_STATE)
         || dfs_error_is (error, DFS_ERROR_INVALID_REQUEST);
}

static gboolean
change_state (DfsHosted *self, const char *id, DfsState wanted, GCancellable *cancellable,
              GError **error)
{
  DfsPoll poll = dfs_poll_begin (CHANGE_TIME);
  g_autoptr (GError) refusal = NULL;
  do
    {
      g_autoptr (json_object) sandbox = await (self, id, NULL, cancellable, error);
      if (sandbox == NULL || dfs_daytona_get_state (sandbox) == wanted)
        return sandbox != NULL;
      if (refusal != NULL && dfs_error_is (refusal, DFS_ERROR_INVALID_REQUEST))
        return dfs_fail (error, DFS_ERROR_INVALID_STATE, NULL, "%s", refusal->message);

      g_clear_error (&refusal);
      if (ask_for_state (self, id, sandbox, wanted, cancellable, &refusal))
        {
          g_autoptr (json_object) changed = await (self, id, &wanted, cancellable, error);
          return changed != NULL;
        }
      if (!is_about_state (refusal))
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

gboolean
dfs_daytona_set_ttl (DfsProvider *provider, const char *id, guint ttl, GCancellable *cancellable,
                     GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  g_autoptr (json_object) sandbox = look (self, id, cancellable, error);
  g_autofree char *tail = g_strdup_printf ("/ttl/%" G_GINT64_FORMAT, round_up_to_minutes (ttl));
  if (sandbox == NULL || !post (self, id, tail, NULL, cancellable, error))
    return FALSE;

  /* Labels can only be replaced, all at once. */
  json_object *tags = tags_of (sandbox);
  if (tags == NULL)
    tags = dfs_json_add_object (sandbox, "labels");
  tag_expiry (tags, ttl);
  g_autoptr (json_object) body = json_object_new_object ();
  json_object_object_add (body, "labels", json_object_get (tags));
  DfsControlCall call = {
    .method = "PUT", .path = DFS_DAYTONA_SANDBOXES, .id = id, .tail = "/labels", .body = body
  };
  if (!dfs_hosted_do (self, &call, cancellable, error))
    return FALSE;
  g_autoptr (DfsSandboxInfo) noted = dfs_daytona_get (provider, id, cancellable, error);
  return noted != NULL;
}

/* Waits until the snapshot called @label can be used. One that does not appear is not found. */
static char *
await_snapshot (DfsHosted *self, const char *label, GCancellable *cancellable, GError **error)
{
  DfsPoll poll = dfs_poll_begin (BUILD_TIME);
  do
    {
      DfsControlCall call = { .method = "GET", .path = DFS_DAYTONA_SNAPSHOTS, .id = label };
      g_autoptr (json_object) snapshot = dfs_hosted_call (self, &call, cancellable, error);
      if (snapshot == NULL)
        return NULL;
      const char *id = dfs_json_get_string (snapshot, "id");
      const char *state = dfs_json_get_string (snapshot, "state");
      if (!dfs_hosted_is_id (id))
        {
          dfs_hosted_fail_malformed (self, "snapshot", error);
          return NULL;
        }
      if (state == NULL || g_str_equal (state, "active"))
        return g_strdup (id);
      if (g_str_equal (state, "error") || g_str_equal (state, "build_failed"))
        {
          const char *reason = dfs_json_get_string (snapshot, "errorReason");
          g_autofree char *quoted = dfs_http_quote (reason != NULL ? reason : state);
          dfs_hosted_delete_snapshot (&self->base, id, cancellable, NULL);
          dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, NULL, "The snapshot failed: %s", quoted);
          return NULL;
        }
    }
  while (dfs_poll_again (&poll, "the snapshot to be saved", cancellable, error));
  return NULL;
}

char *
dfs_daytona_take_snapshot (DfsHosted *self, const char *id, const char *label,
                           GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) before = await (self, id, NULL, cancellable, error);
  if (before == NULL)
    return NULL;

  /* A running VM gives no snapshot without its memory, and nothing else gives one with it. */
  g_autoptr (json_object) body = json_object_new_object ();
  dfs_json_set_string (body, "name", label);
  dfs_json_set_bool (body, "includeMemory",
                     is_vm (before) && dfs_daytona_get_state (before) == DFS_STATE_RUNNING);
  /* A refusal may be due to our own earlier attempt, so the snapshot decides. */
  g_autoptr (GError) refusal = NULL;
  if (!post (self, id, "/snapshot", body, cancellable, &refusal) && !is_about_state (refusal))
    {
      dfs_propagate (error, &refusal);
      return NULL;
    }
  g_autoptr (json_object) after = await (self, id, NULL, cancellable, error);
  if (after == NULL)
    return NULL;

  g_autoptr (GError) failure = NULL;
  char *snapshot_id = await_snapshot (self, label, cancellable, &failure);
  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND) && refusal != NULL)
    dfs_fail (error, DFS_ERROR_INVALID_STATE, NULL, "%s", refusal->message);
  else if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, NULL, "Daytona did not save the snapshot");
  else if (snapshot_id == NULL)
    dfs_propagate (error, &failure);
  return snapshot_id;
}
