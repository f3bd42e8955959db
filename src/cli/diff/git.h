/* Runs this machine's git. */
#pragma once

#include "base/error.h"

/* Every pointer but @folder is nullable. Our own GIT_DIR and the like are never passed on. */
typedef struct
{
  const char *folder;
  const char *clean_home; /* an empty folder, to run with none of the user's settings */
  GBytes *input;
  const char *input_file;  /* in place of @input */
  const char *output_file; /* the result is then empty */

  const char *git_dir;
  const char *work_tree;
  const char *index_file;
  const char *object_dir;
  const char *const *env; /* more variables: a name, its value, and so on */

  gboolean may_say_none; /* exit code 1 is a success */
  /* For a git that reads a sandbox's objects: a few small ones can describe any size. */
  gboolean limits_memory;
  gboolean limits_time_and_output;
  const char *purpose; /* completes "git cannot ..." */
  const char *remedy;
  const char *way_around; /* for a machine with no git: completes "Install git, or ..." */
} DfsGitCall;

#define DFS_GIT_ARGV(...) ((const char *const[]){ "git", __VA_ARGS__, NULL })

/* Without git it fails with %DFS_ERROR_UNSUPPORTED. Returns: (transfer full): the output */
GBytes *dfs_git_run (const DfsGitCall *call, const char *const *argv, GCancellable *cancellable,
                     GError **error);

/* A #GSpawnChildSetupFunc that lowers the soft limit. Any pack that git itself has made can be read
 * within it, by one thread. */
void dfs_git_limit_memory (gpointer data);

/* These take @output, and pass %NULL on. Returns: (transfer full) */

/* The text without its final newline. */
char *dfs_git_take_text (GBytes *output);
/* The fields, each of which ends with NUL. */
GPtrArray *dfs_git_take_fields (GBytes *output);
gboolean dfs_git_take_success (GBytes *output);

/* Returns: (transfer full): a checksum that is a blob's id once it has its @size bytes of content
 */
GChecksum *dfs_git_begin_blob_id (gboolean uses_sha256, guint64 size);

/* The shortest config file that a repository can have. */
const char *dfs_git_get_least_config (gboolean uses_sha256);
/* Makes an empty bare repository, with no process. */
gboolean dfs_git_make_repository (const char *path, gboolean uses_sha256, GError **error);
