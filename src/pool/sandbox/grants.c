#include "pool/sandbox/grants.h"

#include "base/report.h"
#include "network/proxy/gateway.h"
#include "network/proxy/hosts.h"
#include "pool/audit/log.h"
#include "pool/sandbox/own-network.h"
#include "pool/sandbox/sandbox-private.h"

#define NO_USE "A list of allowed hosts would have no effect"

enum
{
  MAX_HOSTS = 1000,
  SEED_DIGITS = 64,
  SECRET_DIGITS = 40,
};

static gboolean
is_empty (char *const *list)
{
  return list == NULL || *list == NULL;
}

/* Each entry of @list, which is nullable, may hold several items, between commas or spaces. */
static GStrv
split_items (char *const *list)
{
  g_autoptr (GStrvBuilder) items = g_strv_builder_new ();
  for (; !is_empty (list); list++)
    {
      g_auto (GStrv) parts = g_strsplit_set (*list, ", \t", -1);
      for (char **part = parts; *part != NULL; part++)
        if (**part != '\0')
          g_strv_builder_add (items, *part);
    }
  return g_strv_builder_end (items);
}

static GStrv
dup_pool_items (const DfsProvider *provider, const char *key)
{
  char *const value[] = { (char *) dfs_pool_config_get (provider->config, key), NULL };
  return split_items (value);
}

static gboolean
check_count (gsize count, GError **error)
{
  return count <= MAX_HOSTS
         || dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Use a wildcard, such as *.example.com",
                      "The list has more than %d hosts", MAX_HOSTS);
}

static GStrv
normalize_hosts (char *const *list, GError **error)
{
  g_auto (GStrv) rules = split_items (list);
  if (!check_count (g_strv_length (rules), error))
    return NULL;
  if (!is_empty (list) && is_empty (rules))
    return (GStrv) dfs_host_rule_normalize (*list, error);
  for (char **rule = rules; *rule != NULL; rule++)
    {
      char *normal = dfs_host_rule_normalize (*rule, error);
      if (normal == NULL)
        return NULL;
      g_free (*rule);
      *rule = normal;
    }
  return g_steal_pointer (&rules);
}

static GStrv
dup_pool_hosts (const DfsProvider *provider, GError **error)
{
  g_auto (GStrv) items = dup_pool_items (provider, "allowHosts");
  return normalize_hosts (items, error);
}

static gboolean
check_pool_can_close (DfsProvider *provider, GError **error)
{
  gboolean allows_egress = FALSE;
  dfs_pool_config_get_bool (provider->config, "allowEgress", &allows_egress, NULL);
  if (allows_egress)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Remove allowEgress from the pool",
                     NO_USE ", since allowEgress=true leaves the network open");
  return provider->network != DFS_NETWORK_OPEN
         || (provider->capabilities & DFS_CAN_LIMIT_EGRESS) != 0
         || dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                      "Add isolation=bubblewrap to the pool, or use one that isolates",
                      NO_USE ", since the network of a pool without isolation is open");
}

static gboolean
check_gateways (DfsProvider *provider, char *const *list, gboolean needs_keys, GError **error)
{
  g_auto (GStrv) names = split_items (list);
  if (!is_empty (list) && is_empty (names))
    return dfs_gateways_find (provider->config->gateways, *list, error) != NULL;
  for (char **name = names; *name != NULL; name++)
    {
      const DfsGateway *gateway = dfs_gateways_find (provider->config->gateways, *name, error);
      g_autofree char *key =
          gateway != NULL && needs_keys ? dfs_gateway_read_key (gateway, error) : NULL;
      if (gateway == NULL || (needs_keys && key == NULL))
        return FALSE;
    }
  return TRUE;
}

static gboolean
fail_at_key (DfsProvider *provider, const char *key, const GError *cause, GError **error)
{
  return dfs_pool_config_fail (provider->config, key, error, dfs_error_remedy (cause), "%s",
                               cause->message);
}

gboolean
dfs_grants_check_pool (DfsProvider *provider, GError **error)
{
  GPtrArray *defined = provider->config->gateways;
  for (guint i = 0; i < defined->len; i++)
    if (!dfs_gateway_check_url (defined->pdata[i], error))
      return FALSE;
  g_autoptr (GError) failure = NULL;
  g_auto (GStrv) hosts = dup_pool_hosts (provider, &failure);
  if (hosts == NULL || (!is_empty (hosts) && !check_pool_can_close (provider, &failure)))
    return fail_at_key (provider, "allowHosts", failure, error);
  g_auto (GStrv) gateways = dup_pool_items (provider, "gateways");
  return check_gateways (provider, gateways, FALSE, &failure)
         || fail_at_key (provider, "gateways", failure, error);
}

static gboolean
fail_open (const char *name, GError **error)
{
  return dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                   "Make a sandbox with the list from the start, from a template with no network "
                   "and in a pool without allowEgress=true",
                   NO_USE ", since the network of %s is open", name);
}

/* Where the template decides, refuse before anything is made. */
static gboolean
check_template (DfsProvider *provider, const DfsCreateRequest *request, GCancellable *cancellable,
                GError **error)
{
  if ((provider->capabilities & DFS_CAN_LIMIT_EGRESS) != 0 || request->from != NULL
      || provider->adapter->find_network == NULL)
    return TRUE;
  DfsSandboxInfo plan = { .template = (char *) request->template };
  return provider->adapter->find_network (provider, &plan, cancellable, error)
         && (plan.network != DFS_NETWORK_OPEN || fail_open ("the template", error));
}

gboolean
dfs_grants_check_options (DfsProvider *provider, const DfsNetworkOptions *options, GError **error)
{
  g_auto (GStrv) hosts = normalize_hosts (options->allow_hosts, error);
  return hosts != NULL && (is_empty (hosts) || check_pool_can_close (provider, error))
         && check_gateways (provider, options->gateways, TRUE, error);
}

gboolean
dfs_grants_check_new (DfsProvider *provider, const DfsNetworkOptions *options,
                      const DfsCreateRequest *request, GCancellable *cancellable, GError **error)
{
  g_auto (GStrv) pool_hosts = dup_pool_items (provider, "allowHosts");
  g_auto (GStrv) pool_gateways = dup_pool_items (provider, "gateways");
  return dfs_grants_check_options (provider, options, error)
         && check_gateways (provider, pool_gateways, TRUE, error)
         && ((is_empty (options->allow_hosts) && is_empty (pool_hosts))
             || check_template (provider, request, cancellable, error));
}

gboolean
dfs_grants_have_list (DfsSandboxRecord *record)
{
  return dfs_sandbox_record_get (record, DFS_MEMBER_ALLOWED_HOSTS) != NULL;
}

static void
remove_item (DfsSandboxRecord *record, DfsMember member, const char *text)
{
  json_object *array = dfs_sandbox_record_get (record, member);
  for (gsize i = dfs_json_length (array); i-- > 0;)
    if (g_strcmp0 (json_object_get_string (json_object_array_get_idx (array, i)), text) == 0)
      json_object_array_del_idx (array, i, 1);
}

void
dfs_grants_write (DfsSandboxRecord *record, const DfsNetworkOptions *options)
{
  g_auto (GStrv) hosts = normalize_hosts (options->allow_hosts, NULL);
  for (char **host = hosts; !is_empty (host); host++)
    {
      dfs_sandbox_record_append (record, DFS_MEMBER_ALLOWED_HOSTS, *host);
      remove_item (record, DFS_MEMBER_DISALLOWED_HOSTS, *host);
    }
  g_auto (GStrv) gateways = split_items (options->gateways);
  for (char **gateway = gateways; *gateway != NULL; gateway++)
    dfs_sandbox_record_append (record, DFS_MEMBER_GATEWAYS, *gateway);
}

static gboolean
check_closed (DfsSandbox *sandbox, GCancellable *cancellable, GError **error)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (sandbox);
  const char *name = dfs_sandbox_get_name (sandbox);
  if (!dfs_own_network_learn (sandbox, cancellable, error))
    return FALSE;
  DfsNetwork network = dfs_own_network_peek (sandbox);
  if (network != DFS_NETWORK_UNKNOWN)
    return network == DFS_NETWORK_NONE
           || (check_pool_can_close (context->provider, error) && fail_open (name, error));

  g_autoptr (GError) warning = NULL;
  dfs_fail (&warning, DFS_ERROR_UNSUPPORTED,
            context->provider->network_is_unverified && !dfs_sandbox_is_attached (sandbox)
                ? "Run 'differently check --live' once, which tests the cluster"
                : "Close its network where it runs, as with a firewall",
            "The network of %s is unknown, so it may reach more than its allowed hosts", name);
  if (context->cache_options != NULL)
    dfs_report (context->name, name, warning);
  else
    g_warning ("%s. %s.", warning->message, dfs_error_remedy (warning));
  return TRUE;
}

/* Returns: (transfer full) (nullable): %NULL if the name has gone to another sandbox. A restore
 *   that this process has yet to hear of is no reason to refuse. */
static DfsSandboxRecord *
open_record (DfsSandbox *sandbox, gboolean for_edit)
{
  g_autofree char *id = dfs_sandbox_dup_id (sandbox);
  g_autoptr (DfsSandboxRecord) record =
      (for_edit ? dfs_sandbox_record_edit : dfs_sandbox_record_read) (
          dfs_sandbox_get_provider (sandbox), dfs_sandbox_get_name (sandbox));
  if (id != NULL && dfs_sandbox_record_get (record, DFS_MEMBER_ID) == NULL
      && dfs_sandbox_peek_state (sandbox) != DFS_STATE_GONE)
    dfs_sandbox_record_assign (record, id);
  return dfs_sandbox_record_is_about (record, id)
                 || dfs_sandbox_record_lists (record, DFS_MEMBER_EARLIER_IDS, id)
             ? g_steal_pointer (&record)
             : NULL;
}

static DfsSandboxRecord *
edit_record (DfsSandbox *sandbox, GError **error)
{
  DfsSandboxRecord *record = open_record (sandbox, TRUE);
  if (record == NULL)
    dfs_fail (error, DFS_ERROR_INVALID_STATE, "Try again",
              "Sandbox %s is being created, or was replaced", dfs_sandbox_get_name (sandbox));
  return record;
}

/* Returns: (transfer full): @of_pool, and then what @member adds; less the disallowed hosts */
static GStrv
merge (DfsSandboxRecord *record, char *const *of_pool, DfsMember member)
{
  g_autoptr (GStrvBuilder) merged = g_strv_builder_new ();
  if (record == NULL)
    return g_strv_builder_end (merged);
  g_autoptr (GHashTable) seen = g_hash_table_new (g_str_hash, g_str_equal);
  for (; !is_empty (of_pool); of_pool++)
    if (g_hash_table_add (seen, *of_pool)
        && (member != DFS_MEMBER_ALLOWED_HOSTS
            || !dfs_sandbox_record_lists (record, DFS_MEMBER_DISALLOWED_HOSTS, *of_pool)))
      g_strv_builder_add (merged, *of_pool);
  json_object *own = dfs_sandbox_record_get (record, member);
  for (gsize i = 0; i < dfs_json_length (own); i++)
    {
      const char *item = json_object_get_string (json_object_array_get_idx (own, i));
      if (item != NULL && g_hash_table_add (seen, (char *) item))
        g_strv_builder_add (merged, item);
    }
  return g_strv_builder_end (merged);
}

GStrv
dfs_grants_dup_hosts (DfsSandbox *sandbox)
{
  g_autoptr (DfsSandboxRecord) record = open_record (sandbox, FALSE);
  g_auto (GStrv) of_pool = dup_pool_hosts (dfs_sandbox_get_provider (sandbox), NULL);
  return merge (record, of_pool, DFS_MEMBER_ALLOWED_HOSTS);
}

GStrv
dfs_grants_dup_gateways (DfsSandbox *sandbox)
{
  g_autoptr (DfsSandboxRecord) record = open_record (sandbox, FALSE);
  g_auto (GStrv) of_pool = dup_pool_items (dfs_sandbox_get_provider (sandbox), "gateways");
  return merge (record, of_pool, DFS_MEMBER_GATEWAYS);
}

gboolean
dfs_grants_confirm (DfsSandbox *sandbox, GCancellable *cancellable, GError **error)
{
  g_auto (GStrv) hosts = dfs_grants_dup_hosts (sandbox);
  return is_empty (hosts) || check_closed (sandbox, cancellable, error);
}

void
dfs_grants_describe_options (const DfsNetworkOptions *options, json_object *members)
{
  g_autofree char *hosts =
      is_empty (options->allow_hosts) ? NULL : g_strjoinv (",", options->allow_hosts);
  g_autofree char *gateways =
      is_empty (options->gateways) ? NULL : g_strjoinv (",", options->gateways);
  if (hosts != NULL)
    dfs_json_set_string (members, "hosts", hosts);
  if (gateways != NULL)
    dfs_json_set_string (members, "gateways", gateways);
}

static void
audit (DfsSandbox *sandbox, const char *event, const DfsNetworkOptions *options)
{
  json_object *members = json_object_new_object ();
  dfs_grants_describe_options (options, members);
  dfs_audit (dfs_sandbox_get_provider (sandbox), dfs_sandbox_get_name (sandbox), DFS_AUDIT_ACTIONS,
             event, members, NULL);
}

gboolean
dfs_grants_add (DfsSandbox *sandbox, const DfsNetworkOptions *options, GCancellable *cancellable,
                GError **error)
{
  if (is_empty (options->allow_hosts) && is_empty (options->gateways))
    return TRUE;
  g_auto (GStrv) hosts = normalize_hosts (options->allow_hosts, error);
  if (hosts == NULL
      || !check_gateways (dfs_sandbox_get_provider (sandbox), options->gateways, TRUE, error)
      || !dfs_sandbox_catch_up (sandbox, cancellable, error)
      || !dfs_lifecycle_wait_created (dfs_sandbox_get_lifecycle (sandbox), cancellable, error)
      || (!is_empty (hosts) && !check_closed (sandbox, cancellable, error)))
    return FALSE;
  g_autoptr (DfsSandboxRecord) record = edit_record (sandbox, error);
  if (record == NULL)
    return FALSE;
  dfs_grants_write (record, options);
  if (!check_count (dfs_json_length (dfs_sandbox_record_get (record, DFS_MEMBER_ALLOWED_HOSTS)),
                    error)
      || !dfs_sandbox_record_save (record, error))
    return FALSE;
  audit (sandbox, "allow", options);
  return TRUE;
}

gboolean
dfs_grants_remove_host (DfsSandbox *sandbox, const char *host, GError **error)
{
  g_autofree char *rule = dfs_host_rule_normalize (host, error);
  g_autoptr (DfsSandboxRecord) record = rule != NULL ? edit_record (sandbox, error) : NULL;
  if (record == NULL)
    return FALSE;
  g_auto (GStrv) of_pool = dup_pool_hosts (dfs_sandbox_get_provider (sandbox), NULL);
  g_auto (GStrv) hosts = merge (record, of_pool, DFS_MEMBER_ALLOWED_HOSTS);
  if (!g_strv_contains ((const char *const *) hosts, rule))
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                     "Give an entry of allowed_hosts in {info}, with its wildcard and its port",
                     "%s is not in the list of allowed hosts", rule);
  remove_item (record, DFS_MEMBER_ALLOWED_HOSTS, rule);
  if (g_strv_contains ((const char *const *) of_pool, rule))
    dfs_sandbox_record_append (record, DFS_MEMBER_DISALLOWED_HOSTS, rule);
  if (!dfs_sandbox_record_save (record, error))
    return FALSE;
  audit (sandbox, "disallow", &(DfsNetworkOptions){ .allow_hosts = (char *[]){ rule, NULL } });
  return TRUE;
}

static char *
dup_seed (DfsSandbox *sandbox, GError **error)
{
  g_autoptr (DfsSandboxRecord) seen = open_record (sandbox, FALSE);
  if (seen != NULL && dfs_sandbox_record_get (seen, DFS_MEMBER_PROXY_SEED) != NULL)
    return g_strdup (dfs_sandbox_record_get_string (seen, DFS_MEMBER_PROXY_SEED));
  g_autoptr (DfsSandboxRecord) record = edit_record (sandbox, error);
  if (record == NULL)
    return NULL;
  g_autofree char *seed = g_strdup (dfs_sandbox_record_get_string (record, DFS_MEMBER_PROXY_SEED))
                              ?: dfs_random_id (SEED_DIGITS);
  dfs_sandbox_record_set (record, DFS_MEMBER_PROXY_SEED, json_object_new_string (seed));
  return dfs_sandbox_record_save (record, error) ? g_steal_pointer (&seed) : NULL;
}

char *
dfs_grants_dup_secret (DfsSandbox *sandbox, const char *purpose, GError **error)
{
  g_autofree char *seed = dup_seed (sandbox, error);
  if (seed == NULL)
    return NULL;
  char *secret =
      g_compute_hmac_for_string (G_CHECKSUM_SHA256, (guchar *) seed, strlen (seed), purpose, -1);
  secret[SECRET_DIGITS] = '\0';
  return secret;
}
