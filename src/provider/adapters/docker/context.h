/* Chooses a pool's engine once. Docker reads its current context at each run, so that
 * `docker context use` would otherwise hide the pool's sandboxes. */
#pragma once

#include "provider/adapters/docker/engine.h"

/* For init. Only a Podman with a default connection may ask its engine. @host: (nullable): the
 * pool's key */
void dfs_docker_choose_engine (DfsDocker *self, const char *host);

/* Before the pool makes anything there: has later mounts and commands use the same context. */
void dfs_docker_remember_context (DfsDocker *self);
