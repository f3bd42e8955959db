/* Fetches an image that the engine lacks, with the user's own registries and logins. */
#pragma once

#include "provider/adapters/docker/engine.h"

/* If our stderr is a terminal, the engine's program shows its progress there. */
gboolean dfs_docker_pull (DfsDocker *docker, const char *image, GCancellable *cancellable,
                          GError **error);
