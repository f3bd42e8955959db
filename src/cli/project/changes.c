#include "cli/project/changes.h"

#include "cli/command.h"
#include "cli/project/commit.h"
#include "cli/project/guard.h"

/* As with two arguments, a glob is for a name, or with a '/' for a path. */
static GStrv
make_pathspecs (char **excludes)
{
  g_autoptr (GStrvBuilder) pathspecs = g_strv_builder_new ();
  for (; excludes != NULL && *excludes != NULL; excludes++)
    {
      const char *glob = *excludes;
      g_autofree char *bare = g_strdup (glob + (g_str_has_prefix (glob, "./") ? 2 : *glob == '/'));
      gboolean is_anchored = !g_str_equal (bare, glob);
      if (g_str_has_suffix (bare, "/"))
        bare[strlen (bare) - 1] = '\0';
      gboolean is_path = is_anchored || strchr (bare, '/') != NULL;
      g_autofree char *itself =
          g_strconcat (is_path ? ":(exclude)" : ":(exclude,glob)**/", bare, NULL);
      g_autofree char *below = g_strconcat (itself, "/**", NULL);
      g_strv_builder_add_many (pathspecs, itself, below, NULL);
    }
  return g_strv_builder_end (pathspecs);
}

GBytes *
dfs_project_diff (DfsSandbox *sandbox, DfsInventory *inventory, const DfsDiffOptions *options,
                  GCancellable *cancellable, GError **error)
{
  const char *state_dir = dfs_sandbox_get_provider (sandbox)->state_dir;
  g_autoptr (DfsRepository) repository =
      dfs_repository_find (inventory->project, state_dir, cancellable, error);
  if (repository == NULL)
    return NULL;
  g_auto (DfsWork)
      work = { sandbox, repository, inventory, options->no_ignore, .cancellable = cancellable };
  g_auto (GStrv) pathspecs = make_pathspecs (options->excludes);
  gboolean is_patch = !options->names_only && !options->stat;
  if (!dfs_work_fetch (&work, error) || !dfs_work_commit (&work, error)
      || (is_patch && !dfs_guard_patch (&work, pathspecs, error)))
    return NULL;
  g_autofree char *left_out = dfs_paths_summarize (work.in_submodules);
  if (work.in_submodules->len > 0)
    dfs_say ("This leaves out the changes within submodules: %s.", left_out);

  const char *const format[] = { is_patch        ? "--binary"
                                 : options->stat ? "--stat"
                                                 : "--name-status",
                                 "--no-renames", NULL };
  g_auto (GStrv) argv = dfs_work_diff_argv (&work, format, pathspecs);
  DfsGitCall call = dfs_scratch_call (work.scratch, "compare the files");
  call.limits_time_and_output = TRUE;
  call.remedy = "Leave out large files with --exclude, or use 'differently pull'";
  return dfs_git_run (&call, (const char *const *) argv, cancellable, error);
}
