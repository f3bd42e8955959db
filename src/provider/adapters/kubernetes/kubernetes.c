#include "provider/adapters/kubernetes/kubernetes.h"

#include "provider/adapters/kubernetes/check.h"
#include "provider/adapters/kubernetes/kubectl.h"
#include "provider/adapters/kubernetes/network.h"
#include "provider/adapters/kubernetes/pods.h"
#include "provider/adapters/kubernetes/snapshots.h"
#include "provider/adapters/kubernetes/start.h"
#include "provider/adapters/kubernetes/stream.h"

#define POSITIVE_NUMBER "(?=[0-9.]*[1-9])[0-9]+(\\.[0-9]+)?"
#define SIZE "^" POSITIVE_NUMBER "([KMGT]i|[kmgMGT])?\\z"

enum
{
  SCOPE_DIGITS = 32,
};

static gboolean
check_name (const DfsPoolConfig *config, const char *key, gboolean dots, GError **error)
{
  const char *name = dfs_pool_config_get (config, key);
  return name == NULL || dfs_kube_name_is_valid (name, dots)
         || dfs_pool_config_fail (config, key, error, "Use lower-case letters, digits and dashes",
                                  "'%s' is not a name that Kubernetes allows", name);
}

static gboolean
check_amount (const DfsPoolConfig *config, const char *key, const char *pattern, const char *remedy,
              GError **error)
{
  const char *amount = dfs_pool_config_get (config, key);
  return amount == NULL || g_regex_match_simple (pattern, amount, G_REGEX_RAW, 0)
         || dfs_pool_config_fail (config, key, error, remedy, "'%s' is not an amount", amount);
}

/* To Kubernetes, 512m is half a byte. Take it as Docker does. */
static char *
normalize_size (const char *amount)
{
  int digits = amount != NULL ? (int) strspn (amount, "0123456789.") : 0;
  if (amount == NULL || !g_ascii_islower (amount[digits]))
    return g_strdup (amount);
  return g_strdup_printf ("%.*s%ci", digits, amount, g_ascii_toupper (amount[digits]));
}

static gboolean
kube_init (DfsProvider *provider, GError **error)
{
  DfsKube *self = (DfsKube *) provider;
  const DfsPoolConfig *config = provider->config;
  g_mutex_init (&self->lock);
  dfs_driver_init (&self->driver, &dfs_kubectl);
  provider->capabilities |= DFS_CAN_SNAPSHOT | DFS_CAN_FORK | DFS_CAN_TEMPLATE | DFS_CAN_ISOLATE
                            | DFS_CAN_EXPIRE | DFS_CAN_ATTACH | DFS_CAN_LIMIT_EGRESS;
  provider->distant = TRUE;
  provider->snapshot_kind = "disk";
  if (!dfs_pool_config_get_bool (config, "allowEgress", &self->allow_egress, error))
    return FALSE;
  provider->network_is_unverified = !self->allow_egress;
  provider->isolation =
      self->allow_egress
          ? "A pod with no service-account token, on the cluster's network."
          : "A pod with no service-account token, and a NetworkPolicy that denies it all traffic; "
            "whether the cluster enforces that is unknown until 'differently check --live' tries "
            "it.";

  g_autofree char *owner = g_strconcat (config->installation, " ", config->name, NULL);
  self->scope = g_compute_checksum_for_string (G_CHECKSUM_SHA256, owner, -1);
  self->scope[SCOPE_DIGITS] = '\0';
  dfs_store_init_snapshots (&self->snapshots, provider);

  g_autofree char *kubeconfig = dfs_pool_config_dup_path (config, "kubeconfig");
  if (kubeconfig != NULL)
    dfs_driver_add_option (&self->driver, "--kubeconfig=%s", kubeconfig);
  self->image = dfs_pool_config_get (config, "image") ?: dfs_pool_config_get (config, "template");
  self->runtime_class = dfs_pool_config_get (config, "runtimeClass");
  self->cpus = dfs_pool_config_get (config, "cpus");
  self->memory = normalize_size (dfs_pool_config_get (config, "memory"));
  self->disk = normalize_size (dfs_pool_config_get (config, "disk"));
  self->pod_template = dfs_pool_config_dup_path (config, "podTemplate");
  return check_name (config, "namespace", FALSE, error)
         && check_name (config, "runtimeClass", TRUE, error)
         && check_amount (config, "cpus", "^" POSITIVE_NUMBER "m?\\z",
                          "Give a number of cores, such as 2, 0.5 or 500m", error)
         && check_amount (config, "memory", SIZE, "Give a size, such as 512Mi or 2Gi", error)
         && check_amount (config, "disk", SIZE, "Give a size, such as 10Gi", error);
}

static void
kube_finalize (DfsProvider *provider)
{
  DfsKube *self = (DfsKube *) provider;
  dfs_driver_finalize (&self->driver);
  dfs_store_clear (&self->snapshots);
  g_free (self->scope);
  g_free (self->memory);
  g_free (self->disk);
  g_free (self->context);
  g_free (self->pod_template);
  g_free (self->namespace);
  g_free (self->server);
  g_mutex_clear (&self->lock);
}

static const char *const keys[] = {
  "image",  "template",    "kubeconfig", "context", "namespace",   "runtimeClass", "cpus",
  "memory", "podTemplate", "binary",     "disk",    "allowEgress", NULL,
};

const DfsAdapter dfs_adapter_kubernetes = {
  .name = "kubernetes",
  .keys = keys,
  .size = sizeof (DfsKube),
  /* The cloud vendors' are for kubectl's credential plugins. */
  .variables = (const char *const[]){ "KUBECONFIG", "KUBERNETES_*", "AWS_*", "AZURE_*",
                                      "CLOUDSDK_*", "GOOGLE_APPLICATION_CREDENTIALS", NULL },
  .init = kube_init,
  .finalize = kube_finalize,
  .check = dfs_kube_check,
  .list = dfs_kube_list,
  .get = dfs_kube_get,
  .create = dfs_kube_create,
  .destroy = dfs_kube_destroy,
  .exec = dfs_script_exec,
  .fork = dfs_kube_fork,
  .snapshot = dfs_kube_snapshot,
  .list_snapshots = dfs_kube_list_snapshots,
  .delete_snapshot = dfs_kube_delete_snapshot,
  .verify_no_network = dfs_kube_verify_no_network,
  .open = dfs_kube_open,
  .open_terminal = dfs_kube_open_terminal,
  .explain = dfs_kube_explain,
  .find_foreign = dfs_kube_find_foreign,
  .list_foreign = dfs_kube_list_foreign,
};
