/* Calls to Docker or Podman. Both get the same command lines, but word their errors differently. */
#pragma once

#include "provider/lib/process/driver.h"

/* The strings that are const belong to the configuration, and are NULL if their key is absent. */
typedef struct
{
  DfsDriver driver;
  const char *image;
  const char *runtime;
  const char *user;
  const char *cpus;
  const char *memory;
  const char *pids;
  gboolean allow_egress;
  gboolean is_podman; /* by the program's name, so %FALSE where docker is a link to it */
  char *context; /* nullable: Docker's context or Podman's connection, if that chose the engine */
  char *scope;   /* stands for the installation and the pool in names and labels */
} DfsDocker;

#define DFS_DOCKER(provider) ((DfsDocker *) (provider))
#define DFS_DOCKER_WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

#define DFS_DOCKER_FORMAT "1"
#define DFS_DOCKER_LABEL_VERSION "dly.version"
#define DFS_DOCKER_LABEL_SCOPE "dly.scope"

/* Its failures: %DFS_ERROR_NOT_FOUND is for a container, %DFS_ERROR_INVALID_REQUEST for an image
 * that is not there or a setting that is refused, and %DFS_ERROR_SANDBOX_FAILED for whatever it
 * does not know. */
extern const DfsProgram dfs_docker_program;

/* Whether @failure, of that program, says that the engine does not have an image. */
gboolean dfs_docker_lacks_image (const GError *failure);

/* Each repeats the call through an outage. Returns: (transfer full): its stdout */
char *dfs_docker_ask (DfsDocker *self, const char *const *words, GCancellable *cancellable,
                      GError **error);
/* One short attempt, for init and the checks. Returns: (transfer full): its stdout */
char *dfs_docker_try (DfsDocker *self, const char *const *words, GError **error);
/* Likewise. Returns: (transfer full) (nullable): also %NULL, with no error, if it is not JSON */
json_object *dfs_docker_try_json (DfsDocker *self, const char *const *words, GError **error);
/* For a call that changes something, which a busy engine may take minutes over. */
gboolean dfs_docker_do (DfsDocker *self, const char *const *words, GCancellable *cancellable,
                        GError **error);
/* Likewise. Returns: (transfer full): its stdout, without the final newline */
char *dfs_docker_make (DfsDocker *self, const char *const *words, GCancellable *cancellable,
                       GError **error);

/**
 * dfs_docker_inspect:
 * @kind: "container" or "image"
 * @names: %NULL-ended
 *
 * Returns: (transfer full): an array of what the engine says of each, without those that have gone
 */
json_object *dfs_docker_inspect (DfsDocker *self, const char *kind, const char *const *names,
                                 GCancellable *cancellable, GError **error);

/* Of an inspected container or image. Each is %NULL if it is absent or empty. */
const char *dfs_docker_get_setting (json_object *item, const char *key);
const char *dfs_docker_get_label (json_object *item, const char *key);

/* Returns: (transfer full): the option that keeps a list to this pool's containers or images */
char *dfs_docker_dup_filter (DfsDocker *self);

/* Whether @text starts with a letter or a digit, and has only those and @others. */
gboolean dfs_docker_is_word (const char *text, const char *others);
/* Fails with %DFS_ERROR_INVALID_REQUEST. */
gboolean dfs_docker_check_image_name (const char *name, GError **error);
