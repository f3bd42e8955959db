#include "cli/project/pull.h"

#include <fcntl.h>

#include "base/config/files.h"
#include "cli/command.h"
#include "cli/project/branch.h"
#include "cli/project/commit.h"
#include "cli/project/guard.h"
#include "cli/project/survey.h"
#include "pool/audit/log.h"

enum
{
  PACK_COUNT_OFFSET = 8,
  MAX_LOOSE_OBJECTS = 100, /* as for git fetch */
};

/* Held from the choice of a branch until it is made. */
static GMutex branch_lock;

void
dfs_pull_result_clear (DfsPullResult *self)
{
  g_clear_pointer (&self->summary, g_free);
  g_clear_pointer (&self->notices, g_ptr_array_unref);
}

void
dfs_pull_result_print (const DfsPullResult *self, FILE *out)
{
  fputs (self->summary, out);
  fflush (out);
  for (guint i = 0; i < self->notices->len; i++)
    dfs_say ("%s.", (char *) self->notices->pdata[i]);
}

/* Writes the objects that the work needs to @pack, and has git check each of them and its links. */
static gboolean
make_checked_pack (const DfsWork *work, const char *pack, GError **error)
{
  char *revisions = g_strconcat (work->tip, "\n^", work->manifest->base, "\n", NULL);
  DfsGitCall call = dfs_scratch_call (work->scratch, "collect the sandbox's objects");
  g_autoptr (GBytes) input = call.input = g_bytes_new_take (revisions, strlen (revisions));
  call.output_file = pack;
  const DfsGitCall check = dfs_scratch_call (work->scratch, "accept the sandbox's objects");
  return dfs_git_take_success (
             dfs_git_run (&call, DFS_GIT_ARGV ("pack-objects", "-q", "--revs", "--stdout"),
                          work->cancellable, error))
         && dfs_git_take_success (dfs_git_run (
             &check, DFS_GIT_ARGV ("index-pack", "--strict", pack), work->cancellable, error));
}

static gboolean
store_pack (const DfsWork *work, const char *pack, GError **error)
{
  guint32 count = 0;
  g_auto (DfsFd) fd = open (pack, O_RDONLY | O_CLOEXEC);
  gboolean is_small = fd >= 0 && pread (fd, &count, sizeof count, PACK_COUNT_OFFSET) == sizeof count
                      && GUINT32_FROM_BE (count) <= MAX_LOOSE_OBJECTS;
  DfsGitCall call = dfs_repository_call (work->repository, "store the sandbox's objects");
  call.input_file = pack;
  return dfs_git_take_success (dfs_git_run (&call,
                                            is_small ? DFS_GIT_ARGV ("unpack-objects", "-q")
                                                     : DFS_GIT_ARGV ("index-pack", "--stdin"),
                                            work->cancellable, error));
}

static gboolean
make_branch (const DfsWork *work, const char *wanted, DfsBranch *branch, GError **error)
{
  g_autofree char *pack = g_build_filename (work->scratch->path, "work.pack", NULL);
  gboolean has_work = !g_str_equal (work->tip, work->manifest->base);
  if (!dfs_guard_branch (work, error) || (has_work && !make_checked_pack (work, pack, error)))
    return FALSE;
  DFS_LOCK (&branch_lock);
  g_autoptr (DfsPulls) pulls = dfs_pulls_load (work->sandbox, work->inventory->push);
  if (!dfs_branch_choose (branch, wanted, work, pulls, error))
    return FALSE;
  gboolean moves = g_strcmp0 (branch->old, branch->commit) != 0;
  if (moves
      && ((has_work && !store_pack (work, pack, error)) || !dfs_branch_move (branch, work, error)))
    return FALSE;
  /* A branch that merely has the same commit is not this sandbox's to replace later. */
  gboolean owns = moves || dfs_pulls_has_branch (pulls, branch->name, branch->commit);
  return dfs_pulls_add (pulls, work->inventory, work->changed, work->head, branch->name,
                        owns ? branch->commit : NULL, error);
}

/* Returns: (transfer full): the sandbox's refs whose commits the user's repository may lack */
static GPtrArray *
list_other_branches (const DfsWork *work)
{
  GPtrArray *missing = g_ptr_array_new ();
  g_autoptr (GPtrArray) refs = dfs_path_table_sort (work->inventory->refs);
  g_autoptr (GPtrArray) asked = g_ptr_array_new ();
  GString *ids = g_string_new (NULL);
  for (guint i = 0; i < refs->len; i++)
    {
      const char *id = g_hash_table_lookup (work->inventory->refs, refs->pdata[i]);
      if (!dfs_is_object_id (id) || g_str_equal (id, work->head)
          || g_str_equal (id, work->manifest->base))
        continue;
      g_string_append_printf (ids, "%s\n", id);
      g_ptr_array_add (asked, refs->pdata[i]);
    }
  g_autofree char *objects = g_build_filename (work->repository->common_dir, "objects", NULL);
  DfsGitCall call = dfs_scratch_call (work->scratch, "look for commits");
  g_autoptr (GBytes) input = call.input = g_string_free_to_bytes (ids);
  call.object_dir = objects;
  g_autofree char *answers = asked->len > 0 ? dfs_git_take_text (dfs_git_run (
                                 &call, DFS_GIT_ARGV ("cat-file", "--batch-check"), NULL, NULL))
                                            : NULL;
  g_auto (GStrv) lines = g_strsplit (answers ?: "", "\n", -1);
  gboolean is_answered = g_strv_length (lines) == asked->len;
  for (guint i = 0; i < asked->len; i++)
    if (!is_answered || g_str_has_suffix (lines[i], " missing"))
      g_ptr_array_add (missing, asked->pdata[i]);
  return missing;
}

static void G_GNUC_PRINTF (2, 3) add_notice (DfsPullResult *result, const char *format, ...)
{
  va_list args;
  va_start (args, format);
  g_ptr_array_add (result->notices, g_strdup_vprintf (format, args));
  va_end (args);
}

static void
add_notices (DfsPullResult *result, const DfsWork *work, const char *wanted,
             const DfsBranch *branch)
{
  const DfsManifest *manifest = work->manifest;
  if (branch->why != NULL)
    add_notice (result, "The branch %s %s, so the work is on %s", wanted, branch->why,
                branch->name);
  if (*manifest->head == '\0')
    add_notice (result,
                "%s starts from your uncommitted files, which became %.12s. Before you merge, make "
                "that your first commit with 'git reset %.12s'",
                branch->name, manifest->base, manifest->base);
  else if (!g_str_equal (manifest->head, manifest->base))
    add_notice (result,
                "%s starts from the changes that were uncommitted at the push (%.12s). Commit "
                "those changes before you merge it",
                branch->name, manifest->base);

  guint n_harmless = result->notices->len;
  g_autoptr (GPtrArray) others = list_other_branches (work);
  g_autofree char *branches = dfs_paths_summarize (others);
  g_autofree char *files = dfs_paths_summarize (work->in_submodules);
  if (others->len > 0)
    add_notice (result,
                "%s lacks the commits of the sandbox's %s. Switch to such a branch or apply the "
                "stash there, and pull that to another branch",
                branch->name, branches);
  if (work->in_submodules->len > 0)
    add_notice (result,
                "%s lacks the changes within submodules: %s. Get them with 'differently cp'",
                branch->name, files);
  if (work->inventory->odd_dot_git)
    add_notice (result,
                "%s has the sandbox's files but not its commits, since its .git is not a plain "
                "folder of refs. Get them with 'git fetch differently::POOL/NAME'",
                branch->name);
  if (work->inventory->is_unfinished)
    add_notice (result,
                "%s lacks the rest of the sandbox's unfinished merge or rebase. Finish or abort "
                "it there, and pull again",
                branch->name);
  result->is_partial = result->notices->len > n_harmless;
}

static char *
summarize (const DfsWork *work, const DfsBranch *branch)
{
  g_autofree char *label = dfs_label_sandbox (work->sandbox);
  GString *text = g_string_new (NULL);
  g_string_printf (text, "%s -> %s (%.12s", label, branch->name, branch->commit);
  if (g_strcmp0 (branch->old, branch->commit) == 0)
    g_string_append (text, ", up to date");
  else if (branch->replaces)
    g_string_append_printf (text, ", in place of %.12s", branch->old);
  g_auto (GStrv) argv = dfs_work_diff_argv (work, (const char *const[]){ "--stat", NULL }, NULL);
  const DfsGitCall call = dfs_scratch_call (work->scratch, "count the changes");
  g_autofree char *stat =
      dfs_git_take_text (dfs_git_run (&call, (const char *const *) argv, work->cancellable, NULL));
  g_string_append_printf (text, ")\n%s\n",
                          stat == NULL    ? ""
                          : *stat != '\0' ? stat
                                          : " no changes");
  return g_string_free (text, FALSE);
}

static gboolean
pull (DfsWork *work, const char *wanted, DfsBranch *branch, GError **error)
{
  g_autofree char *label = dfs_label_sandbox (work->sandbox);
  if (work->inventory->push == NULL)
    {
      dfs_fail (error, DFS_ERROR_INVALID_STATE,
                "Start with 'differently push', or get a repository that was made there with "
                "'git fetch differently::POOL/NAME'",
                "Nothing was pushed to %s, so there is no commit to count its work from", label);
      return FALSE;
    }
  if (dfs_work_fetch (work, error) && dfs_work_commit (work, error)
      && make_branch (work, wanted, branch, error))
    return TRUE;
  g_prefix_error (error, "Nothing was pulled from %s. ", label);
  return FALSE;
}

gboolean
dfs_pull (const DfsRepository *repository, DfsSandbox *sandbox, const char *branch,
          DfsPullResult *out_result, GCancellable *cancellable, GError **error)
{
  g_autofree char *wanted = branch != NULL
                                ? g_strdup (branch)
                                : g_strconcat ("sandbox/", dfs_sandbox_get_name (sandbox), NULL);
  if (!dfs_branch_check_name (wanted, error))
    return FALSE;
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsInventory) inventory = dfs_survey (sandbox, cancellable, &failure);
  g_auto (DfsWork) work = { sandbox, repository, inventory, .cancellable = cancellable };
  g_auto (DfsBranch) made = { 0 };
  gboolean pulled = inventory != NULL && pull (&work, wanted, &made, &failure);

  json_object *members = json_object_new_object ();
  dfs_json_set_string (members, "path", repository->work_tree);
  dfs_json_set_string (members, "branch", made.name ?: wanted);
  if (pulled)
    {
      dfs_json_set_string (members, "commit", made.commit);
      dfs_json_set_int (members, "files", work.changed->len);
    }
  dfs_audit (dfs_sandbox_get_provider (sandbox), dfs_sandbox_get_name (sandbox), DFS_AUDIT_ACTIONS,
             "pull", members, failure);
  if (!pulled)
    return dfs_propagate (error, &failure);
  out_result->summary = summarize (&work, &made);
  out_result->notices = g_ptr_array_new_with_free_func (g_free);
  add_notices (out_result, &work, wanted, &made);
  return TRUE;
}
