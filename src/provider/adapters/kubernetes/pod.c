#include "provider/adapters/kubernetes/pod.h"

#include "base/clock.h"
#include "provider/adapters/kubernetes/kubectl.h"
#include "provider/adapters/kubernetes/network.h"

enum
{
  EXIT_NOT_STARTED = 128, /* the runtime's; a signal or a lost node gives more, and init.sh less */
};

DfsPodId *
dfs_pod_id_parse (const char *id, GError **error)
{
  g_auto (GStrv) parts = g_strsplit (id, ":", -1);
  if (g_strv_length (parts) != 3 || !dfs_kube_name_is_valid (parts[0], TRUE)
      || !dfs_kube_name_is_valid (parts[1], FALSE) || !dfs_kube_name_is_valid (parts[2], FALSE))
    {
      dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "'%s' is not the id of a pod", id);
      return NULL;
    }
  DfsPodId *self = g_new (DfsPodId, 1);
  *self = (DfsPodId){ g_strdup (parts[0]), g_strdup (parts[1]), g_strdup (parts[2]) };
  return self;
}

void
dfs_pod_id_free (DfsPodId *self)
{
  g_free (self->pod);
  g_free (self->container);
  g_free (self->uid);
  g_free (self);
}

char *
dfs_pod_name_for (const char *scope, const char *sandbox)
{
  g_autofree char *both = g_strconcat (scope, " ", sandbox, NULL);
  g_autofree char *hash = g_compute_checksum_for_string (G_CHECKSUM_SHA256, both, -1);
  g_autofree char *plain = g_strdelimit (g_ascii_strdown (sandbox, -1), "._", '-');
  return g_strdup_printf ("dly-%s-%.12s", plain, hash);
}

static json_object *
get_member (json_object *object, const char *key)
{
  return dfs_json_get (object, key, json_type_object);
}

static gboolean
member_equals (json_object *object, const char *key, const char *value)
{
  return g_strcmp0 (dfs_json_get_string (object, key), value) == 0;
}

json_object *
dfs_pod_find_item (json_object *items, const char *key, const char *value)
{
  for (gsize i = 0; value != NULL && i < dfs_json_length (items); i++)
    if (member_equals (json_object_array_get_idx (items, i), key, value))
      return json_object_array_get_idx (items, i);
  return NULL;
}

const char *
dfs_pod_get_name (json_object *pod)
{
  return dfs_json_get_string (get_member (pod, "metadata"), "name");
}

const char *
dfs_pod_get_uid (json_object *pod)
{
  return dfs_json_get_string (get_member (pod, "metadata"), "uid");
}

const char *
dfs_pod_get_label (json_object *pod, const char *key)
{
  return dfs_json_get_string (get_member (get_member (pod, "metadata"), "labels"), key);
}

const char *
dfs_pod_get_annotation (json_object *pod, const char *key)
{
  return dfs_json_get_string (get_member (get_member (pod, "metadata"), "annotations"), key);
}

json_object *
dfs_pod_get_containers (json_object *pod)
{
  return dfs_json_get (get_member (pod, "spec"), "containers", json_type_array);
}

json_object *
dfs_pod_find_container (json_object *pod, const char *name)
{
  return dfs_pod_find_item (dfs_pod_get_containers (pod), "name", name);
}

/* A mutating webhook may put a sidecar first, so ours is named. */
const char *
dfs_pod_get_main_container (json_object *pod)
{
  const char *name = dfs_pod_get_annotation (pod, DFS_POD_CONTAINER_NOTE)
                         ?: dfs_pod_get_annotation (pod, "kubectl.kubernetes.io/default-container");
  json_object *containers = dfs_pod_get_containers (pod);
  if (dfs_pod_find_container (pod, name) != NULL)
    return name;
  return dfs_json_length (containers) > 0
             ? dfs_json_get_string (json_object_array_get_idx (containers, 0), "name")
             : NULL;
}

static json_object *
get_list (json_object *pod, const char *key)
{
  return dfs_json_get (get_member (pod, "status"), key, json_type_array);
}

static json_object *
find_condition (json_object *pod, const char *type, const char *status)
{
  json_object *condition = dfs_pod_find_item (get_list (pod, "conditions"), "type", type);
  return member_equals (condition, "status", status) ? condition : NULL;
}

static json_object *
find_status (json_object *pod, const char *container)
{
  return dfs_pod_find_item (get_list (pod, "containerStatuses"), "name", container);
}

gboolean
dfs_pod_is_being_deleted (json_object *pod)
{
  return dfs_json_get_string (get_member (pod, "metadata"), "deletionTimestamp") != NULL;
}

/* Returns: Unix seconds, or 0 for never */
static gint64
get_expiry (json_object *pod)
{
  json_object *metadata = get_member (pod, "metadata");
  gint64 ttl = dfs_json_get_int (get_member (metadata, "annotations"), DFS_POD_TTL_NOTE, 0);
  return ttl > 0 && ttl <= G_MAXUINT ? dfs_json_get_time (metadata, "creationTimestamp") + ttl : 0;
}

gboolean
dfs_pod_has_expired (json_object *pod)
{
  json_object *status = get_member (pod, "status");
  gint64 expiry = get_expiry (pod);
  /* The cluster's deadline counts only from the start on a node. */
  gboolean waits_too_long =
      member_equals (status, "phase", "Pending")
      && dfs_real_time () / G_USEC_PER_SEC > expiry + DFS_POD_TTL_MARGIN_SECONDS;
  return expiry != 0 && (waits_too_long || member_equals (status, "reason", "DeadlineExceeded"));
}

gboolean
dfs_pod_is_gone (json_object *pod)
{
  return dfs_pod_has_expired (pod)
         || (dfs_pod_is_being_deleted (pod)
             && find_condition (pod, "DisruptionTarget", "True") == NULL);
}

gboolean
dfs_pod_runs (json_object *pod, const char *container)
{
  return get_member (get_member (find_status (pod, container), "state"), "running") != NULL;
}

gboolean
dfs_pod_may_recover (json_object *pod, const char *container)
{
  json_object *waiting = get_member (get_member (find_status (pod, container), "state"), "waiting");
  return member_equals (get_member (pod, "status"), "phase", "Pending")
         && !dfs_pod_is_being_deleted (pod)
         && !member_equals (waiting, "reason", "InvalidImageName")
         && !member_equals (waiting, "reason", "ErrImageNeverPull");
}

/* Returns: (transfer full): the reason and the message that @cause has */
static char *
format_reason (json_object *cause, const char *fallback)
{
  GString *text = g_string_new (dfs_json_get_string (cause, "reason") ?: fallback);
  gint64 code = dfs_json_get_int (cause, "exitCode", -1);
  if (code >= 0)
    g_string_append_printf (text, " (exit code %" G_GINT64_FORMAT ")", code);
  g_autofree char *message = g_strdup (dfs_json_get_string (cause, "message") ?: "");
  if (*g_strstrip (g_strdelimit (message, "\n\t", ' ')) != '\0')
    g_string_append_printf (text, ": %s", message);
  if (g_str_has_suffix (text->str, "."))
    g_string_truncate (text, text->len - 1);
  return g_string_free (text, FALSE);
}

static char *
find_start_blocker (json_object *status)
{
  json_object *waiting = get_member (get_member (status, "state"), "waiting");
  if (dfs_json_get_string (waiting, "reason") == NULL
      || member_equals (waiting, "reason", "ContainerCreating")
      || member_equals (waiting, "reason", "PodInitializing"))
    return NULL;
  return format_reason (waiting, NULL);
}

/* For a sandbox's container, which the cluster starts again after its @end (nullable). One that was
 * killed is on its way. One that ended by itself will do so each time. */
static char *
find_restart_blocker (json_object *status, json_object *end)
{
  if (end == NULL && dfs_json_get_bool (status, "started"))
    return NULL;
  json_object *last = end ?: get_member (get_member (status, "lastState"), "terminated");
  if (last != NULL && dfs_json_get_int (last, "exitCode", 0) <= EXIT_NOT_STARTED)
    return format_reason (last, "Error");
  json_object *waiting = get_member (get_member (status, "state"), "waiting");
  return member_equals (waiting, "reason", "CrashLoopBackOff") ? NULL : find_start_blocker (status);
}

/* Returns: (transfer full) (nullable): why @container does not run, and is not on its way */
static char *
find_failure (json_object *pod, const char *container)
{
  json_object *status = get_member (pod, "status");
  gboolean has_ended =
      member_equals (status, "phase", "Failed") || member_equals (status, "phase", "Succeeded");
  if (has_ended && dfs_json_get_string (status, "reason") != NULL)
    return format_reason (status, NULL);
  json_object *disruption = find_condition (pod, "DisruptionTarget", "True");
  if (disruption != NULL && (has_ended || dfs_pod_is_being_deleted (pod)))
    return format_reason (disruption, "Evicted");
  json_object *unscheduled = find_condition (pod, "PodScheduled", "False");
  if (unscheduled != NULL && !member_equals (unscheduled, "reason", "SchedulingGated"))
    return format_reason (unscheduled, "Unschedulable");

  json_object *preparations = get_list (pod, "initContainerStatuses");
  for (gsize i = 0;
       !member_equals (status, "phase", "Running") && i < dfs_json_length (preparations); i++)
    {
      json_object *preparation = json_object_array_get_idx (preparations, i);
      json_object *end = get_member (get_member (preparation, "state"), "terminated");
      g_autofree char *obstacle = dfs_json_get_int (end, "exitCode", 0) != 0
                                      ? format_reason (end, "Error")
                                      : find_start_blocker (preparation);
      if (obstacle != NULL)
        return g_strdup_printf ("init container %s: %s",
                                dfs_json_get_string (preparation, "name") ?: "", obstacle);
    }
  json_object *own = find_status (pod, container);
  json_object *end = get_member (get_member (own, "state"), "terminated");
  if (!has_ended && dfs_pod_get_label (pod, DFS_POD_FORMAT_LABEL) != NULL
      && member_equals (get_member (pod, "spec"), "restartPolicy", "OnFailure"))
    return find_restart_blocker (own, end);
  if (end != NULL || has_ended)
    return format_reason (end ?: status, "The pod has ended");
  return find_start_blocker (own);
}

static void
read_last_stop (DfsSandboxInfo *info, json_object *status)
{
  json_object *state = get_member (status, "state");
  json_object *end = get_member (state, "terminated")
                         ?: get_member (get_member (status, "lastState"), "terminated");
  if (end == NULL)
    return;
  /* After a node's reboot, the kubelet may not know when it ended. */
  info->stopped = dfs_json_get_time (end, "finishedAt")
                      ?: dfs_json_get_time (get_member (state, "running"), "startedAt");
  /* The end's message is the container's own output. */
  info->stop_cause = g_strdup_printf ("%s, exit code %" G_GINT64_FORMAT,
                                      dfs_json_get_string (end, "reason") ?: "Error",
                                      dfs_json_get_int (end, "exitCode", 0));
}

static void
read_state (DfsSandboxInfo *info, json_object *pod, const char *container)
{
  const char *format = dfs_pod_get_label (pod, DFS_POD_FORMAT_LABEL);
  if (dfs_pod_is_gone (pod))
    {
      info->state = DFS_STATE_GONE;
      return;
    }
  info->reason = format != NULL && !g_str_equal (format, DFS_POD_FORMAT)
                     ? g_strdup ("a newer release of differentlyfs made it")
                     : find_failure (pod, container);
  /* A sandbox has not "started" until all its files are there. */
  gboolean runs =
      dfs_pod_runs (pod, container)
      && (format == NULL || dfs_json_get_bool (find_status (pod, container), "started"));
  info->state = info->reason != NULL ? DFS_STATE_ERROR
                : runs               ? DFS_STATE_RUNNING
                                     : DFS_STATE_PROVISIONING;
  if (info->state != DFS_STATE_ERROR)
    read_last_stop (info, find_status (pod, container));
}

DfsSandboxInfo *
dfs_pod_describe (json_object *pod, const char *container, const char *scope)
{
  const char *pod_name = dfs_pod_get_name (pod) ?: "";
  container = container ?: "";
  DfsSandboxInfo *info = g_new0 (DfsSandboxInfo, 1);
  info->id = g_strjoin (":", pod_name, container, dfs_pod_get_uid (pod) ?: "", NULL);
  info->template =
      g_strdup (dfs_json_get_string (dfs_pod_find_container (pod, container), "image"));
  info->created = dfs_json_get_time (get_member (pod, "metadata"), "creationTimestamp");
  read_state (info, pod, container);

  const char *name = dfs_pod_get_annotation (pod, DFS_POD_NAME_NOTE);
  if (name == NULL || g_strcmp0 (dfs_pod_get_label (pod, DFS_POD_SCOPE_LABEL), scope) != 0)
    {
      gboolean is_alone = dfs_json_length (dfs_pod_get_containers (pod)) == 1;
      info->name = g_strjoin (":", pod_name, is_alone ? NULL : container, NULL);
      return info;
    }
  info->name = g_strdup (name);
  info->expires = get_expiry (pod);
  info->network =
      g_strcmp0 (dfs_pod_get_label (pod, DFS_KUBE_NETWORK_LABEL), DFS_KUBE_NO_NETWORK) == 0
          ? DFS_NETWORK_NONE
          : DFS_NETWORK_OPEN;
  return info;
}
