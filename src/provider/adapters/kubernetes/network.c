#include "provider/adapters/kubernetes/network.h"

#include "provider/adapters/kubernetes/kubectl.h"
#include "provider/adapters/kubernetes/reach.sh.h"

#define POLICY "differentlyfs-no-network"
#define OR_ALLOW "or set allowEgress=true to leave the network open"

enum
{
  REACH_SECONDS = 60,
};

static json_object *
build_policy (const char *namespace)
{
  json_object *policy = json_object_new_object ();
  dfs_json_set_string (policy, "apiVersion", "networking.k8s.io/v1");
  dfs_json_set_string (policy, "kind", "NetworkPolicy");
  json_object *metadata = dfs_json_add_object (policy, "metadata");
  dfs_json_set_string (metadata, "name", POLICY);
  dfs_json_set_string (metadata, "namespace", namespace);
  json_object *spec = dfs_json_add_object (policy, "spec");
  json_object *selector = dfs_json_add_object (spec, "podSelector");
  dfs_json_set_string (dfs_json_add_object (selector, "matchLabels"), DFS_KUBE_NETWORK_LABEL,
                       DFS_KUBE_NO_NETWORK);
  json_object *types = dfs_json_add_array (spec, "policyTypes");
  json_object_array_add (types, json_object_new_string ("Ingress"));
  json_object_array_add (types, json_object_new_string ("Egress"));
  return policy;
}

static gboolean
check_policy (DfsKube *self, json_object *found, json_object *wanted, GError **error)
{
  return json_object_equal (dfs_json_get (found, "spec", json_type_object),
                            dfs_json_get (wanted, "spec", json_type_object))
         || dfs_fail (error, DFS_ERROR_CONFIG, "Delete it so that it is made again, " OR_ALLOW,
                      "The NetworkPolicy " POLICY " in the namespace %s was changed, and may not "
                      "close a sandbox's network",
                      self->namespace);
}

static gboolean
create_policy (DfsKube *self, json_object *policy, gboolean is_missing, GCancellable *cancellable,
               GError **error)
{
  DfsKubeRequest request = { "create", .of_policies = TRUE, .body = policy };
  g_autoptr (GError) failure = NULL;
  g_autofree char *reply = dfs_kube_send (self, &request, cancellable, &failure);
  if (reply != NULL || dfs_error_is (failure, DFS_ERROR_EXISTS))
    return TRUE;
  if (!dfs_error_is (failure, DFS_ERROR_DENIED)
      && !dfs_error_is (failure, DFS_ERROR_INVALID_REQUEST))
    return dfs_propagate (error, &failure);
  g_autofree char *remedy = g_strdup_printf (
      "Ask for the role in doc/providers/kubernetes.md, " OR_ALLOW ". It is also enough that you "
      "may get networkpolicies, and an administrator applies %s",
      dfs_json_text (policy));
  return dfs_fail (error, DFS_ERROR_DENIED, remedy,
                   "The NetworkPolicy that closes a sandbox's network %s, and cannot be made: %s",
                   is_missing ? "is missing" : "cannot be read", failure->message);
}

gboolean
dfs_kube_ensure_policy (DfsKube *self, GCancellable *cancellable, GError **error)
{
  DfsKubeRequest request = { "get", POLICY, .of_policies = TRUE };
  g_autoptr (GError) failure = NULL;
  g_autofree char *reply = dfs_kube_send (self, &request, cancellable, &failure);
  gboolean is_missing = dfs_error_is (failure, DFS_ERROR_NOT_FOUND);
  if (reply == NULL && !is_missing && !dfs_error_is (failure, DFS_ERROR_DENIED))
    return dfs_propagate (error, &failure);
  g_autoptr (json_object) wanted = build_policy (self->namespace);
  if (reply == NULL)
    return create_policy (self, wanted, is_missing, cancellable, error);
  g_autoptr (json_object) found = dfs_json_parse (reply, strlen (reply));
  return check_policy (self, found, wanted, error);
}

gboolean
dfs_kube_verify_no_network (DfsProvider *provider, const char *id, GCancellable *cancellable,
                            GError **error)
{
  DfsExecRequest request = { .script = reach_sh, .timeout = REACH_SECONDS };
  g_autoptr (GBytes) output = dfs_script_exec (provider, id, &request, cancellable, error);
  if (output == NULL)
    return FALSE;
  g_autofree char *answer =
      g_strndup (g_bytes_get_data (output, NULL) ?: "", g_bytes_get_size (output));
  if (g_str_equal (answer, "closed"))
    return TRUE;
  if (g_str_equal (answer, "open"))
    return dfs_fail (error, DFS_ERROR_CONFIG,
                     "Use a network plug-in that enforces NetworkPolicy, and see that no other "
                     "policy in the namespace allows this, " OR_ALLOW,
                     "The sandbox's network is open: it reached the cluster's API server");
  return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                   "Check with an image that has timeout, and bash, python3 or nc",
                   "Cannot tell whether the sandbox's network is closed: %.200s", answer);
}
