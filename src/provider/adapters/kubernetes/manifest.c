#include "provider/adapters/kubernetes/manifest.h"

#include "base/wait.h"
#include "provider/adapters/kubernetes/init.sh.h"
#include "provider/adapters/kubernetes/keep-workdir.sh.h"
#include "provider/adapters/kubernetes/kubectl.h"
#include "provider/adapters/kubernetes/network.h"
#include "provider/adapters/kubernetes/pod.h"

#define VOLUME "differently"
#define TMP_VOLUME "differently-tmp"
#define WORK_VOLUME "differently-work"
#define FOLDER "/differently" /* as in the scripts */
#define TOKEN_VOLUME_PREFIX "kube-api-access-"
#define WRITE_A_POD "Write one Pod or PodTemplate in it, as YAML or JSON"

enum
{
  COPY_SECONDS = 24 * 3600,
  REQUEST_DIGITS = 16,
};

static json_object *
ensure_object (json_object *parent, const char *key)
{
  return dfs_json_get (parent, key, json_type_object) ?: dfs_json_add_object (parent, key);
}

static json_object *
ensure_array (json_object *parent, const char *key)
{
  return dfs_json_get (parent, key, json_type_array) ?: dfs_json_add_array (parent, key);
}

/* Returns: (transfer none): a new item, called @name, at the end of the array @key */
static json_object *
append_named (json_object *parent, const char *key, const char *name)
{
  json_object *item = json_object_new_object ();
  dfs_json_set_string (item, "name", name);
  json_object_array_add (ensure_array (parent, key), item);
  return item;
}

static void
set_command (json_object *parent, const char *const *words)
{
  json_object *command = dfs_json_add_array (parent, "command");
  for (; *words != NULL; words++)
    json_object_array_add (command, json_object_new_string (*words));
}

/* kubectl turns YAML into JSON for us. Returns: (transfer full): what has metadata and a spec */
static json_object *
read_template (DfsKube *self, GCancellable *cancellable, GError **error)
{
  const DfsPoolConfig *config = self->driver.parent.config;
  g_autoptr (GError) failure = NULL;
  g_autofree char *text = NULL;
  g_autofree char *converted = NULL;
  if (g_file_get_contents (self->pod_template, &text, NULL, &failure))
    {
      DfsDriverCall call = { .words = (const char *[]){ "patch", "--local", "--filename=-",
                                                        "--type=merge", "--patch={}",
                                                        "--output=json", NULL },
                             .input = text };
      converted = dfs_driver_try (&self->driver, &call, cancellable, &failure);
    }
  if (dfs_error_is_cancelled (failure))
    {
      dfs_propagate (error, &failure);
      return NULL;
    }
  g_autoptr (json_object) file =
      converted != NULL ? dfs_json_parse (converted, strlen (converted)) : NULL;
  const char *kind = dfs_json_get_string (file, "kind");
  if (g_strcmp0 (kind, "Pod") == 0)
    return g_steal_pointer (&file);
  if (g_strcmp0 (kind, "PodTemplate") == 0)
    return json_object_get (ensure_object (file, "template"));
  dfs_pool_config_fail (config, "podTemplate", error, WRITE_A_POD, "%s",
                        failure != NULL ? failure->message : "it holds something else");
  return NULL;
}

static void
set_limit (json_object *container, const char *resource, const char *amount)
{
  if (amount == NULL)
    return;
  json_object *resources = ensure_object (container, "resources");
  dfs_json_set_string (ensure_object (resources, "limits"), resource, amount);
}

static gboolean
has_item (json_object *parent, const char *list, const char *key, const char *value)
{
  return dfs_pod_find_item (dfs_json_get (parent, list, json_type_array), key, value) != NULL;
}

static void
add_volume (json_object *spec, json_object *container, const char *name, const char *path)
{
  dfs_json_add_object (append_named (spec, "volumes", name), "emptyDir");
  dfs_json_set_string (append_named (container, "volumeMounts", name), "mountPath", path);
}

/* Only volumes outlive a restart. /tmp has the jobs' records, without which the command that caused
 * the restart would be sent, and run, again. */
static void
add_volumes (json_object *spec, json_object *container)
{
  add_volume (spec, container, VOLUME, FOLDER);
  if (!has_item (container, "volumeMounts", "mountPath", "/tmp"))
    add_volume (spec, container, TMP_VOLUME, "/tmp");
  if (!has_item (container, "env", "name", "HOME"))
    dfs_json_set_string (append_named (container, "env", "DIFFERENTLY_HOME"), "value",
                         FOLDER "/home");
}

static gboolean
is_on_volume (json_object *container, const char *path)
{
  json_object *mounts = dfs_json_get (container, "volumeMounts", json_type_array);
  g_autofree char *inner = g_build_filename (path, "/", NULL);
  for (gsize i = 0; i < dfs_json_length (mounts); i++)
    {
      const char *point = dfs_json_get_string (json_object_array_get_idx (mounts, i), "mountPath");
      g_autofree char *outer = g_build_filename ("/", point ?: "", "/", NULL);
      if (g_str_has_prefix (inner, outer))
        return TRUE;
    }
  return FALSE;
}

/* A template's workingDir gets a volume too, which starts with what the image has there. */
static void
keep_working_dir (json_object *spec, json_object *container)
{
  const char *path = dfs_json_get_string (container, "workingDir");
  if (path == NULL || path[strspn (path, "/")] == '\0' || is_on_volume (container, path))
    return;
  add_volume (spec, container, WORK_VOLUME, path);
  json_object *copier = append_named (spec, "initContainers", WORK_VOLUME);
  static const char *const shared[] = { "image", "imagePullPolicy", "resources", "securityContext",
                                        "workingDir" };
  for (gsize i = 0; i < G_N_ELEMENTS (shared); i++)
    json_object_object_add (copier, shared[i],
                            json_object_get (json_object_object_get (container, shared[i])));
  set_command (copier, (const char *[]){ "sh", "-c", keep_workdir_sh, NULL });
  dfs_json_set_string (append_named (copier, "volumeMounts", VOLUME), "mountPath", FOLDER);
  dfs_json_set_string (append_named (copier, "volumeMounts", WORK_VOLUME), "mountPath",
                       "/" WORK_VOLUME);
}

static void
fill_container (DfsKube *self, json_object *container, const DfsPodPlan *plan)
{
  set_command (container, (const char *[]){ "sh", "-c", init_sh, "differently",
                                            plan->is_copy ? "copy" : "new", NULL });
  /* They are meant for the command that ours replaces. */
  static const char *const dropped[] = { "args", "livenessProbe", "startupProbe" };
  for (gsize i = 0; i < G_N_ELEMENTS (dropped); i++)
    json_object_object_del (container, dropped[i]);
  dfs_json_set_string (container, "terminationMessagePolicy", "FallbackToLogsOnError");
  set_limit (container, "cpu", self->cpus);
  set_limit (container, "memory", self->memory);
  set_limit (container, "ephemeral-storage", self->disk);

  /* The runtime would make a workingDir as root, so the pod's own user makes ours. */
  dfs_json_set_string (append_named (container, "env", "DIFFERENTLY_WORKDIR"), "value",
                       dfs_json_get_string (container, "workingDir") ?: FOLDER "/work");
  json_object *uid = append_named (container, "env", "DIFFERENTLY_POD_UID");
  dfs_json_set_string (ensure_object (ensure_object (uid, "valueFrom"), "fieldRef"), "fieldPath",
                       "metadata.uid");

  /* It does not count as started until its files are there. */
  json_object *probe = dfs_json_add_object (container, "startupProbe");
  set_command (dfs_json_add_object (probe, "exec"),
               (const char *[]){ "sh", "-c", "test -e " FOLDER "/filled", NULL });
  dfs_json_set_int (probe, "periodSeconds", 1);
  dfs_json_set_int (probe, "timeoutSeconds", 10);
  dfs_json_set_int (probe, "failureThreshold", COPY_SECONDS);
}

static void
drop_token_items (json_object *parent, const char *key)
{
  json_object *items = dfs_json_get (parent, key, json_type_array);
  for (gsize i = dfs_json_length (items); i-- > 0;)
    if (g_str_has_prefix (dfs_json_get_string (json_object_array_get_idx (items, i), "name") ?: "",
                          TOKEN_VOLUME_PREFIX))
      json_object_array_del_idx (items, i, 1);
}

/* A template that was saved from a cluster has the volume that the cluster added for a token. */
static void
drop_token (json_object *spec)
{
  dfs_json_set_bool (spec, "automountServiceAccountToken", FALSE);
  drop_token_items (spec, "volumes");
  static const char *const kinds[] = { "containers", "initContainers" };
  for (gsize kind = 0; kind < G_N_ELEMENTS (kinds); kind++)
    {
      json_object *containers = dfs_json_get (spec, kinds[kind], json_type_array);
      for (gsize i = 0; i < dfs_json_length (containers); i++)
        drop_token_items (json_object_array_get_idx (containers, i), "volumeMounts");
    }
}

static void
fill_spec (DfsKube *self, json_object *spec, const DfsPodPlan *plan)
{
  /* On cgroup v2, one process that runs out of memory takes the whole container with it. */
  dfs_json_set_string (spec, "restartPolicy", "OnFailure");
  drop_token (spec);
  if (!json_object_object_get_ex (spec, "enableServiceLinks", NULL))
    dfs_json_set_bool (spec, "enableServiceLinks", FALSE);
  if (!json_object_object_get_ex (spec, "terminationGracePeriodSeconds", NULL))
    dfs_json_set_int (spec, "terminationGracePeriodSeconds", 1);
  if (self->runtime_class != NULL)
    dfs_json_set_string (spec, "runtimeClassName", self->runtime_class);
  if (plan->ttl != 0)
    dfs_json_set_int (spec, "activeDeadlineSeconds",
                      MIN ((gint64) plan->ttl + DFS_POD_TTL_MARGIN_SECONDS, G_MAXINT32));
}

static void
set_default (json_object *object, const char *key, const char *value)
{
  if (!json_object_object_get_ex (object, key, NULL))
    dfs_json_set_string (object, key, value);
}

static void
fill_metadata (DfsKube *self, json_object *metadata, const DfsPodPlan *plan, const char *container)
{
  const DfsPoolConfig *config = self->driver.parent.config;
  g_autofree char *name = dfs_pod_name_for (self->scope, plan->name);
  dfs_json_set_string (metadata, "name", name);
  json_object *labels = ensure_object (metadata, "labels");
  dfs_json_set_string (labels, "app.kubernetes.io/managed-by", "differentlyfs");
  dfs_json_set_string (labels, DFS_POD_FORMAT_LABEL, DFS_POD_FORMAT);
  dfs_json_set_string (labels, DFS_POD_SCOPE_LABEL, self->scope);
  if (self->allow_egress)
    json_object_object_del (labels, DFS_KUBE_NETWORK_LABEL);
  else
    dfs_json_set_string (labels, DFS_KUBE_NETWORK_LABEL, DFS_KUBE_NO_NETWORK);

  json_object *notes = ensure_object (metadata, "annotations");
  /* An autoscaler would evict an idle sandbox, with its files, to free the node. */
  set_default (notes, "karpenter.sh/do-not-disrupt", "true");
  set_default (notes, "cluster-autoscaler.kubernetes.io/safe-to-evict", "false");
  g_autofree char *request = dfs_random_id (REQUEST_DIGITS);
  g_autofree char *ttl = g_strdup_printf ("%u", plan->ttl);
  dfs_json_set_string (notes, "differentlyfs/installation", config->installation);
  dfs_json_set_string (notes, "differentlyfs/pool", config->name);
  dfs_json_set_string (notes, DFS_POD_NAME_NOTE, plan->name);
  dfs_json_set_string (notes, DFS_POD_CONTAINER_NOTE, container);
  dfs_json_set_string (notes, DFS_POD_REQUEST_NOTE, request);
  if (plan->ttl != 0)
    dfs_json_set_string (notes, DFS_POD_TTL_NOTE, ttl);
}

/* Returns: (transfer full): a pod with the labels, annotations and spec of @template (nullable) */
static json_object *
start_from (json_object *template)
{
  json_object *pod = json_object_new_object ();
  dfs_json_set_string (pod, "apiVersion", "v1");
  dfs_json_set_string (pod, "kind", "Pod");
  json_object *given = dfs_json_get (template, "metadata", json_type_object);
  json_object *metadata = dfs_json_add_object (pod, "metadata");
  static const char *const kept[] = { "labels", "annotations" };
  for (gsize i = 0; i < G_N_ELEMENTS (kept); i++)
    json_object_object_add (metadata, kept[i],
                            json_object_get (dfs_json_get (given, kept[i], json_type_object)));
  json_object_object_add (pod, "spec",
                          json_object_get (dfs_json_get (template, "spec", json_type_object)));
  return pod;
}

json_object *
dfs_kube_build_manifest (DfsKube *self, const DfsPodPlan *plan, GCancellable *cancellable,
                         GError **error)
{
  g_autoptr (json_object) template = NULL;
  if (!dfs_kube_choose_cluster (self, cancellable, error)
      || (self->pod_template != NULL
          && (template = read_template (self, cancellable, error)) == NULL))
    return NULL;

  const DfsPoolConfig *config = self->driver.parent.config;
  g_autoptr (json_object) pod = start_from (template);
  json_object *spec = ensure_object (pod, "spec");
  json_object *containers = ensure_array (spec, "containers");
  if (dfs_json_length (containers) == 0)
    json_object_array_add (containers, json_object_new_object ());
  json_object *container = json_object_array_get_idx (containers, 0);
  if (!json_object_is_type (container, json_type_object))
    {
      dfs_pool_config_fail (config, "podTemplate", error, WRITE_A_POD,
                            "its first container is not a mapping");
      return NULL;
    }
  if (dfs_json_get_string (container, "name") == NULL)
    dfs_json_set_string (container, "name", "sandbox");
  if (plan->image != NULL || self->image != NULL)
    dfs_json_set_string (container, "image", plan->image ?: self->image);
  if (dfs_json_get_string (container, "image") == NULL)
    {
      dfs_pool_config_fail (config, "image", error, DFS_KUBE_SET_IMAGE, "it is not set");
      return NULL;
    }
  if (!self->allow_egress && dfs_json_get_bool (spec, "hostNetwork"))
    {
      dfs_pool_config_fail (config, "podTemplate", error, "Remove that, or set allowEgress=true",
                            "it has hostNetwork, which no NetworkPolicy closes");
      return NULL;
    }
  add_volumes (spec, container);
  fill_container (self, container, plan);
  keep_working_dir (spec, container);
  fill_spec (self, spec, plan);
  fill_metadata (self, ensure_object (pod, "metadata"), plan,
                 dfs_json_get_string (container, "name"));
  return g_steal_pointer (&pod);
}
