/* --push and --pull, for the commands that make a sandbox. */
#pragma once

#include "cli/command.h"
#include "cli/project/source.h"

typedef struct
{
  char *push; /* these two are nullable: a folder, and a branch */
  char *pull;
  gboolean pull_failed; /* a result */
} DfsProjectOptions;

GOptionEntry dfs_push_option (DfsProjectOptions *options);
GOptionEntry dfs_pull_option (DfsProjectOptions *options);
void dfs_project_options_clear (DfsProjectOptions *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsProjectOptions, dfs_project_options_clear)

/* Says what is wrong with them. @may_have_push: whether the sandbox may come with an earlier push
 */
gboolean dfs_command_check_project (const DfsCommand *command, const DfsProjectOptions *options,
                                    gboolean may_have_push);

/* Reads the work tree of @folder. @includes: (nullable) */
DfsSource *dfs_project_read (const char *folder, char **includes, GCancellable *cancellable,
                             GError **error);

/* Pushes to a sandbox that was just made. If that fails it deletes the sandbox, since a later
 * command would find it and not push. */
gboolean dfs_project_push_to_new (DfsSource *source, DfsSandbox *sandbox, GCancellable *cancellable,
                                  GError **error);

/* Checks that the options can work, before a sandbox is made.
 * @out_work_tree: (transfer full): where --pull makes its branch, or %NULL without that option */
gboolean dfs_project_prepare (const DfsProjectOptions *options, DfsPool *pool, char **out_work_tree,
                              GError **error);

/* For a sandbox that would have been deleted, but has work that is not pulled. Gives it a day where
 * that is possible, and says so. @branch: (nullable): to say how to repeat a pull that failed */
void dfs_project_keep (DfsSandbox *sandbox, const char *work_tree, const char *branch);
