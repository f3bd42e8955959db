/* The names of a pool's images. An engine keeps an image while a container uses it, so a deleted
 * snapshot and the origin of a fork get a name that marks them as spent, and are removed later. */
#pragma once

#include "provider/adapters/docker/engine.h"

/* Each returns a new string. */
char *dfs_images_name_snapshot (DfsDocker *docker, const char *snapshot);
/* @fork: (nullable): the sandbox that is yet to be made from it, for which it is kept a while */
char *dfs_images_name_spent (DfsDocker *docker, const char *fork);

/* Whether @image is a snapshot of this pool, or a spent image. */
gboolean dfs_images_is_ours (DfsDocker *docker, const char *image);

/* Also removes the spent images that nothing uses. Returns: (transfer full): the images of the
 * snapshots */
GStrv dfs_images_list_snapshots (DfsDocker *docker, GCancellable *cancellable, GError **error);

/**
 * dfs_images_sweep:
 * @fork: (nullable): a fork that has failed or was deleted
 *
 * Removes the spent images that nothing uses.
 *
 * Returns: %FALSE if it cannot list them, or if the origin of @fork stays
 */
gboolean dfs_images_remove_unused (DfsDocker *docker, const char *fork, GCancellable *cancellable,
                                   GError **error);

/* Takes the name away, and the image if that was its last. One that is not there is a success. */
gboolean dfs_images_remove (DfsDocker *docker, const char *image, GCancellable *cancellable,
                            GError **error);
