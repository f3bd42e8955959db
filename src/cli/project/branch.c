#include "cli/project/branch.h"

#include "base/report.h"
#include "cli/project/survey.h"

#define HEADS "refs/heads/"
#define CHECKED_OUT "is checked out"

/* What dfs_branch_choose() asks about each branch. */
#define FORMAT                                                                                     \
  "--format=%(refname)%00%(objectname)%00%(tree)%00%(parent)%00%(worktreepath)%(symref)%00"
enum
{
  FIELD_NAME,
  FIELD_COMMIT,
  FIELD_TREE,
  FIELD_PARENTS,
  FIELD_USE,
  N_FIELDS,
};

void
dfs_branch_clear (DfsBranch *self)
{
  g_clear_pointer (&self->name, g_free);
  g_clear_pointer (&self->old, g_free);
  g_clear_pointer (&self->commit, g_free);
}

gboolean
dfs_branch_check_name (const char *name, GError **error)
{
  if (!g_regex_match_simple ("^(-|@\\z|HEAD\\z)|(^|/)(\\.|/|\\z)|\\.\\.|\\.lock(/|\\z)|\\.\\z|@\\{"
                             "|[\\x00-\\x20\\x7f~^:?*[\\\\]",
                             name, G_REGEX_RAW, 0))
    return TRUE;
  g_autofree char *shown = dfs_printable (name);
  return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Name a branch such as agent/fix",
                   "git allows no branch named '%s'", shown);
}

/* Returns: (nullable): the fields of the branch @ref */
static char **
find_branch (GPtrArray *fields, const char *ref)
{
  for (guint i = 0; i + N_FIELDS <= fields->len; i += N_FIELDS)
    if (g_str_equal (g_strchug (fields->pdata[i + FIELD_NAME]), ref))
      return (char **) fields->pdata + i;
  return NULL;
}

/* An earlier pull's commit of the same uncommitted work differs only in its date. */
static gboolean
has_the_work (char **branch, const DfsWork *work)
{
  return g_str_equal (branch[FIELD_COMMIT], work->tip)
         || (!g_str_equal (work->tip, work->head) && g_str_equal (branch[FIELD_TREE], work->tree)
             && g_str_has_prefix (branch[FIELD_PARENTS], work->head));
}

/* Sets @out_why to why the existing @branch cannot take the work, or to %NULL. */
static gboolean
judge (DfsBranch *self, char **branch, const DfsWork *work, const DfsPulls *pulls,
       const char **out_why, GError **error)
{
  const char *old = branch[FIELD_COMMIT];
  *out_why = *branch[FIELD_USE] != '\0' ? CHECKED_OUT : NULL;
  if (*out_why != NULL)
    return TRUE;
  DfsGitCall call = dfs_scratch_call (work->scratch, "compare the branch with the sandbox's work");
  call.may_say_none = TRUE;
  g_autofree char *common = dfs_git_take_text (
      dfs_git_run (&call, DFS_GIT_ARGV ("merge-base", old, work->tip), work->cancellable, error));
  self->replaces = g_strcmp0 (common, old) != 0;
  if (self->replaces && !dfs_pulls_has_branch (pulls, self->name, old))
    *out_why = "has other commits";
  return common != NULL;
}

gboolean
dfs_branch_choose (DfsBranch *self, const char *wanted, const DfsWork *work, const DfsPulls *pulls,
                   GError **error)
{
  const DfsGitCall call = dfs_repository_call (work->repository, "list the branches");
  g_autofree char *first = g_strconcat (HEADS, wanted, NULL);
  g_autofree char *others = g_strconcat (first, "-*", NULL);
  g_autoptr (GPtrArray) fields = dfs_git_take_fields (dfs_git_run (
      &call, DFS_GIT_ARGV ("for-each-ref", FORMAT, first, others), work->cancellable, error));
  for (guint number = 1; fields != NULL; number++)
    {
      g_free (self->name);
      self->name = number == 1 ? g_strdup (wanted) : g_strdup_printf ("%s-%u", wanted, number);
      self->replaces = FALSE;
      g_autofree char *ref = g_strconcat (HEADS, self->name, NULL);
      char **branch = find_branch (fields, ref);
      gboolean is_done = branch != NULL && has_the_work (branch, work);
      /* A branch with no commit yet is checked out too. */
      const char *why =
          !is_done && g_strcmp0 (work->repository->branch, ref) == 0 ? CHECKED_OUT : NULL;
      if (branch != NULL && !is_done && !judge (self, branch, work, pulls, &why, error))
        return FALSE;
      if (why == NULL)
        {
          self->old = branch != NULL ? g_strdup (branch[FIELD_COMMIT]) : NULL;
          self->commit = g_strdup (is_done ? self->old : work->tip);
          return TRUE;
        }
      if (number == 1)
        self->why = why;
    }
  return FALSE;
}

gboolean
dfs_branch_move (const DfsBranch *self, const DfsWork *work, GError **error)
{
  DfsGitCall call = dfs_repository_call (work->repository, "make the branch");
  call.remedy = "Pull again, to another branch if need be";
  g_autofree char *ref = g_strconcat (HEADS, self->name, NULL);
  g_autofree char *label = dfs_label_sandbox (work->sandbox);
  g_autofree char *reason = g_strconcat ("differently pull ", label, NULL);
  return dfs_git_take_success (
      dfs_git_run (&call,
                   DFS_GIT_ARGV ("update-ref", "--create-reflog", "-m", reason, ref, self->commit,
                                 self->old ?: ""),
                   NULL, error));
}
