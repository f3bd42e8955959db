#include "provider/adapters/daytona/daytona.h"

#include "provider/adapters/daytona/create.h"
#include "provider/adapters/daytona/lifecycle.h"
#include "provider/adapters/daytona/sandboxes.h"
#include "provider/adapters/daytona/snapshots.h"
#include "provider/adapters/daytona/toolbox.h"
#include "provider/adapters/daytona/ttl.h"
#include "provider/lib/hosted/snapshots.h"
#include "provider/lib/http/url.h"

#define DEFAULT_API_URL "https://app.daytona.io/api"
/* On the lowest tier. */
#define CALLS_PER_MINUTE 10000

static DfsError
classify (const DfsHttpReply *reply, const char *message)
{
  if ((reply->status == DFS_HTTP_BAD_REQUEST || reply->status == DFS_HTTP_FORBIDDEN)
      && g_regex_match_simple ("(limit|quota) exceeded", message, G_REGEX_CASELESS | G_REGEX_RAW,
                               0))
    return DFS_ERROR_CAPACITY;
  if (reply->status == DFS_HTTP_UNPROCESSABLE)
    return DFS_ERROR_UNSUPPORTED;
  return reply->status == DFS_HTTP_CONFLICT ? DFS_ERROR_INVALID_STATE
                                            : dfs_http_reply_get_code (reply);
}

static char *
dup_next_page (const DfsHttpReply *reply G_GNUC_UNUSED, json_object *page)
{
  gint64 number = dfs_json_get_int (page, "page", 1);
  if (number >= dfs_json_get_int (page, "totalPages", 0))
    return NULL;
  return g_strdup_printf ("%" G_GINT64_FORMAT, number + 1);
}

static void
add_snapshot (DfsHosted *self, json_object *item, GPtrArray *snapshots)
{
  if (g_strcmp0 (dfs_json_get_string (item, "state"), "removing") != 0)
    dfs_hosted_add_snapshot (self, dfs_json_get_string (item, "id"),
                             dfs_json_get_string (item, "name"), snapshots);
}

static gboolean
find_snapshots (DfsHosted *self, GPtrArray *snapshots, GCancellable *cancellable, GError **error)
{
  static const DfsPaging paging = { "items", "page", dup_next_page };
  return dfs_hosted_list (self, "/snapshots?limit=100", &paging, add_snapshot, snapshots,
                          cancellable, error);
}

static const DfsService service = {
  .title = "Daytona",
  .key_variable = "DAYTONA_API_KEY",
  .key_issuer = "the Daytona dashboard",
  .sandbox_path = DFS_DAYTONA_SANDBOXES,
  .classify = classify,
  .get_state = dfs_daytona_get_state,
  .find_route = dfs_toolbox_find_route,
  .find_snapshots = find_snapshots,
  .take_snapshot = dfs_daytona_take_snapshot,
  .snapshot_path = DFS_DAYTONA_SNAPSHOTS,
};

static gboolean
read_origin (DfsDaytona *self, const DfsPoolConfig *config, GError **error)
{
  self->image = g_strdup (dfs_pool_config_get (config, "image"));
  self->template = g_strdup (dfs_pool_config_get (config, "template"));
  if (self->image != NULL && self->template != NULL)
    return dfs_pool_config_fail (config, "image", error, "Remove one of the two",
                                 "a sandbox is made from an image or from a template, not both");
  /* It becomes a line of a Dockerfile. */
  if (self->image != NULL
      && !g_regex_match_simple ("\\A[A-Za-z0-9][A-Za-z0-9._:/@-]*\\z", self->image, G_REGEX_RAW, 0))
    return dfs_pool_config_fail (config, "image", error, "Give one such as python:3.12",
                                 "it is not the name of an image");
  return TRUE;
}

static gboolean
daytona_init (DfsProvider *provider, GError **error)
{
  DfsDaytona *self = (DfsDaytona *) provider;
  DfsHosted *hosted = &self->hosted;
  /* What every class of sandbox keeps. A VM keeps its memory too. */
  provider->pause_keeps = "disk";
  provider->snapshot_kind = "disk";
  provider->isolation = "Each sandbox is a container or a VM at Daytona, as its template says.";
  provider->requests_per_minute = CALLS_PER_MINUTE;
  dfs_tombstones_share (provider->tombstones, provider->notes);
  if (!dfs_hosted_init (hosted, &service, error) || !read_origin (self, provider->config, error))
    return FALSE;

  self->target = g_strdup (dfs_hosted_get_setting (hosted, "target", "DAYTONA_TARGET", NULL));
  const char *url = dfs_hosted_get_setting (hosted, "apiURL", "DAYTONA_API_URL", DEFAULT_API_URL);
  hosted->api_url = dfs_url_dup_base (provider->config, "apiURL", url, error);
  return hosted->api_url != NULL;
}

static void
daytona_finalize (DfsProvider *provider)
{
  DfsDaytona *self = (DfsDaytona *) provider;
  g_free (self->image);
  g_free (self->template);
  g_free (self->target);
  dfs_hosted_finalize (&self->hosted);
}

static const char *const keys[] = { "image", "template", "target", "apiURL", "allowEgress", NULL };

const DfsAdapter dfs_adapter_daytona = {
  .name = "daytona",
  .keys = keys,
  .size = sizeof (DfsDaytona),
  .variables = (const char *const[]){ "DAYTONA_*", NULL },
  .init = daytona_init,
  .finalize = daytona_finalize,
  .check = dfs_hosted_check,
  .list = dfs_daytona_list,
  .get = dfs_daytona_get,
  .create = dfs_daytona_create,
  .destroy = dfs_daytona_destroy,
  .exec = dfs_toolbox_exec,
  .pause = dfs_daytona_pause,
  .resume = dfs_daytona_resume,
  .set_ttl = dfs_daytona_set_ttl,
  .fork = dfs_hosted_fork,
  .delete_fork_origin = dfs_hosted_delete_fork_origin,
  .snapshot = dfs_hosted_snapshot,
  .list_snapshots = dfs_hosted_list_snapshots,
  .delete_snapshot = dfs_hosted_delete_snapshot,
  .upload = dfs_toolbox_upload,
  .download = dfs_toolbox_download,
  .find_foreign = dfs_daytona_find_foreign,
  .list_foreign = dfs_daytona_list_foreign,
};
