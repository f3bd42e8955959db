#include "provider/adapters/e2b/e2b.h"

#include "base/wait.h"
#include "provider/adapters/e2b/envd.h"
#include "provider/adapters/e2b/foreign.h"
#include "provider/adapters/e2b/lifetime.h"
#include "provider/adapters/e2b/sandboxes.h"
#include "provider/lib/hosted/snapshots.h"
#include "provider/lib/http/url.h"

#define ENVD_CALLS_PER_MINUTE 40000

static DfsError
classify (const DfsHttpReply *reply, const char *message)
{
  /* Waiting does not help against the cap on concurrent sandboxes. */
  if (reply->status == DFS_HTTP_TOO_MANY_REQUESTS && strstr (message, "concurrent") != NULL)
    return DFS_ERROR_CAPACITY;
  /* Its refusal to delete a snapshot from which a sandbox was made. */
  if (reply->status == DFS_HTTP_BAD_REQUEST && strstr (message, "sandboxes using it") != NULL)
    return DFS_ERROR_INVALID_STATE;
  return reply->status == DFS_HTTP_CONFLICT ? DFS_ERROR_INVALID_STATE
                                            : dfs_http_reply_get_code (reply);
}

/* Each of its names has the form TEAM/LABEL:TAG. */
static void
add_snapshot (DfsHosted *self, json_object *item, GPtrArray *snapshots)
{
  json_object *names = dfs_json_get (item, "names", json_type_array);
  guint before = snapshots->len;
  for (gsize i = 0; i < dfs_json_length (names) && snapshots->len == before; i++)
    {
      const char *name = json_object_get_string (json_object_array_get_idx (names, i));
      if (name == NULL)
        continue;
      const char *slash = strrchr (name, '/');
      const char *start = slash != NULL ? slash + 1 : name;
      g_autofree char *label = g_strndup (start, strcspn (start, ":"));
      dfs_hosted_add_snapshot (self, dfs_json_get_string (item, "snapshotID"), label, snapshots);
    }
}

static gboolean
find_snapshots (DfsHosted *self, GPtrArray *snapshots, GCancellable *cancellable, GError **error)
{
  return dfs_hosted_list (self, "/snapshots?limit=100", &dfs_e2b_paging, add_snapshot, snapshots,
                          cancellable, error);
}

/* E2B may say of a paused sandbox that it does not exist. */
static void
explain_refused_snapshot (DfsHosted *self, const char *id, GError **failure,
                          GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) sandbox = NULL;
  if (dfs_error_is (*failure, DFS_ERROR_NOT_FOUND)
      || dfs_error_is (*failure, DFS_ERROR_INVALID_STATE))
    sandbox = dfs_hosted_get_sandbox (self, id, cancellable, NULL);
  if (sandbox == NULL)
    dfs_propagate (error, failure);
  else if (dfs_e2b_get_state (sandbox) == DFS_STATE_PAUSED)
    dfs_fail (error, DFS_ERROR_INVALID_STATE, "{ctl resume} first",
              "E2B cannot copy a sandbox while it is paused");
  else
    dfs_fail (error, DFS_ERROR_INVALID_STATE, NULL, "%s", (*failure)->message);
}

/* A repeat under the same label renews that snapshot and makes no second one. */
static char *
take_snapshot (DfsHosted *self, const char *id, const char *label, GCancellable *cancellable,
               GError **error)
{
  g_autoptr (json_object) body = json_object_new_object ();
  dfs_json_set_string (body, "name", label);
  DfsControlCall call = {
    .method = "POST",
    .path = DFS_E2B_SANDBOXES,
    .id = id,
    .tail = "/snapshots",
    .body = body,
    .silence = DFS_E2B_SAVE_TIME,
  };
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) reply = dfs_hosted_call (self, &call, cancellable, &failure);
  const char *snapshot_id = dfs_json_get_string (reply, "snapshotID");
  if (reply == NULL)
    explain_refused_snapshot (self, id, &failure, cancellable, error);
  else if (snapshot_id == NULL)
    dfs_hosted_fail_malformed (self, "snapshot", error);
  return g_strdup (snapshot_id);
}

static const DfsService service = {
  .title = "E2B",
  .key_variable = "E2B_API_KEY",
  .key_issuer = "the E2B dashboard",
  .key_header = "X-API-Key",
  .sandbox_path = DFS_E2B_SANDBOXES,
  .classify = classify,
  .get_state = dfs_e2b_get_state,
  .find_route = dfs_envd_find_route,
  .find_snapshots = find_snapshots,
  .take_snapshot = take_snapshot,
  .snapshot_path = "/templates/",
};

static gboolean
read_template (DfsE2b *self, const DfsPoolConfig *config, GError **error)
{
  const char *template = dfs_pool_config_get (config, "template");
  const char *image = dfs_pool_config_get (config, "image");
  if (template != NULL && image != NULL && !g_str_equal (template, image))
    return dfs_pool_config_fail (config, "image", error, "Remove one of the two",
                                 "it means the same as template, but has another value");
  if (template == NULL)
    template = image;
  self->template = g_strdup (template != NULL ? template : "base");
  return TRUE;
}

static gboolean
read_addresses (DfsE2b *self, const DfsPoolConfig *config, GError **error)
{
  self->domain =
      g_strdup (dfs_hosted_get_setting (&self->hosted, "domain", "E2B_DOMAIN", "e2b.app"));
  if (!dfs_envd_is_domain (self->domain))
    return dfs_pool_config_fail (config, "domain", error,
                                 "Give a bare host name such as e2b.app, here or in E2B_DOMAIN",
                                 "it is not a domain name");

  g_autofree char *usual = g_strconcat ("https://api.", self->domain, NULL);
  const char *api = dfs_hosted_get_setting (&self->hosted, "apiURL", "E2B_API_URL", usual);
  self->hosted.api_url = dfs_url_dup_base (config, "apiURL", api, error);
  if (self->hosted.api_url == NULL)
    return FALSE;

  const char *envd = dfs_hosted_get_setting (&self->hosted, "sandboxURL", "E2B_SANDBOX_URL", NULL);
  if (envd != NULL)
    self->sandbox_url = dfs_url_dup_base (config, "sandboxURL", envd, error);
  return envd == NULL || self->sandbox_url != NULL;
}

static gboolean
e2b_init (DfsProvider *provider, GError **error)
{
  DfsE2b *self = (DfsE2b *) provider;
  provider->pause_keeps = "memory";
  provider->snapshot_kind = "memory";
  provider->isolation = "Each sandbox is a microVM at E2B.";
  provider->requests_per_minute = ENVD_CALLS_PER_MINUTE;
  return dfs_hosted_init (&self->hosted, &service, error)
         && dfs_pool_config_get_bool (provider->config, "publicPorts", &self->public_ports, error)
         && read_template (self, provider->config, error)
         && read_addresses (self, provider->config, error);
}

static void
e2b_finalize (DfsProvider *provider)
{
  DfsE2b *self = (DfsE2b *) provider;
  g_free (self->template);
  g_free (self->domain);
  g_free (self->sandbox_url);
  dfs_hosted_finalize (&self->hosted);
}

static const char *const keys[] = {
  "template", "image", "domain", "apiURL", "sandboxURL", "allowEgress", "publicPorts", NULL,
};

const DfsAdapter dfs_adapter_e2b = {
  .name = "e2b",
  .keys = keys,
  .size = sizeof (DfsE2b),
  .variables = (const char *const[]){ "E2B_*", NULL },
  .init = e2b_init,
  .finalize = e2b_finalize,
  .check = dfs_hosted_check,
  .list = dfs_e2b_list,
  .get = dfs_e2b_get,
  .create = dfs_e2b_create,
  .destroy = dfs_e2b_destroy,
  .exec = dfs_envd_exec,
  .pause = dfs_e2b_pause,
  .resume = dfs_e2b_resume,
  .set_ttl = dfs_e2b_set_ttl,
  .find_network = dfs_e2b_find_network,
  .fork = dfs_hosted_fork,
  .delete_fork_origin = dfs_hosted_delete_fork_origin,
  .snapshot = dfs_hosted_snapshot,
  .list_snapshots = dfs_hosted_list_snapshots,
  .delete_snapshot = dfs_hosted_delete_snapshot,
  .upload = dfs_envd_upload,
  .download = dfs_envd_download,
  .find_foreign = dfs_e2b_find_foreign,
  .list_foreign = dfs_e2b_list_foreign,
};
