#include "provider/adapters/kubernetes/pods.h"

#include "provider/adapters/kubernetes/kubectl.h"

#define SEE_ALL "'differently ls --all' shows the namespace's pods"

enum
{
  SWEEPS_PER_LIST = 4, /* each costs a call, which delays the list */
};

gboolean
dfs_kube_delete_pod (DfsKube *self, const char *name, const char *uid, gboolean once,
                     GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) options = json_object_new_object ();
  dfs_json_set_string (options, "apiVersion", "v1");
  dfs_json_set_string (options, "kind", "DeleteOptions");
  dfs_json_set_int (options, "gracePeriodSeconds", 0);
  dfs_json_set_string (dfs_json_add_object (options, "preconditions"), "uid", uid);
  DfsKubeRequest request = { "delete", name, .body = options, .once = once };
  g_autoptr (GError) failure = NULL;
  g_autofree char *reply = dfs_kube_send (self, &request, cancellable, &failure);
  return reply != NULL || dfs_error_is (failure, DFS_ERROR_NOT_FOUND)
         || dfs_propagate (error, &failure);
}

gboolean
dfs_kube_destroy (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsPodId) parts = dfs_pod_id_parse (id, NULL);
  return parts == NULL
         || dfs_kube_delete_pod ((DfsKube *) provider, parts->pod, parts->uid, FALSE, cancellable,
                                 error);
}

json_object *
dfs_kube_fetch (DfsKube *self, const DfsPodId *id, gboolean once, GCancellable *cancellable,
                GError **error)
{
  DfsKubeRequest request = { "get", id->pod, .once = once };
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) pod = dfs_kube_ask (self, &request, cancellable, &failure);
  gboolean is_same = g_strcmp0 (dfs_pod_get_uid (pod), id->uid) == 0;
  if (is_same && !dfs_pod_is_gone (pod))
    return g_steal_pointer (&pod);
  if (pod == NULL && !dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    dfs_propagate (error, &failure);
  else
    dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "The pod %s %s", id->pod,
              is_same && dfs_pod_has_expired (pod) ? "has reached its TTL" : "was deleted");
  return NULL;
}

DfsSandboxInfo *
dfs_kube_look (DfsKube *self, const char *id, gboolean once, GCancellable *cancellable,
               GError **error)
{
  g_autoptr (DfsPodId) parts = dfs_pod_id_parse (id, error);
  g_autoptr (json_object) pod =
      parts != NULL ? dfs_kube_fetch (self, parts, once, cancellable, error) : NULL;
  return pod != NULL ? dfs_pod_describe (pod, parts->container, self->scope) : NULL;
}

DfsSandboxInfo *
dfs_kube_get (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  return dfs_kube_look ((DfsKube *) provider, id, FALSE, cancellable, error);
}

gboolean
dfs_kube_check_running (const DfsSandboxInfo *info, GError **error)
{
  if (info->state == DFS_STATE_PROVISIONING)
    return dfs_fail (error, DFS_ERROR_NOT_RUN, "Try again", "Sandbox %s is starting", info->name);
  return info->state == DFS_STATE_RUNNING
         || dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Remove it with {rm} and make a new one",
                      "Sandbox %s has failed: %s", info->name, info->reason);
}

typedef struct
{
  DfsKube *kube;
  GPtrArray *found;   /* of DfsSandboxInfo */
  GPtrArray *expired; /* of ids */
} Listing;

typedef void (*VisitFunc) (Listing *listing, json_object *pod);

/* Parsed as a whole, a long list would take hundreds of megabytes. So this finds each object in
 * its one array, and parses that alone. Returns whether the list was whole. */
static gboolean
visit_items (const char *text, VisitFunc visit, Listing *listing)
{
  const char *item = NULL;
  gboolean quoted = FALSE;
  int depth = 0;
  for (const char *c = text; *c != '\0'; c++)
    {
      if (quoted && *c == '\\' && c[1] != '\0')
        c++;
      else if (*c == '"')
        quoted = !quoted;
      else if (!quoted && (*c == '{' || *c == '[') && ++depth == 3)
        item = c;
      else if (!quoted && (*c == '}' || *c == ']') && --depth == 2 && item != NULL)
        {
          g_autoptr (json_object) pod = dfs_json_parse (item, c + 1 - item);
          if (pod == NULL)
            return FALSE;
          visit (listing, pod);
        }
    }
  return depth == 0 && !quoted && strstr (text, "\"PodList\"") != NULL;
}

/* @relation: how the pods' scope compares to ours, escaped */
static GPtrArray *
list_pods (Listing *listing, const char *relation, VisitFunc visit, GCancellable *cancellable,
           GError **error)
{
  g_autofree char *query =
      g_strconcat ("labelSelector=" DFS_POD_SCOPE_LABEL, relation, listing->kube->scope, NULL);
  g_autofree char *text =
      dfs_kube_send (listing->kube, &(DfsKubeRequest){ "get", .query = query }, cancellable, error);
  if (text == NULL)
    return NULL;
  g_autoptr (GPtrArray) found =
      g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_info_free);
  listing->found = found;
  if (visit_items (text, visit, listing))
    return g_steal_pointer (&found);
  dfs_fail (error, DFS_ERROR_PROTOCOL, "Check the cluster with 'kubectl get pods'",
            "kubectl's reply is not a list of pods");
  return NULL;
}

static void
add_own (Listing *listing, json_object *pod)
{
  const char *name = dfs_pod_get_annotation (pod, DFS_POD_NAME_NOTE);
  g_autofree char *expected = name != NULL ? dfs_pod_name_for (listing->kube->scope, name) : NULL;
  /* A copy of a pod under another name, as `kubectl debug` can make, is not the sandbox. */
  if (expected == NULL || g_strcmp0 (dfs_pod_get_name (pod), expected) != 0)
    return;
  g_autoptr (DfsSandboxInfo) info =
      dfs_pod_describe (pod, dfs_pod_get_main_container (pod), listing->kube->scope);
  if (info->state != DFS_STATE_GONE)
    g_ptr_array_add (listing->found, g_steal_pointer (&info));
  else if (!dfs_pod_is_being_deleted (pod))
    g_ptr_array_add (listing->expired, g_strdup (info->id));
}

GPtrArray *
dfs_kube_list (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) expired = g_ptr_array_new_with_free_func (g_free);
  Listing listing = { (DfsKube *) provider, .expired = expired };
  GPtrArray *found = list_pods (&listing, "%3D", add_own, cancellable, error);
  if (found != NULL && found->len > 0)
    dfs_kube_remember_cluster (listing.kube);
  for (guint i = 0; found != NULL && i < MIN (expired->len, SWEEPS_PER_LIST); i++)
    {
      g_autoptr (DfsPodId) id = dfs_pod_id_parse (expired->pdata[i], NULL);
      if (id != NULL
          && !dfs_kube_delete_pod (listing.kube, id->pod, id->uid, TRUE, cancellable, NULL))
        break;
    }
  return found;
}

static void
add_foreign (Listing *listing, json_object *pod)
{
  json_object *containers = dfs_pod_get_containers (pod);
  for (gsize i = 0; i < dfs_json_length (containers); i++)
    {
      const char *name = dfs_json_get_string (json_object_array_get_idx (containers, i), "name");
      g_autoptr (DfsSandboxInfo) info = dfs_pod_describe (pod, name, listing->kube->scope);
      if (info->state != DFS_STATE_GONE)
        g_ptr_array_add (listing->found, g_steal_pointer (&info));
    }
}

GPtrArray *
dfs_kube_list_foreign (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  Listing listing = { .kube = (DfsKube *) provider };
  return list_pods (&listing, "%21%3D", add_foreign, cancellable, error);
}

static gboolean
check_foreign (DfsKube *self, json_object *pod, const char *container, const char *uid,
               GError **error)
{
  const char *name = dfs_pod_get_name (pod);
  if (dfs_pod_is_gone (pod) || (uid != NULL && g_strcmp0 (uid, dfs_pod_get_uid (pod)) != 0))
    return dfs_fail (error, DFS_ERROR_NOT_FOUND, SEE_ALL, "The pod %s was deleted", name);
  if (dfs_pod_find_container (pod, container) == NULL)
    return dfs_fail (error, DFS_ERROR_NOT_FOUND, SEE_ALL, "The pod %s has no container %s", name,
                     container);
  if (g_strcmp0 (dfs_pod_get_label (pod, DFS_POD_SCOPE_LABEL), self->scope) == 0)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Use it under that name",
                     "The pod %s is this pool's sandbox %s", name,
                     dfs_pod_get_annotation (pod, DFS_POD_NAME_NOTE) ?: "");
  return TRUE;
}

DfsSandboxInfo *
dfs_kube_find_foreign (DfsProvider *provider, const char *given, GCancellable *cancellable,
                       GError **error)
{
  DfsKube *self = (DfsKube *) provider;
  g_auto (GStrv) parts = g_strsplit (given, ":", 3);
  if (!dfs_kube_name_is_valid (parts[0], TRUE)
      || (parts[1] != NULL && !dfs_kube_name_is_valid (parts[1], FALSE)))
    {
      dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give POD or POD:CONTAINER",
                "'%s' does not name a pod", given);
      return NULL;
    }
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) pod =
      dfs_kube_ask (self, &(DfsKubeRequest){ "get", .name = parts[0] }, cancellable, &failure);
  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    dfs_fail (error, DFS_ERROR_NOT_FOUND, SEE_ALL, "The namespace %s has no pod %s",
              self->namespace, parts[0]);
  else if (pod == NULL)
    dfs_propagate (error, &failure);
  if (pod == NULL)
    return NULL;
  const char *container = parts[1] ?: dfs_pod_get_main_container (pod);
  if (!check_foreign (self, pod, container, parts[1] != NULL ? parts[2] : NULL, error))
    return NULL;
  dfs_kube_remember_cluster (self);
  return dfs_pod_describe (pod, container, self->scope);
}
