#include "provider/adapters/daytona/ttl.h"

#include "base/report.h"
#include "provider/adapters/daytona/lifecycle.h"
#include "provider/adapters/daytona/sandboxes.h"

#define MINUTE 60
#define USUAL_AUTO_STOP "/autostop/15"

static gint64
round_up_to_minutes (guint ttl)
{
  return ((gint64) ttl + MINUTE - 1) / MINUTE;
}

static void
tag_expiry (json_object *tags, guint ttl)
{
  dfs_hosted_tag_number (tags, DFS_DAYTONA_TAG_EXPIRES, dfs_real_time () / G_USEC_PER_SEC + ttl);
}

void
dfs_daytona_describe_ttl (json_object *body, guint ttl)
{
  /* The TTL bounds the cost, so background work need not be stopped for seeming idle. */
  dfs_json_set_int (body, "autoStopInterval", 0);
  dfs_json_set_int (body, "ttlMinutes", round_up_to_minutes (ttl));
  tag_expiry (dfs_daytona_get_tags (body), ttl);
}

gboolean
dfs_daytona_has_deadline (json_object *sandbox)
{
  return dfs_json_get_time (sandbox, "autoDestroyAt") != 0;
}

/* Leaves the TTL to the mount. Should that not be running then, the auto-stop bounds the cost. */
static gboolean
leave_ttl_to_mount (DfsHosted *self, const char *id, json_object *sandbox, json_object *tags,
                    GCancellable *cancellable, GError **error)
{
  if (dfs_json_get_string (tags, DFS_DAYTONA_TAG_NO_DEADLINE) != NULL)
    return TRUE;
  dfs_json_set_string (tags, DFS_DAYTONA_TAG_NO_DEADLINE, "1");
  g_autoptr (GError) warning = NULL;
  dfs_fail (&warning, DFS_ERROR_UNSUPPORTED,
            "Keep the pool mounted, or delete the sandbox yourself",
            "This Daytona keeps no TTL, so only a mount will delete the sandbox");
  dfs_report (self->base.config->name, dfs_json_get_string (tags, DFS_TAG_NAME), warning);
  return dfs_json_get_int (sandbox, "autoStopInterval", 0) != 0
         || dfs_daytona_post (self, id, USUAL_AUTO_STOP, NULL, cancellable, error);
}

gboolean
dfs_daytona_set_ttl (DfsProvider *provider, const char *id, guint ttl, GCancellable *cancellable,
                     GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  g_autofree char *tail = g_strdup_printf ("/ttl/%" G_GINT64_FORMAT, round_up_to_minutes (ttl));
  g_autoptr (GError) failure = NULL;
  /* "Not found" may be about the address. If it is about the sandbox, the next request says so. */
  if (!dfs_daytona_post (self, id, tail, NULL, cancellable, &failure)
      && !dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    return dfs_propagate (error, &failure);
  g_autoptr (json_object) sandbox = dfs_hosted_get_sandbox (self, id, cancellable, error);
  if (sandbox == NULL)
    return FALSE;

  /* Labels can only be replaced, all at once. */
  json_object *tags = dfs_daytona_get_tags (sandbox);
  if (tags == NULL)
    tags = dfs_json_add_object (sandbox, "labels");
  tag_expiry (tags, ttl);
  if (!dfs_daytona_has_deadline (sandbox)
      && !leave_ttl_to_mount (self, id, sandbox, tags, cancellable, error))
    return FALSE;
  g_autoptr (json_object) body = json_object_new_object ();
  json_object_object_add (body, "labels", json_object_get (tags));
  DfsControlCall call = {
    .method = "PUT", .path = DFS_DAYTONA_SANDBOXES, .id = id, .tail = "/labels", .body = body
  };
  if (!dfs_hosted_do (self, &call, cancellable, error))
    return FALSE;
  g_autoptr (DfsSandboxInfo) sighted = dfs_daytona_get (provider, id, cancellable, error);
  return sighted != NULL;
}
