#include "provider/adapters/docker/snapshots.h"

#include "base/report.h"
#include "base/wait.h"
#include "provider/adapters/docker/context.h"
#include "provider/adapters/docker/create.h"
#include "provider/adapters/docker/images.h"
#include "provider/adapters/docker/lifetime.h"

#define LABEL_SOURCE "dly.source"
#define LABEL_SNAPSHOT "dly.snapshot"

enum
{
  NONCE_DIGITS = 16,
};

/* Returns %NULL if the container is not made with it. */
static const char *
get_variable (json_object *container, const char *name)
{
  json_object *variables =
      dfs_json_get (dfs_json_get (container, "Config", json_type_object), "Env", json_type_array);
  for (gsize i = 0; i < dfs_json_length (variables); i++)
    {
      const char *text = json_object_get_string (json_object_array_get_idx (variables, i)) ?: "";
      if (g_str_has_prefix (text, name) && text[strlen (name)] == '=')
        return text + strlen (name) + 1;
    }
  return NULL;
}

static const char *
get_workdir (json_object *container)
{
  const char *workdir = dfs_docker_get_setting (container, "WorkingDir") ?: "/";
  return g_str_equal (workdir, "/") ? get_variable (container, DFS_DOCKER_WORKDIR_VARIABLE) ?: "/"
                                    : workdir;
}

/* A paused container cannot be asked, so for a user other than root this may be all of /home. */
static const char *
get_home (json_object *container)
{
  const char *user = dfs_docker_get_setting (container, "User") ?: "root";
  return get_variable (container, "HOME")
             ?: g_regex_match_simple ("^(root|0)(:|$)", user, 0, 0) ? "/root"
                                                                    : "/home";
}

static gboolean
overlap (const char *one, const char *other)
{
  g_autofree char *a = g_build_path ("/", one, "/", NULL);
  g_autofree char *b = g_build_path ("/", other, "/", NULL);
  return g_str_has_prefix (a, b) || g_str_has_prefix (b, a);
}

/* A commit leaves out every mount, and does not say so. One that holds no work matters only where
 * the copy needs its files. */
static gboolean
check_volumes (json_object *container, GError **error)
{
  json_object *mounts = dfs_json_get (container, "Mounts", json_type_array);
  for (gsize i = 0; i < dfs_json_length (mounts); i++)
    {
      json_object *mount = json_object_array_get_idx (mounts, i);
      const char *path = dfs_json_get_string (mount, "Destination");
      if (path != NULL
          && (dfs_container_mount_holds_work (mount) || overlap (path, get_workdir (container))
              || overlap (path, get_home (container))))
        return dfs_fail (error, DFS_ERROR_UNSUPPORTED,
                         "Copy its files with cp -a, or use an image with no volume there",
                         "The engine cannot copy this container: it would leave out the volume %s",
                         path);
    }
  return TRUE;
}

/* A runtime such as gVisor may keep changes in its own overlay, which a commit leaves out. */
static gboolean
check_runtime (DfsDocker *docker, json_object *container, GCancellable *cancellable, GError **error)
{
  json_object *host = dfs_json_get (container, "HostConfig", json_type_object);
  const char *runtime =
      dfs_json_get_string (container, "OCIRuntime") ?: dfs_json_get_string (host, "Runtime") ?: "";
  if (g_strv_contains (DFS_DOCKER_WORDS ("", "runc", "crun"), runtime))
    return TRUE;

  g_autofree char *nonce = dfs_random_id (NONCE_DIGITS);
  g_autofree char *path = g_strconcat ("/.differently~probe.", nonce, NULL);
  g_autofree char *make = g_strconcat (": >", path, NULL);
  g_autofree char *tidy = g_strconcat ("rm -f ", path, NULL);
  if (!dfs_docker_administer (docker, container, make, cancellable, error))
    return FALSE;
  g_autofree char *changes =
      dfs_docker_make (docker, DFS_DOCKER_WORDS ("diff", "--", dfs_container_get_id (container)),
                       cancellable, error);
  dfs_docker_administer (docker, container, tidy, NULL, NULL);
  return changes != NULL
         && (strstr (changes, path) != NULL
             || dfs_fail (error, DFS_ERROR_UNSUPPORTED,
                          "For gVisor, add --overlay2=none to the runtime's arguments",
                          "The engine cannot copy this container: the runtime %s hides its files",
                          runtime));
}

/* One label for each option, since Podman takes any further labels for a part of the first one's
 * value. */
static char *
set_label (const char *key, const char *value)
{
  return g_strconcat ("--change=LABEL ", key, "=", value, NULL);
}

/* @snapshot: its name, or "_" for the origin of a fork */
static gboolean
commit (DfsDocker *docker, const char *id, const char *image, const char *snapshot,
        GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) container = dfs_containers_get (docker, id, cancellable, error);
  if (container == NULL || !check_volumes (container, error)
      || !check_runtime (docker, container, cancellable, error))
    return FALSE;

  g_autoptr (DfsSandboxInfo) source = dfs_container_describe (docker, container);
  g_autofree char *version = set_label (DFS_DOCKER_LABEL_VERSION, DFS_DOCKER_FORMAT);
  g_autofree char *scope = set_label (DFS_DOCKER_LABEL_SCOPE, docker->scope);
  g_autofree char *origin =
      set_label (LABEL_SOURCE, dfs_name_is_valid (source->name) ? source->name : source->id);
  g_autofree char *name = set_label (LABEL_SNAPSHOT, snapshot);
  /* A copy of a container that is not ours starts where that does. */
  g_autofree char *workdir = g_strconcat (
      "--change=ENV " DFS_DOCKER_WORKDIR_VARIABLE "=",
      get_variable (container, DFS_DOCKER_WORKDIR_VARIABLE) ? DFS_DOCKER_WORKDIR : "/", NULL);
  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();
  g_strv_builder_add_many (builder, "commit", version, scope, origin, name, workdir, NULL);
  /* Only Podman, which has this field, needs to be told. Docker has deprecated the option. */
  if (dfs_json_get_string (container, "OCIRuntime") != NULL
      && dfs_container_get_state (container) == DFS_CONTAINER_RUNNING)
    g_strv_builder_add (builder, "--pause=true");
  g_strv_builder_add_many (builder, "--", id, image, NULL);
  g_auto (GStrv) words = g_strv_builder_end (builder);
  dfs_docker_remember_context (docker);
  return dfs_docker_do (docker, (const char *const *) words, cancellable, error);
}

/* `image prune --all` spares an image that a container uses, even one that never starts. */

static char *
name_keeper (DfsDocker *docker, const char *image)
{
  const char *tag = strrchr (image, ':');
  return g_strdup_printf ("differently" DFS_DOCKER_FORMAT "-%s-keeps-%s", docker->scope,
                          tag != NULL ? tag + 1 : image);
}

static gboolean
add_keeper (DfsDocker *docker, const char *image, GCancellable *cancellable, GError **error)
{
  g_autofree char *name = name_keeper (docker, image);
  g_autofree char *label = g_strconcat (DFS_DOCKER_LABEL_KEEPS "=", image, NULL);
  /* With no scope, it is in no list of the pool's sandboxes. */
  static const char no_scope[] = DFS_DOCKER_LABEL_SCOPE "=";
  const char *const *words =
      DFS_DOCKER_WORDS ("create", "--pull=never", "--network=none", "--entrypoint=true", "--name",
                        name, "--label", label, "--label", no_scope, "--", image);
  g_autoptr (GError) failure = NULL;
  if (dfs_docker_do (docker, words, cancellable, &failure))
    return TRUE;
  if (!dfs_error_is (failure, DFS_ERROR_EXISTS))
    return dfs_propagate (error, &failure);
  /* It may keep an earlier image of this name. */
  return dfs_containers_remove (docker, name, cancellable, error)
         && dfs_docker_do (docker, words, cancellable, error);
}

/* @images: %NULL-ended */
static GPtrArray *
describe (DfsDocker *docker, const char *const *images, GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) found = dfs_docker_inspect (docker, "image", images, cancellable, error);
  if (found == NULL)
    return NULL;
  GPtrArray *infos = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_snapshot_info_free);
  for (gsize i = 0; i < dfs_json_length (found); i++)
    {
      json_object *image = json_object_array_get_idx (found, i);
      const char *name = dfs_docker_get_label (image, LABEL_SNAPSHOT);
      if (name == NULL || !dfs_name_is_valid (name))
        continue;
      DfsSnapshotInfo *info = g_new (DfsSnapshotInfo, 1);
      *info = (DfsSnapshotInfo){ .name = g_strdup (name),
                                 .id = dfs_images_name_snapshot (docker, name),
                                 .source = g_strdup (dfs_docker_get_label (image, LABEL_SOURCE)),
                                 .kind = docker->driver.parent.snapshot_kind,
                                 .created = dfs_json_get_time (image, "Created") };
      g_ptr_array_add (infos, info);
    }
  return infos;
}

DfsSnapshotInfo *
dfs_docker_snapshot (DfsProvider *provider, const char *id, const char *name, guint ttl,
                     GCancellable *cancellable, GError **error)
{
  DfsDocker *docker = DFS_DOCKER (provider);
  if (ttl != 0)
    {
      dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Leave out ttl=, and remove the snapshot later",
                "A container engine cannot expire a snapshot");
      return NULL;
    }
  g_autofree char *image = dfs_images_name_snapshot (docker, name);
  if (!commit (docker, id, image, name, cancellable, error))
    return NULL;
  g_autoptr (GError) failure = NULL;
  if (!add_keeper (docker, image, cancellable, &failure))
    {
      g_prefix_error (&failure,
                      "Snapshot %s was made, but a prune of images would delete it: ", name);
      dfs_report (provider->config->name, NULL, failure);
    }
  g_autoptr (GPtrArray) infos = describe (docker, DFS_DOCKER_WORDS (image), cancellable, error);
  if (infos != NULL && infos->len > 0)
    return g_ptr_array_steal_index (infos, 0);
  if (infos != NULL)
    dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, NULL, "The engine did not keep the image %s", image);
  return NULL;
}

GPtrArray *
dfs_docker_list_snapshots (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  DfsDocker *docker = DFS_DOCKER (provider);
  g_auto (GStrv) images = dfs_images_list_snapshots (docker, cancellable, error);
  return images != NULL ? describe (docker, (const char *const *) images, cancellable, error)
                        : NULL;
}

gboolean
dfs_docker_delete_snapshot (DfsProvider *provider, const char *snapshot_id,
                            GCancellable *cancellable, GError **error)
{
  DfsDocker *docker = DFS_DOCKER (provider);
  g_autofree char *spent = dfs_images_name_spent (docker, NULL);
  g_autofree char *keeper = name_keeper (docker, snapshot_id);
  if (!dfs_containers_remove (docker, keeper, cancellable, error))
    return FALSE;
  g_autoptr (GError) failure = NULL;
  if (!dfs_docker_do (docker, DFS_DOCKER_WORDS ("tag", "--", snapshot_id, spent), cancellable,
                      &failure))
    return dfs_error_is (failure, DFS_ERROR_INVALID_REQUEST) || dfs_propagate (error, &failure);
  if (!dfs_images_remove (docker, snapshot_id, cancellable, error))
    return FALSE;
  dfs_images_remove (docker, spent, cancellable, NULL);
  return TRUE;
}

DfsSandboxInfo *
dfs_docker_fork (DfsProvider *provider, const char *id, const DfsCreateRequest *request,
                 GCancellable *cancellable, GError **error)
{
  DfsDocker *docker = DFS_DOCKER (provider);
  g_autofree char *image = dfs_images_name_spent (docker, request->name);
  if (!commit (docker, id, image, "_", cancellable, error))
    return NULL;
  DfsSnapshotInfo origin = { .id = image };
  DfsCreateRequest restore = *request;
  restore.from = &origin;
  DfsSandboxInfo *info = dfs_docker_create (provider, &restore, cancellable, error);
  if (info == NULL)
    dfs_images_remove (docker, image, cancellable, NULL);
  return info;
}

gboolean
dfs_docker_delete_fork_origin (DfsProvider *provider, const char *name, GCancellable *cancellable,
                               GError **error)
{
  return dfs_images_remove_unused (DFS_DOCKER (provider), name, cancellable, error);
}
