/* The adapter's limits and its table. */
#include "provider/adapters/gcp/gcp.h"

#include "provider/adapters/gcp/exec.h"
#include "provider/adapters/gcp/keys.h"
#include "provider/adapters/gcp/sandbox.h"
#include "provider/adapters/gcp/snapshot.h"

#define COMMAND_BYTES 131071
/* A reply holds 2,000,000 bytes of JSON, in which each line end of base64 takes two. */
#define REPLY_BYTES 1960000
/* The proxy gives up at 600 s, and this is the longest that is known to work. */
#define COMMAND_SECONDS 300
#define EXECUTES_PER_MINUTE 1000
#define WRITES_PER_MINUTE 500

static gboolean
gcp_init (DfsProvider *provider, GError **error)
{
  DfsGcp *self = (DfsGcp *) provider;
  g_mutex_init (&self->mutex);
  if (!dfs_gcp_read_keys (self, error)
      || !dfs_gcp_credentials_init (&self->credentials, provider->config, error))
    return FALSE;

  g_autofree char *writes_key = g_strconcat ("writes ", provider->quota_key, NULL);
  self->writes = dfs_limiter_get (writes_key, WRITES_PER_MINUTE, DFS_QUOTA_WINDOW);
  self->http = dfs_http_new (provider);
  self->tokens = dfs_gcp_tokens_new (&self->credentials, self->http);
  self->maybe_duplicated = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);

  provider->capabilities = DFS_CAN_PAUSE | DFS_CAN_SNAPSHOT | DFS_CAN_FORK | DFS_CAN_TEMPLATE
                           | DFS_CAN_ISOLATE | DFS_CAN_EXPIRE | DFS_CAN_ATTACH;
  provider->pause_keeps = "disk"; /* processes were seen to survive, but that is not promised */
  provider->snapshot_kind = "memory";
  provider->isolation = "Each sandbox is a gVisor container in Google Cloud.";
  provider->distant = TRUE;
  provider->command_bytes = COMMAND_BYTES;
  provider->reply_bytes = REPLY_BYTES;
  provider->command_seconds = COMMAND_SECONDS;
  provider->requests_per_minute = EXECUTES_PER_MINUTE;
  return TRUE;
}

static void
gcp_finalize (DfsProvider *provider)
{
  DfsGcp *self = (DfsGcp *) provider;
  g_clear_pointer (&self->tokens, dfs_gcp_tokens_free);
  g_clear_pointer (&self->http, dfs_http_free);
  g_clear_pointer (&self->writes, dfs_limiter_unref);
  g_clear_pointer (&self->maybe_duplicated, g_hash_table_unref);
  g_clear_pointer (&self->names, g_hash_table_unref);
  dfs_gcp_credentials_clear (&self->credentials);
  g_free (self->location_name);
  g_free (self->engine_name);
  g_free (self->template_name);
  g_free (self->api_url);
  g_free (self->prefix);
  g_mutex_clear (&self->mutex);
}

static void
gcp_check (DfsProvider *provider, GPtrArray *requirements)
{
  DfsGcp *self = (DfsGcp *) provider;
  dfs_gcp_check_keys (self, requirements);
  dfs_gcp_credentials_check (&self->credentials, requirements);
}

static const char *const keys[] = {
  "project", "location", "region", "reasoningEngine", "template", "apiURL", "credentials.metadata",
  NULL,
};

const DfsAdapter dfs_adapter_gcp = {
  .name = "gcp-sandboxes",
  .keys = keys,
  .size = sizeof (DfsGcp),
  .variables =
      (const char *const[]){ "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_QUOTA_PROJECT",
                             "CLOUDSDK_CONFIG", "GCE_METADATA_*", NULL },
  .init = gcp_init,
  .finalize = gcp_finalize,
  .check = gcp_check,
  .list = dfs_gcp_list_sandboxes,
  .get = dfs_gcp_get_sandbox,
  .find_network = dfs_gcp_find_network,
  .create = dfs_gcp_create_sandbox,
  .destroy = dfs_gcp_destroy_sandbox,
  .exec = dfs_gcp_exec,
  .pause = dfs_gcp_pause,
  .resume = dfs_gcp_resume,
  .fork = dfs_gcp_fork,
  .snapshot = dfs_gcp_snapshot,
  .list_snapshots = dfs_gcp_list_snapshots,
  .delete_snapshot = dfs_gcp_delete_snapshot,
  .find_foreign = dfs_gcp_find_foreign,
  .list_foreign = dfs_gcp_list_foreign,
};
