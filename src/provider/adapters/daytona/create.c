#include "provider/adapters/daytona/create.h"

#include "provider/adapters/daytona/lifecycle.h"
#include "provider/adapters/daytona/sandboxes.h"
#include "provider/adapters/daytona/snapshots.h"
#include "provider/adapters/daytona/ttl.h"
#include "provider/lib/hosted/label.h"
#include "provider/lib/hosted/snapshots.h"
#include "provider/lib/retry.h"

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
  if (!self->hosted.allow_egress || request->no_network)
    dfs_json_set_bool (body, "networkBlockAll", TRUE);
  dfs_json_set_int (body, "autoDeleteInterval", -1);

  json_object *tags = dfs_hosted_describe (&self->hosted, request, body, "labels", "env");
  dfs_hosted_tag_origin (request, tags);
  if (request->ttl != 0)
    dfs_daytona_describe_ttl (body, request->ttl);
  return body;
}

static gboolean
is_same_create (json_object *body, json_object *sandbox)
{
  return g_strcmp0 (dfs_json_get_string (dfs_daytona_get_tags (body), DFS_TAG_NONCE),
                    dfs_json_get_string (dfs_daytona_get_tags (sandbox), DFS_TAG_NONCE))
         == 0;
}

static gboolean
fail_refused (GError **refusal, GError **error)
{
  g_assert (*refusal != NULL);
  if (strstr ((*refusal)->message, "must be ephemeral") == NULL)
    return dfs_hosted_fail_create (refusal, error);
  return dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Use a template that has no GPU",
                   "Daytona deletes a sandbox with a GPU as soon as it stops, so a pause would "
                   "lose its files: %s",
                   (*refusal)->message);
}

/* Names are unique, so a create can be repeated. A refusal may come although the sandbox was made:
 * by our own earlier attempt, or by this one if it then failed to start. */
static json_object *
claim_name (DfsHosted *self, const DfsCreateRequest *request, json_object *body,
            GCancellable *cancellable, GError **error)
{
  DfsPoll poll = dfs_poll_begin (DFS_DAYTONA_CHANGE_TIME);
  do
    {
      DfsControlCall call = {
        .method = "POST", .path = "/sandbox", .body = body, .silence = DFS_HOSTED_START_TIME
      };
      g_autoptr (GError) refusal = NULL;
      json_object *made = dfs_hosted_call (self, &call, cancellable, &refusal);
      if (made != NULL)
        return made;
      if (call.status != DFS_HTTP_CONFLICT && call.status != DFS_HTTP_BAD_REQUEST)
        {
          dfs_propagate (error, &refusal);
          return NULL;
        }

      g_autoptr (GError) failure = NULL;
      g_autoptr (json_object) holder =
          dfs_hosted_get_sandbox (self, dfs_json_get_string (body, "name"), cancellable, &failure);
      if (holder == NULL && !dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
        {
          dfs_propagate (error, &failure);
          return NULL;
        }
      if (is_same_create (body, holder))
        return g_steal_pointer (&holder);
      if (call.status == DFS_HTTP_BAD_REQUEST)
        {
          dfs_propagate (error, &refusal);
          return NULL;
        }
      if (holder != NULL && dfs_daytona_get_state (holder) != DFS_STATE_GONE)
        {
          /* The list may not show it yet. */
          if (request->out_holder != NULL)
            *request->out_holder = dfs_daytona_parse (self, holder, NULL);
          dfs_hosted_fail_taken ("sandbox", request->name, error);
          return NULL;
        }
    }
  while (dfs_poll_again (&poll, "a deleted sandbox to give up its name", cancellable, error));
  return NULL;
}

static json_object *
make (DfsHosted *self, const DfsCreateRequest *request, json_object *body,
      GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) refusal = NULL;
  json_object *made = claim_name (self, request, body, cancellable, &refusal);
  const char *snapshot = dfs_json_get_string (body, "snapshot");
  gboolean was_inactive = FALSE;
  if (snapshot != NULL && dfs_error_is (refusal, DFS_ERROR_INVALID_REQUEST)
      && !dfs_daytona_activate_snapshot (self, snapshot, &was_inactive, cancellable, error))
    return NULL;
  if (was_inactive)
    {
      g_clear_error (&refusal);
      made = claim_name (self, request, body, cancellable, &refusal);
    }
  if (made == NULL)
    fail_refused (&refusal, error);
  return made;
}

DfsSandboxInfo *
dfs_daytona_create (DfsProvider *provider, const DfsCreateRequest *request,
                    GCancellable *cancellable, GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  g_autoptr (json_object) body = describe ((DfsDaytona *) provider, request);
  g_autoptr (json_object) made = make (self, request, body, cancellable, error);
  g_autoptr (DfsSandboxInfo) info = made != NULL ? dfs_daytona_parse (self, made, error) : NULL;
  if (info == NULL)
    return NULL;

  if (request->accepted != NULL)
    request->accepted (info->id, request->accepted_data);
  gboolean lacks_ttl = request->ttl != 0 && !dfs_daytona_has_deadline (made);
  if (lacks_ttl && !dfs_daytona_set_ttl (provider, info->id, request->ttl, cancellable, error))
    return NULL;
  if (info->state == DFS_STATE_RUNNING && !lacks_ttl)
    return g_steal_pointer (&info);
  g_autoptr (json_object) started = dfs_daytona_await (self, info->id, NULL, cancellable, error);
  return started != NULL ? dfs_daytona_parse (self, started, error) : NULL;
}
