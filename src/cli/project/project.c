#include "cli/project/project.h"

#include "base/clock.h"
#include "cli/mount-link.h"
#include "cli/project/branch.h"
#include "cli/project/push.h"
#include "cli/project/survey.h"

enum
{
  KEPT_SECONDS = 24 * 60 * 60,
};

GOptionEntry
dfs_push_option (DfsProjectOptions *options)
{
  return (GOptionEntry){ .long_name = "push",
                         .arg = G_OPTION_ARG_FILENAME,
                         .arg_data = &options->push,
                         .description = "Put this work tree into a new sandbox",
                         .arg_description = "DIR" };
}

GOptionEntry
dfs_pull_option (DfsProjectOptions *options)
{
  return (GOptionEntry){ .long_name = "pull",
                         .arg = G_OPTION_ARG_FILENAME,
                         .arg_data = &options->pull,
                         .description = "At the end, make this branch of the sandbox's work",
                         .arg_description = "BRANCH" };
}

void
dfs_project_options_clear (DfsProjectOptions *self)
{
  g_free (self->push);
  g_free (self->pull);
}

gboolean
dfs_command_check_project (const DfsCommand *command, const DfsProjectOptions *options,
                           gboolean may_have_push)
{
  g_autoptr (GError) error = NULL;
  if (options->push != NULL && !g_file_test (options->push, G_FILE_TEST_IS_DIR))
    dfs_command_misused (command, "--push takes a folder, and '%s' is none", options->push);
  else if (options->pull != NULL && !dfs_branch_check_name (options->pull, &error))
    dfs_command_misused (command, "%s", error->message);
  else if (options->pull != NULL && options->push == NULL && !may_have_push)
    dfs_command_misused (command, "--pull needs --push, or --from with a snapshot of a push");
  else
    return TRUE;
  return FALSE;
}

DfsSource *
dfs_project_read (const char *folder, char **includes, GCancellable *cancellable, GError **error)
{
  g_autofree char *state_dir = dfs_command_dup_state_dir ();
  DfsRepository *repository = dfs_repository_open_for_push (folder, state_dir, cancellable, error);
  if (repository == NULL)
    return NULL;
  g_autofree char *path = realpath (folder, NULL);
  if (g_strcmp0 (path, repository->work_tree) != 0)
    dfs_say ("Pushing all of the work tree %s.", repository->work_tree);
  return dfs_source_new (repository, includes, cancellable, error);
}

gboolean
dfs_project_push_to_new (DfsSource *source, DfsSandbox *sandbox, GCancellable *cancellable,
                         GError **error)
{
  g_autofree char *summary = dfs_push (source, sandbox, FALSE, cancellable, error);
  if (summary != NULL)
    return TRUE;
  if (dfs_sandbox_delete (sandbox, NULL, NULL))
    g_prefix_error (error, "The push failed, so the new sandbox was deleted. ");
  dfs_mount_link_refresh (dfs_sandbox_get_pool (sandbox), sandbox, 0);
  return FALSE;
}

gboolean
dfs_project_prepare (const DfsProjectOptions *options, DfsPool *pool, char **out_work_tree,
                     GError **error)
{
  *out_work_tree = NULL;
  if (options->pull == NULL)
    return TRUE;
  const char *state_dir = dfs_pool_get_provider (pool)->state_dir;
  g_autoptr (DfsRepository) repository =
      options->push != NULL ? dfs_repository_open_for_push (options->push, state_dir, NULL, error)
                            : dfs_repository_open (".", NULL, error);
  if (repository == NULL)
    return FALSE;
  if (repository->is_private)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Run 'git init' there first",
                     "--pull makes a branch, but no git repository tracks %s",
                     repository->work_tree);
  *out_work_tree = g_strdup (repository->work_tree);
  return TRUE;
}

void
dfs_project_keep (DfsSandbox *sandbox, const char *work_tree, const char *branch)
{
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (sandbox);
  gint64 left = info->expires - dfs_real_time () / G_USEC_PER_SEC;
  if (info->state == DFS_STATE_GONE || (info->expires != 0 && left <= 0))
    return;
  DfsPool *pool = dfs_sandbox_get_pool (sandbox);
  gboolean is_short = info->expires != 0 && left < KEPT_SECONDS;
  gboolean extended = is_short
                      && (dfs_pool_get_provider (pool)->capabilities & DFS_CAN_MOVE_TTL) != 0
                      && dfs_sandbox_set_ttl (sandbox, KEPT_SECONDS, NULL, NULL);
  dfs_mount_link_refresh (pool, sandbox, 0);

  g_autofree char *label = dfs_label_sandbox (sandbox);
  g_autofree char *term =
      is_short && !extended ? g_strdup_printf (" for %" G_GINT64_FORMAT " more minutes", left / 60)
                            : g_strdup (extended ? " for a day" : "");
  g_autofree char *folder = g_shell_quote (work_tree);
  g_autofree char *name = g_shell_quote (branch ?: "");
  if (branch != NULL)
    dfs_say ("The sandbox %s is kept%s. To try again: differently pull %s --branch %s -C %s --rm",
             label, term, label, name, folder);
  else
    dfs_say ("The sandbox %s is kept%s; 'differently rm %s' deletes it.", label, term, label);
}
