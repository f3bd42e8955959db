#include "provider/adapters/kubernetes/start.h"

#include "base/wait.h"
#include "provider/adapters/kubernetes/archive.h"
#include "provider/adapters/kubernetes/kubectl.h"
#include "provider/adapters/kubernetes/manifest.h"
#include "provider/adapters/kubernetes/network.h"
#include "provider/adapters/kubernetes/pod.h"
#include "provider/adapters/kubernetes/pods.h"
#include "provider/adapters/kubernetes/snapshots.h"
#include "provider/lib/retry.h"

#define START_TIMEOUT DFS_SECONDS (600)       /* an image may take that long to pull */
#define QUICKEST_START DFS_MILLISECONDS (700) /* each poll before then would waste a kubectl */

enum
{
  DRAFT_DIGITS = 12,
};

static gboolean
failed_with (GError **failure, DfsError code, GError **error)
{
  if (!dfs_error_is (*failure, code))
    return dfs_propagate (error, failure);
  g_clear_error (failure);
  return TRUE;
}

/* The pod that has our name is ours after a lost reply, a live sandbox, or one that is over. In the
 * last case this clears it away, and sets neither @out_pod nor @error. */
static gboolean
handle_name_conflict (DfsKube *self, json_object *manifest, json_object **out_pod,
                      GCancellable *cancellable, GError **error)
{
  const char *name = dfs_pod_get_name (manifest);
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) pod =
      dfs_kube_ask (self, &(DfsKubeRequest){ "get", .name = name }, cancellable, &failure);
  if (pod == NULL)
    return failed_with (&failure, DFS_ERROR_NOT_FOUND, error);
  if (g_strcmp0 (dfs_pod_get_annotation (pod, DFS_POD_REQUEST_NOTE),
                 dfs_pod_get_annotation (manifest, DFS_POD_REQUEST_NOTE))
      == 0)
    {
      *out_pod = g_steal_pointer (&pod);
      return TRUE;
    }
  if (dfs_pod_has_expired (pod) || dfs_pod_is_being_deleted (pod))
    return dfs_kube_delete_pod (self, name, dfs_pod_get_uid (pod), FALSE, cancellable, error);
  return dfs_fail (error, DFS_ERROR_EXISTS, NULL, "A sandbox named %s exists already",
                   dfs_pod_get_annotation (manifest, DFS_POD_NAME_NOTE));
}

static json_object *
submit (DfsKube *self, json_object *manifest, GCancellable *cancellable, GError **error)
{
  DfsKubeRequest request = { "create", .query = "fieldValidation=Strict", .body = manifest };
  DfsPoll poll = dfs_poll_begin (self->driver.parent.retry_timeout);
  for (;;)
    {
      g_autoptr (GError) failure = NULL;
      json_object *pod = dfs_kube_ask (self, &request, cancellable, &failure);
      if (pod != NULL || !failed_with (&failure, DFS_ERROR_EXISTS, error)
          || !handle_name_conflict (self, manifest, &pod, cancellable, error) || pod != NULL
          || !dfs_poll_again (&poll, "an old pod of that name to go", cancellable, error))
        return pod;
    }
}

/* Waits until the container runs, or with @whole until it also has its files. A transient failure,
 * such as a lack of room or a failed pull, is tolerated for a third of retry_timeout. */
static DfsSandboxInfo *
await_pod (DfsKube *self, const char *id, gboolean whole, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsPodId) parts = dfs_pod_id_parse (id, error);
  if (parts == NULL)
    return NULL;
  gint64 retry_timeout = self->driver.parent.retry_timeout;
  DfsPoll poll = dfs_poll_begin (MAX (START_TIMEOUT, retry_timeout));
  g_autofree char *what = g_strdup_printf (
      "the pod to start; 'kubectl describe pod %s' tells what it waits for", parts->pod);
  gint64 give_up = DFS_FOREVER;
  while (dfs_poll_again (&poll, what, cancellable, error))
    {
      g_autoptr (json_object) pod = dfs_kube_fetch (self, parts, FALSE, cancellable, error);
      if (pod == NULL)
        return NULL;
      g_autoptr (DfsSandboxInfo) info = dfs_pod_describe (pod, parts->container, self->scope);
      if (info->state != DFS_STATE_ERROR)
        {
          if (whole ? info->state == DFS_STATE_RUNNING : dfs_pod_runs (pod, parts->container))
            return g_steal_pointer (&info);
          continue;
        }
      give_up = MIN (give_up, dfs_monotonic_time () + retry_timeout / 3);
      if (!dfs_pod_may_recover (pod, parts->container) || dfs_monotonic_time () >= give_up)
        {
          dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                    "Remove it with {rm}, and check the pool's image, limits and podTemplate", "%s",
                    info->reason);
          return NULL;
        }
    }
  return NULL;
}

/* @copy: (nullable): the files and the image that it starts with */
static DfsSandboxInfo *
start (DfsKube *self, const DfsCreateRequest *request, const DfsRecord *copy,
       GCancellable *cancellable, GError **error)
{
  g_autofree char *image =
      copy != NULL ? dfs_kube_read_image (copy, error) : g_strdup (request->template);
  if (copy != NULL && image == NULL)
    return NULL;
  DfsPodPlan plan = { request->name, image, request->ttl, copy != NULL };
  g_autoptr (json_object) manifest = dfs_kube_build_manifest (self, &plan, cancellable, error);
  if (manifest == NULL
      || (!self->allow_egress && !dfs_kube_ensure_policy (self, cancellable, error)))
    return NULL;
  g_autoptr (json_object) pod = submit (self, manifest, cancellable, error);
  if (pod == NULL)
    return NULL;
  dfs_kube_remember_cluster (self);
  g_autoptr (DfsSandboxInfo) made =
      dfs_pod_describe (pod, dfs_pod_get_main_container (pod), self->scope);
  if (request->accepted != NULL)
    request->accepted (made->id, request->accepted_data);
  if (!dfs_sleep (QUICKEST_START, cancellable, error))
    return NULL;

  if (copy != NULL)
    {
      g_autoptr (DfsSandboxInfo) empty = await_pod (self, made->id, FALSE, cancellable, error);
      if (empty == NULL
          || !dfs_kube_unpack (&self->driver.parent, made->id, copy, cancellable, error))
        return NULL;
    }
  return await_pod (self, made->id, TRUE, cancellable, error);
}

DfsSandboxInfo *
dfs_kube_create (DfsProvider *provider, const DfsCreateRequest *request, GCancellable *cancellable,
                 GError **error)
{
  DfsKube *self = (DfsKube *) provider;
  if (request->from == NULL)
    return start (self, request, NULL, cancellable, error);
  g_autoptr (DfsRecord) snapshot = dfs_store_get (&self->snapshots, request->from->id, error);
  return snapshot != NULL ? start (self, request, snapshot, cancellable, error) : NULL;
}

/* The files pass through a snapshot that is never published. */
DfsSandboxInfo *
dfs_kube_fork (DfsProvider *provider, const char *id, const DfsCreateRequest *request,
               GCancellable *cancellable, GError **error)
{
  DfsKube *self = (DfsKube *) provider;
  g_autofree char *name = dfs_random_id (DRAFT_DIGITS);
  g_autoptr (DfsRecord) copy = dfs_store_draft (&self->snapshots, name, 0, cancellable, error);
  if (copy == NULL || !dfs_kube_copy_out (provider, id, copy, cancellable, error))
    return NULL;
  return start (self, request, copy, cancellable, error);
}
