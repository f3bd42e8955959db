#include "provider/adapters/docker/containers.h"

#include "base/clock.h"
#include "provider/adapters/docker/context.h"

char *
dfs_container_name_for (DfsDocker *docker, const char *sandbox, gint64 moved_expiry)
{
  GString *name = g_string_new (NULL);
  g_string_printf (name, "differently-%s-%s-%s", docker->driver.parent.config->name, sandbox,
                   docker->scope);
  if (moved_expiry != 0)
    g_string_append_printf (name, "-%" G_GINT64_FORMAT, moved_expiry);
  return g_string_free (name, FALSE);
}

const char *
dfs_container_get_id (json_object *container)
{
  return dfs_json_get_string (container, "Id");
}

const char *
dfs_container_get_name (json_object *container)
{
  const char *name = dfs_json_get_string (container, "Name") ?: "";
  return name + (*name == '/');
}

static const char *
get_state_field (json_object *container, const char *key)
{
  return dfs_json_get_string (dfs_json_get (container, "State", json_type_object), key) ?: "";
}

DfsContainerState
dfs_container_get_state (json_object *container)
{
  const char *status = get_state_field (container, "Status");
  if (g_str_equal (status, "running"))
    return DFS_CONTAINER_RUNNING;
  if (g_str_equal (status, "paused"))
    return DFS_CONTAINER_PAUSED;
  return g_str_equal (status, "removing") ? DFS_CONTAINER_GOING : DFS_CONTAINER_STOPPED;
}

/* Returns -1 unless all of @text is one. */
static gint64
parse_time (const char *text)
{
  gint64 time;
  return g_ascii_string_to_signed (text, 10, 0, G_MAXINT64 / 2, &time, NULL) ? time : -1;
}

/* Labels are not enough: whatever is run from a commit of a sandbox inherits them.
 * Returns: the expiry in its name, 0 if that has none, or -1 if it is not ours */
static gint64
read_name (DfsDocker *docker, json_object *container)
{
  const char *sandbox = dfs_docker_get_label (container, DFS_DOCKER_LABEL_NAME);
  if (sandbox == NULL || !dfs_name_is_valid (sandbox))
    return -1;
  g_autofree char *stem = dfs_container_name_for (docker, sandbox, 0);
  if (!g_str_has_prefix (dfs_container_get_name (container), stem))
    return -1;
  const char *rest = dfs_container_get_name (container) + strlen (stem);
  if (*rest == '\0')
    return 0;
  return *rest == '-' ? parse_time (rest + 1) : -1;
}

gboolean
dfs_container_is_ours (DfsDocker *docker, json_object *container)
{
  return read_name (docker, container) >= 0;
}

gboolean
dfs_container_mount_holds_work (json_object *mount)
{
  return dfs_json_get_bool (mount, "RW")
         && g_strcmp0 (dfs_json_get_string (mount, "Type"), "tmpfs") != 0;
}

static gboolean
has_our_format (json_object *container)
{
  return g_strcmp0 (dfs_docker_get_label (container, DFS_DOCKER_LABEL_VERSION), DFS_DOCKER_FORMAT)
         == 0;
}

gint64
dfs_container_get_expiry (DfsDocker *docker, json_object *container)
{
  gint64 expiry = has_our_format (container) ? read_name (docker, container) : -1;
  if (expiry == 0)
    expiry = parse_time (dfs_docker_get_label (container, DFS_DOCKER_LABEL_EXPIRES) ?: "");
  return MAX (expiry, 0);
}

/* One of ours that has merely stopped counts as running, since its next use starts it.
 * Returns: (transfer full) (nullable): why it cannot be used */
static char *
find_failure_reason (json_object *container, gboolean ours)
{
  const char *status = get_state_field (container, "Status");
  const char *failure = get_state_field (container, "Error");
  if (ours && !has_our_format (container))
    return g_strdup ("Another version of differentlyfs made it; upgrade this one");
  if (dfs_container_get_state (container) != DFS_CONTAINER_STOPPED)
    return NULL;
  if (!ours || g_str_equal (status, "dead"))
    return g_strdup_printf ("The container is not running (%s)", status);
  return g_str_equal (status, "created") && *failure != '\0' ? g_strdup (failure) : NULL;
}

/* An engine keeps FinishedAt when the container starts again, but after a crash of its machine it
 * may have none. The year 1 stands for never. */
static gint64
find_last_stop (json_object *container)
{
  json_object *state = dfs_json_get (container, "State", json_type_object);
  gint64 time = dfs_json_get_time (state, "FinishedAt");
  if (dfs_container_get_state (container) == DFS_CONTAINER_STOPPED)
    {
      gint64 started = dfs_json_get_time (state, "StartedAt");
      time = started > 0 ? MAX (time, started) : 0;
    }
  return MAX (time, 0);
}

/* A network of the user's own may be internal, and so may that of another container. */
static DfsNetwork
find_network (json_object *container)
{
  static const char *const open[] = { "default", "bridge", "host", "slirp4netns", "pasta", NULL };
  json_object *host = dfs_json_get (container, "HostConfig", json_type_object);
  const char *mode = dfs_json_get_string (host, "NetworkMode") ?: "";
  if (g_str_equal (mode, "none"))
    return DFS_NETWORK_NONE;
  return g_strv_contains (open, mode) ? DFS_NETWORK_OPEN : DFS_NETWORK_UNKNOWN;
}

DfsSandboxInfo *
dfs_container_describe (DfsDocker *docker, json_object *container)
{
  gboolean ours = dfs_container_is_ours (docker, container);
  const char *template = ours ? dfs_docker_get_label (container, DFS_DOCKER_LABEL_TEMPLATE) : NULL;
  DfsSandboxInfo *info = g_new (DfsSandboxInfo, 1);
  *info = (DfsSandboxInfo){
    .name = g_strdup (ours ? dfs_docker_get_label (container, DFS_DOCKER_LABEL_NAME)
                           : dfs_container_get_name (container)),
    .id = g_strdup (dfs_container_get_id (container)),
    .state = dfs_container_get_state (container) == DFS_CONTAINER_PAUSED ? DFS_STATE_PAUSED
                                                                         : DFS_STATE_RUNNING,
    .template = g_strdup (template ?: dfs_docker_get_setting (container, "Image")),
    .reason = find_failure_reason (container, ours),
    .created = dfs_json_get_time (container, "Created"),
    .expires = dfs_container_get_expiry (docker, container),
    .stopped = find_last_stop (container),
    .network = find_network (container),
  };
  if (info->reason != NULL)
    info->state = DFS_STATE_ERROR;
  return info;
}

gboolean
dfs_containers_remove (DfsDocker *docker, const char *id, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  return dfs_docker_do (docker, DFS_DOCKER_WORDS ("rm", "--force", "--volumes", "--", id),
                        cancellable, &failure)
         || dfs_error_is (failure, DFS_ERROR_NOT_FOUND) || dfs_propagate (error, &failure);
}

/* A running container is ended only by its init.sh, since its expiry may be changing right now. */
static gboolean
has_ended (DfsDocker *docker, json_object *container, GCancellable *cancellable)
{
  DfsContainerState state = dfs_container_get_state (container);
  gint64 expiry = dfs_container_get_expiry (docker, container);
  if (state == DFS_CONTAINER_GOING)
    return TRUE;
  return state != DFS_CONTAINER_RUNNING && expiry != 0
         && dfs_real_time () / G_USEC_PER_SEC >= expiry + DFS_DOCKER_MARGIN_SECONDS
         && dfs_containers_remove (docker, dfs_container_get_id (container), cancellable, NULL);
}

static json_object *
inspect (DfsDocker *docker, const char *const *ids, GCancellable *cancellable, GError **error)
{
  json_object *found = dfs_docker_inspect (docker, "container", ids, cancellable, error);
  for (gsize i = dfs_json_length (found); i > 0; i--)
    if (has_ended (docker, json_object_array_get_idx (found, i - 1), cancellable))
      json_object_array_del_idx (found, i - 1, 1);
  return found;
}

json_object *
dfs_containers_get (DfsDocker *docker, const char *id, GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) found = inspect (docker, DFS_DOCKER_WORDS (id), cancellable, error);
  if (dfs_json_length (found) > 0)
    return json_object_get (json_object_array_get_idx (found, 0));
  if (found != NULL)
    dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "The engine has no container %s", id);
  return NULL;
}

json_object *
dfs_containers_find (DfsDocker *docker, const char *filter, GCancellable *cancellable,
                     GError **error)
{
  g_autofree char *text =
      dfs_docker_ask (docker, DFS_DOCKER_WORDS ("ps", "--all", "--quiet", "--no-trunc", filter),
                      cancellable, error);
  if (text == NULL)
    return NULL;
  g_auto (GStrv) ids = g_strsplit (g_strstrip (text), "\n", -1);
  return inspect (docker, (const char *const *) ids, cancellable, error);
}

static GPtrArray *
list (DfsDocker *docker, gboolean ours, GCancellable *cancellable, GError **error)
{
  g_autofree char *filter = ours ? dfs_docker_dup_filter (docker) : NULL;
  g_autoptr (json_object) found = dfs_containers_find (docker, filter, cancellable, error);
  if (found == NULL)
    return NULL;
  GPtrArray *infos = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_info_free);
  g_autoptr (GHashTable) names = g_hash_table_new (g_str_hash, g_str_equal);
  for (gsize i = 0; i < dfs_json_length (found); i++)
    {
      json_object *container = json_object_array_get_idx (found, i);
      if (dfs_container_is_ours (docker, container) != ours
          || dfs_docker_get_label (container, DFS_DOCKER_LABEL_KEEPS) != NULL)
        continue;
      g_autoptr (DfsSandboxInfo) info = dfs_container_describe (docker, container);
      DfsSandboxInfo *rival = g_hash_table_lookup (names, info->name);
      /* The renamed container is the older. The create of the other will see that and remove it.
       */
      if (rival != NULL && read_name (docker, container) == 0)
        continue;
      g_hash_table_replace (names, info->name, info);
      g_ptr_array_remove (infos, rival);
      g_ptr_array_add (infos, g_steal_pointer (&info));
    }
  return infos;
}

GPtrArray *
dfs_docker_list (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  GPtrArray *infos = list (DFS_DOCKER (provider), TRUE, cancellable, error);
  if (infos != NULL && infos->len > 0)
    dfs_docker_remember_context (DFS_DOCKER (provider));
  return infos;
}

GPtrArray *
dfs_docker_list_foreign (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  return list (DFS_DOCKER (provider), FALSE, cancellable, error);
}

DfsSandboxInfo *
dfs_docker_get (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  DfsDocker *docker = DFS_DOCKER (provider);
  g_autoptr (json_object) container = dfs_containers_get (docker, id, cancellable, error);
  return container != NULL ? dfs_container_describe (docker, container) : NULL;
}

DfsSandboxInfo *
dfs_docker_find_foreign (DfsProvider *provider, const char *given, GCancellable *cancellable,
                         GError **error)
{
  DfsDocker *docker = DFS_DOCKER (provider);
  if (!dfs_docker_is_word (given, "._-"))
    {
      dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Take one from 'differently ls --all'",
                "'%.100s' is not the name or the id of a container", given);
      return NULL;
    }
  g_autoptr (json_object) container = dfs_containers_get (docker, given, cancellable, error);
  if (container == NULL)
    return NULL;
  if (!dfs_container_is_ours (docker, container))
    return dfs_container_describe (docker, container);
  dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Use its directory",
            "Container %s is this pool's own sandbox %s", given,
            dfs_docker_get_label (container, DFS_DOCKER_LABEL_NAME));
  return NULL;
}
