#include "provider/adapters/gcp/sandbox.h"

#include "provider/adapters/gcp/keys.h"
#include "provider/adapters/gcp/resource.h"
#include "provider/lib/cloud/foreign.h"

/* Google's expiry only backs up our own delete at the TTL, so it comes this much later. */
#define TTL_MARGIN 300
#define DEFAULT_LIFETIME ((gint64) 7 * 24 * 3600)
#define LIFETIME_TOLERANCE 5
#define TERMINATED "The sandbox's runtime failed (STATE_TERMINATED)"

gboolean
dfs_gcp_fail_terminated (GError **error)
{
  return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Delete it with {rm} and make a new one",
                   TERMINATED);
}

/* A sandbox has no labels, so only the length of its life tells whether it was given a TTL. */
static gint64
get_expiry (json_object *item)
{
  gint64 end = dfs_json_get_time (item, "expireTime");
  gint64 lifetime = end - dfs_json_get_time (item, "createTime");
  gboolean has_ttl =
      lifetime > TTL_MARGIN && ABS (lifetime - DEFAULT_LIFETIME) > LIFETIME_TOLERANCE;
  return has_ttl ? end - TTL_MARGIN : end;
}

static DfsSandboxInfo *
describe (DfsGcp *self, json_object *item)
{
  const char *template = dfs_json_get_string (item, "sandboxEnvironmentTemplate");
  DfsSandboxInfo *info = g_new0 (DfsSandboxInfo, 1);
  info->name = g_strdup (dfs_gcp_resource_get_name (self, item));
  info->id = g_strdup (dfs_gcp_item_get_id (item));
  info->state = dfs_gcp_resource_get_state (item);
  info->template = g_strdup (dfs_gcp_name_get_id (template));
  info->reason = info->state == DFS_STATE_ERROR ? g_strdup (TERMINATED) : NULL;
  info->created = dfs_json_get_time (item, "createTime");
  info->expires =
      dfs_name_is_valid (info->name) ? get_expiry (item) : dfs_json_get_time (item, "expireTime");
  return info;
}

GPtrArray *
dfs_gcp_list_sandboxes (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  DfsGcp *self = (DfsGcp *) provider;
  g_autoptr (GPtrArray) items = dfs_gcp_resource_list (self, DFS_KIND_SANDBOX, cancellable, error);
  if (items == NULL)
    return NULL;
  GPtrArray *sandboxes = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_info_free);
  for (guint i = 0; i < items->len; i++)
    g_ptr_array_add (sandboxes, describe (self, items->pdata[i]));
  return sandboxes;
}

DfsSandboxInfo *
dfs_gcp_get_sandbox (DfsProvider *provider, const char *id, GCancellable *cancellable,
                     GError **error)
{
  DfsGcp *self = (DfsGcp *) provider;
  g_autoptr (json_object) item =
      dfs_gcp_resource_get (self, DFS_KIND_SANDBOX, id, cancellable, error);
  return item != NULL ? describe (self, item) : NULL;
}

/* The template decides. One that we may not read, or that was deleted, tells nothing. */
gboolean
dfs_gcp_find_network (DfsProvider *provider, DfsSandboxInfo *info, GCancellable *cancellable,
                      GError **error)
{
  DfsGcp *self = (DfsGcp *) provider;
  if (!dfs_gcp_require_keys (self, error))
    return FALSE;
  g_autofree char *name = info->template != NULL ? dfs_gcp_resolve_template (self, info->template)
                          : info->id == NULL     ? g_strdup (self->template_name)
                                                 : NULL;
  if (name == NULL)
    return TRUE;
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) template = dfs_gcp_call (self, "GET", name, NULL, cancellable, &failure);
  if (template == NULL)
    return dfs_error_is (failure, DFS_ERROR_DENIED) || dfs_error_is (failure, DFS_ERROR_NOT_FOUND)
           || dfs_propagate (error, &failure);
  json_object *egress = dfs_json_get (template, "egressControlConfig", json_type_object);
  info->network =
      dfs_json_get_bool (egress, "internetAccess") ? DFS_NETWORK_OPEN : DFS_NETWORK_NONE;
  return TRUE;
}

/* The SDKs print a sandbox's full name, which spells the project as a number. */
static const char *
get_given_id (DfsGcp *self, const char *given, GError **error)
{
  if (strchr (given, '/') == NULL)
    return given;
  const char *id = dfs_gcp_name_get_id (given);
  g_autofree char *tail =
      g_strconcat (strstr (self->engine_name, "/locations/"), "/sandboxEnvironments/", id, NULL);
  if (g_str_has_suffix (given, tail))
    return id;
  dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
            "Give its ID or its full name, in a pool whose reasoningEngine holds it",
            "'%.200s' names no sandbox of %s", given, self->engine_name);
  return NULL;
}

DfsSandboxInfo *
dfs_gcp_find_foreign (DfsProvider *provider, const char *given, GCancellable *cancellable,
                      GError **error)
{
  DfsGcp *self = (DfsGcp *) provider;
  const char *id = dfs_gcp_require_keys (self, error) ? get_given_id (self, given, error) : NULL;
  if (id == NULL)
    return NULL;
  g_autoptr (GError) failure = NULL;
  /* After a colon comes the name of a method. */
  DfsSandboxInfo *info =
      strchr (id, ':') == NULL ? dfs_gcp_get_sandbox (provider, id, cancellable, &failure) : NULL;
  return dfs_foreign_accept (DFS_GCP_SERVICE, given, info, &failure, error);
}

GPtrArray *
dfs_gcp_list_foreign (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  DfsGcp *self = (DfsGcp *) provider;
  if (!dfs_gcp_require_keys (self, error))
    return NULL;
  g_autoptr (GPtrArray) items =
      dfs_gcp_list (self, self->engine_name, "sandboxEnvironments", NULL, cancellable, error);
  if (items == NULL)
    return NULL;
  GPtrArray *sandboxes = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_info_free);
  for (guint i = 0; i < items->len; i++)
    dfs_foreign_add (sandboxes, describe (self, items->pdata[i]), NULL);
  return sandboxes;
}

/* Names exactly one of a snapshot and a template. */
static gboolean
set_origin (DfsGcp *self, json_object *body, const DfsCreateRequest *request, GError **error)
{
  if (request->from != NULL && request->template != NULL)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                     "Give {option from} or {option template}, not both",
                     "A sandbox made from a snapshot keeps the template of its source");
  if (request->from != NULL)
    {
      g_autofree char *snapshot =
          dfs_gcp_resource_dup_path (self, DFS_KIND_SNAPSHOT, request->from->id, error);
      dfs_json_set_string (body, "sandboxEnvironmentSnapshot", snapshot);
      return snapshot != NULL;
    }
  g_autofree char *template = request->template != NULL
                                  ? dfs_gcp_resolve_template (self, request->template)
                                  : g_strdup (self->template_name);
  dfs_json_set_string (body, "sandboxEnvironmentTemplate", template);
  return template != NULL
         || dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give a template's ID or its full name",
                      "The template's name is malformed");
}

static DfsSandboxInfo *
wait_until_started (DfsGcp *self, json_object *item, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsSandboxInfo) info = describe (self, item);
  DfsPoll poll = dfs_poll_begin (DFS_GCP_OPERATION_TIMEOUT);
  while (info != NULL && info->state == DFS_STATE_PROVISIONING)
    {
      g_clear_pointer (&info, dfs_sandbox_info_free);
      if (dfs_poll_again (&poll, "the sandbox to start", cancellable, error))
        info = dfs_gcp_get_sandbox (&self->parent, dfs_gcp_item_get_id (item), cancellable, error);
    }
  if (info == NULL || info->state != DFS_STATE_ERROR)
    return g_steal_pointer (&info);
  dfs_gcp_fail_terminated (error);
  return NULL;
}

DfsSandboxInfo *
dfs_gcp_create_sandbox (DfsProvider *provider, const DfsCreateRequest *request,
                        GCancellable *cancellable, GError **error)
{
  DfsGcp *self = (DfsGcp *) provider;
  g_autoptr (json_object) body = json_object_new_object ();
  if (!dfs_gcp_require_keys (self, error) || !set_origin (self, body, request, error))
    return NULL;
  g_autofree char *path = g_strconcat (self->engine_name, "/sandboxEnvironments", NULL);
  DfsGcpCreate create = {
    .kind = DFS_KIND_SANDBOX,
    .name = request->name,
    .path = path,
    .body = body,
    .ttl = request->ttl != 0 ? (gint64) request->ttl + TTL_MARGIN : DEFAULT_LIFETIME,
    .accepted = request->accepted,
    .accepted_data = request->accepted_data,
  };
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) item = dfs_gcp_resource_create (self, &create, cancellable, &failure);
  if (item != NULL)
    return wait_until_started (self, item, cancellable, error);

  /* ENOENT or EBUSY from mkdir would point at the pool's directory, which is fine. */
  if (request->from == NULL
      && (dfs_error_is (failure, DFS_ERROR_NOT_FOUND)
          || dfs_error_is (failure, DFS_ERROR_INVALID_STATE)))
    dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
              "Name an active template of the pool's engine; 'differently admin gcp setup' makes "
              "one",
              "%s", failure->message);
  else
    dfs_propagate (error, &failure);
  return NULL;
}

gboolean
dfs_gcp_destroy_sandbox (DfsProvider *provider, const char *id, GCancellable *cancellable,
                         GError **error)
{
  return dfs_gcp_resource_delete ((DfsGcp *) provider, DFS_KIND_SANDBOX, id, cancellable, error);
}

static gboolean
request_change (DfsGcp *self, const char *id, const char *verb, const char *what,
                GCancellable *cancellable, GError **error)
{
  g_autofree char *name = dfs_gcp_resource_dup_path (self, DFS_KIND_SANDBOX, id, error);
  if (name == NULL)
    return FALSE;
  g_autofree char *path = g_strconcat (name, ":", verb, NULL);
  g_autoptr (json_object) body = json_object_new_object ();
  g_autoptr (json_object) operation = dfs_gcp_call (self, "POST", path, body, cancellable, error);
  g_autoptr (json_object) done =
      operation != NULL ? dfs_gcp_operation_wait (self, operation, what, cancellable, error) : NULL;
  return done != NULL;
}

/* Google takes @verb only in state @from. In any other, wait until the sandbox's state is stable.
 * That also handles the repeat of a request whose reply was lost. */
static gboolean
change_state (DfsGcp *self, const char *id, const char *verb, DfsState from, DfsState to,
              GCancellable *cancellable, GError **error)
{
  g_autofree char *what = g_strconcat ("the sandbox to ", verb, NULL);
  DfsPoll poll = dfs_poll_begin (DFS_GCP_OPERATION_TIMEOUT);
  DfsState state = from;
  guint refusals = 0;
  do
    {
      g_autoptr (GError) failure = NULL;
      if (state == from && request_change (self, id, verb, what, cancellable, &failure))
        return TRUE;
      gboolean unclear = dfs_error_is (failure, DFS_ERROR_INVALID_STATE)
                         || dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN);
      if (failure != NULL && (!unclear || ++refusals > 2))
        return dfs_propagate (error, &failure);

      g_autoptr (DfsSandboxInfo) info = dfs_gcp_get_sandbox (&self->parent, id, cancellable, error);
      if (info == NULL || info->state == to)
        return info != NULL;
      if (info->state == DFS_STATE_ERROR)
        return dfs_gcp_fail_terminated (error);
      state = info->state;
    }
  while (dfs_poll_again (&poll, what, cancellable, error));
  return FALSE;
}

gboolean
dfs_gcp_pause (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  return change_state ((DfsGcp *) provider, id, "pause", DFS_STATE_RUNNING, DFS_STATE_PAUSED,
                       cancellable, error);
}

gboolean
dfs_gcp_resume (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  return change_state ((DfsGcp *) provider, id, "resume", DFS_STATE_PAUSED, DFS_STATE_RUNNING,
                       cancellable, error);
}
