/* differently pull. */
#include "cli/project/pull.h"
#include "cli/interrupt.h"
#include "cli/project/branch.h"
#include "cli/project/project.h"
#include "cli/target.h"

#include <stdio.h>

typedef struct
{
  char *folder; /* these two are nullable */
  char *branch;
  gboolean removes;
  DfsRepository *repository;
  GCancellable *cancellable;
} Options;

static void
options_clear (Options *self)
{
  g_free (self->folder);
  g_free (self->branch);
  g_clear_pointer (&self->repository, dfs_repository_free);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Options, options_clear)

typedef struct
{
  DfsTarget target;
  const Options *options;
  DfsSandbox *sandbox;
  DfsPullResult result;
  GError *error;
} Pull;

static void
pull_free (gpointer data)
{
  g_autofree Pull *self = data;
  dfs_target_clear (&self->target);
  dfs_pull_result_clear (&self->result);
  g_clear_error (&self->error);
}

static gpointer
run_pull (gpointer data)
{
  Pull *self = data;
  const Options *options = self->options;
  self->sandbox = dfs_target_open_sandbox (&self->target, options->cancellable, &self->error);
  if (self->sandbox != NULL
      && dfs_pull (options->repository, self->sandbox, options->branch, &self->result,
                   options->cancellable, &self->error)
      && options->removes && !self->result.is_partial)
    dfs_target_remove (&self->target, &self->error);
  return NULL;
}

static gboolean
report (Pull *self)
{
  gboolean pulled = self->result.summary != NULL;
  if (pulled)
    dfs_pull_result_print (&self->result, stdout);
  if (self->error != NULL)
    dfs_complain (self->error);
  if (self->options->removes && self->sandbox != NULL && (!pulled || self->result.is_partial))
    dfs_project_keep (self->sandbox, self->options->repository->work_tree, NULL);
  g_clear_pointer (&self->sandbox, dfs_sandbox_unref);
  return self->error == NULL;
}

static int
pull_all (GPtrArray *all, Options *options)
{
  g_autoptr (GError) error = NULL;
  options->cancellable = dfs_interrupt_catch (&error);
  if (options->cancellable != NULL)
    options->repository =
        dfs_repository_open (options->folder ?: ".", options->cancellable, &error);
  if (options->repository == NULL || !dfs_targets_open (all, &error))
    return dfs_complain (error);
  for (guint i = 0; i < all->len; i++)
    ((Pull *) all->pdata[i])->options = options;
  dfs_for_each_at_once (all, run_pull);
  int status = EXIT_SUCCESS;
  for (guint i = 0; i < all->len; i++)
    if (!report (all->pdata[i]))
      status = EXIT_FAILURE;
  return status;
}

static int
pull_main (const DfsCommand *self, char **args)
{
  g_auto (Options) options = { 0 };
  const GOptionEntry entries[] = {
    { "branch", 'b', 0, G_OPTION_ARG_FILENAME, &options.branch,
      "The branch to make (default: sandbox/NAME)", "BRANCH" },
    { "directory", 'C', 0, G_OPTION_ARG_FILENAME, &options.folder,
      "Make it in the repository of DIR", "DIR" },
    { "rm", 0, 0, G_OPTION_ARG_NONE, &options.removes,
      "Delete the sandbox if all of its work is pulled", NULL },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 1, G_MAXUINT);
  g_autoptr (GPtrArray) all = g_ptr_array_new_with_free_func (pull_free);
  if (words == NULL || !dfs_targets_parse (all, sizeof (Pull), self, words))
    return DFS_EXIT_USAGE;
  if (options.branch != NULL && all->len > 1)
    return dfs_command_misused (self, "--branch takes one sandbox; without it, each gets its own");
  g_autoptr (GError) error = NULL;
  if (options.branch != NULL && !dfs_branch_check_name (options.branch, &error))
    return dfs_command_misused (self, "%s", error->message);
  return pull_all (all, &options);
}

const DfsCommand dfs_command_pull = {
  .name = "pull",
  .synopsis = "POOL/NAME... [--branch BRANCH] [--rm]",
  .summary = "Make a branch of each sandbox's work since the push",
  .examples = "  differently pull gcp/job1 gcp/job2 && git merge sandbox/job1\n"
              "  differently pull docker/a --branch agent/fix\n",
  .main = pull_main,
};
