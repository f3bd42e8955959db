#include "provider/adapters/docker/images.h"

#include "base/wait.h"

#define SNAPSHOTS "snapshots"
#define SPENT "spent"

enum
{
  NONCE_DIGITS = 12,
  FORK_SECONDS = 3600,
};

static char *
name_image (DfsDocker *docker, const char *kind, const char *tag)
{
  return g_strdup_printf ("localhost/differently" DFS_DOCKER_FORMAT "-%s/%s:%s", docker->scope,
                          kind, tag);
}

/* Returns %NULL if it is not of that @kind. */
static const char *
get_tag (DfsDocker *docker, const char *kind, const char *image)
{
  g_autofree char *start = name_image (docker, kind, "");
  return g_str_has_prefix (image, start) ? image + strlen (start) : NULL;
}

char *
dfs_images_name_snapshot (DfsDocker *docker, const char *snapshot)
{
  return name_image (docker, SNAPSHOTS, snapshot);
}

char *
dfs_images_name_spent (DfsDocker *docker, const char *fork)
{
  gint64 kept_until = fork != NULL ? dfs_real_time () / G_USEC_PER_SEC + FORK_SECONDS : 0;
  g_autofree char *nonce = dfs_random_id (NONCE_DIGITS);
  g_autofree char *tag =
      g_strdup_printf ("%" G_GINT64_FORMAT "-%s-%s", kept_until, nonce, fork ?: "_");
  return name_image (docker, SPENT, tag);
}

gboolean
dfs_images_is_ours (DfsDocker *docker, const char *image)
{
  return get_tag (docker, SNAPSHOTS, image) != NULL || get_tag (docker, SPENT, image) != NULL;
}

/* Never with --force, with which Podman removes the containers too. */
gboolean
dfs_images_remove (DfsDocker *docker, const char *image, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  return dfs_docker_do (docker, DFS_DOCKER_WORDS ("rmi", "--", image), cancellable, &failure)
         || dfs_error_is (failure, DFS_ERROR_INVALID_REQUEST) || dfs_propagate (error, &failure);
}

static GStrv
list_images (DfsDocker *docker, GCancellable *cancellable, GError **error)
{
  g_autofree char *filter = dfs_docker_dup_filter (docker);
  g_autofree char *text = dfs_docker_ask (
      docker, DFS_DOCKER_WORDS ("images", filter, "--format={{.Repository}}:{{.Tag}}"), cancellable,
      error);
  return text != NULL ? g_strsplit (g_strstrip (text), "\n", -1) : NULL;
}

static gboolean
remove_unused (DfsDocker *docker, char **images, const char *fork, GCancellable *cancellable,
               GError **error)
{
  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();
  g_strv_builder_add_many (builder, "rmi", "--", NULL);
  gboolean any_due = FALSE;
  gboolean swept = TRUE;
  for (char **image = images; *image != NULL; image++)
    {
      g_auto (GStrv) fields = g_strsplit (get_tag (docker, SPENT, *image) ?: "", "-", 3);
      if (g_strv_length (fields) != 3)
        continue;
      if (g_strcmp0 (fields[2], fork) == 0)
        swept = dfs_images_remove (docker, *image, cancellable, swept ? error : NULL) && swept;
      else if (g_ascii_strtoll (fields[0], NULL, 10) <= dfs_real_time () / G_USEC_PER_SEC)
        {
          g_strv_builder_add (builder, *image);
          any_due = TRUE;
        }
    }
  /* The engine skips the images that are in use, and removes the others. */
  g_auto (GStrv) words = g_strv_builder_end (builder);
  if (any_due)
    dfs_docker_do (docker, (const char *const *) words, cancellable, NULL);
  return swept;
}

gboolean
dfs_images_remove_unused (DfsDocker *docker, const char *fork, GCancellable *cancellable,
                          GError **error)
{
  g_auto (GStrv) images = list_images (docker, cancellable, error);
  return images != NULL && remove_unused (docker, images, fork, cancellable, error);
}

GStrv
dfs_images_list_snapshots (DfsDocker *docker, GCancellable *cancellable, GError **error)
{
  g_auto (GStrv) images = list_images (docker, cancellable, error);
  if (images == NULL)
    return NULL;
  remove_unused (docker, images, NULL, cancellable, NULL);
  g_autoptr (GStrvBuilder) snapshots = g_strv_builder_new ();
  for (char **image = images; *image != NULL; image++)
    if (get_tag (docker, SNAPSHOTS, *image) != NULL)
      g_strv_builder_add (snapshots, *image);
  return g_strv_builder_end (snapshots);
}
