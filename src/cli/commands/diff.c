/* differently diff. */
#include "base/config/files.h"
#include "base/sort.h"
#include "cli/diff/git.h"
#include "cli/diff/ignore.h"
#include "cli/diff/patch.h"
#include "cli/diff/repositories.h"
#include "cli/interrupt.h"
#include "cli/mount-link.h"
#include "cli/project/changes.h"
#include "cli/project/survey.h"
#include "cli/target.h"
#include "cli/workspace.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

enum
{
  EXIT_DIFFERENT = 1,
  EXIT_TROUBLE = 2,
  SNAPSHOT_TTL = 30 * 60,
};

typedef struct
{
  DfsDiffSide side;
  DfsTarget target; /* has no pool_name for a folder */
  DfsWorkspace *workspace;
  char **excludes;
  GPtrArray *findings;        /* nullable: of its survey */
  GPtrArray *ignored_folders; /* nullable */
  GPtrArray *wanted;          /* the paths to fetch */
  GCancellable *cancellable;
  GError *error;
} Operand;

static void
operand_clear (Operand *self)
{
  g_autoptr (GError) error = NULL;
  if (self->workspace != NULL && !dfs_workspace_close (self->workspace, &error))
    dfs_complain (error);
  g_clear_pointer (&self->workspace, dfs_workspace_free);
  g_clear_pointer (&self->side.entries, g_hash_table_unref);
  dfs_diff_folder_clear (&self->side.folder);
  g_clear_pointer (&self->findings, g_ptr_array_unref);
  g_clear_pointer (&self->ignored_folders, g_ptr_array_unref);
  g_clear_error (&self->error);
  dfs_target_clear (&self->target);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Operand, operand_clear)

static gboolean
parse_operand (Operand *self, const DfsCommand *command, const char *word)
{
  self->side.label = word;
  if (dfs_word_names_a_pool (word))
    return dfs_target_parse (&self->target, command, word,
                             DFS_TARGET_SANDBOX | DFS_TARGET_SNAPSHOT);
  if (g_file_test (word, G_FILE_TEST_IS_DIR))
    return TRUE;
  dfs_command_misused (command, "'%s' is not POOL/NAME, POOL/@SNAPSHOT or a folder", word);
  return FALSE;
}

/* @other: (nullable): whose pool is open */
static gboolean
open_operand (Operand *self, const Operand *other, GError **error)
{
  DfsTarget *target = &self->target;
  if (target->pool_name == NULL)
    return dfs_diff_folder_init (&self->side.folder, self->side.label, error);
  if (other != NULL && g_strcmp0 (other->target.pool_name, target->pool_name) == 0)
    target->pool = dfs_pool_ref (other->target.pool);
  else if (!dfs_target_open_for_use (target, error))
    return FALSE;
  const DfsWorkspaceOptions snapshot = { .prefix = "diff",
                                         .from = target->name,
                                         .ttl = SNAPSHOT_TTL };
  const DfsWorkspaceOptions sandbox = { .name = target->name };
  self->workspace =
      dfs_workspace_new (target->pool, target->kind == DFS_TARGET_SNAPSHOT ? &snapshot : &sandbox);
  return TRUE;
}

static gpointer
reach (gpointer data)
{
  Operand *self = data;
  if (self->workspace != NULL)
    self->side.sandbox =
        dfs_workspace_get_sandbox (self->workspace, self->cancellable, &self->error);
  if (self->side.sandbox != NULL)
    dfs_mount_link_sync (self->side.sandbox, self->cancellable, &self->error);
  return NULL;
}

static gpointer
describe (gpointer data)
{
  Operand *self = data;
  dfs_diff_side_describe (&self->side, self->excludes, self->ignored_folders, self->cancellable,
                          &self->error);
  return NULL;
}

static gpointer
fetch (gpointer data)
{
  Operand *self = data;
  dfs_diff_side_fetch (&self->side, self->wanted, self->cancellable, &self->error);
  return NULL;
}

static gboolean
on_both (Operand *old, Operand *new, GThreadFunc func, GError **error)
{
  g_autoptr (GPtrArray) both = g_ptr_array_new ();
  g_ptr_array_add (both, old);
  g_ptr_array_add (both, new);
  dfs_for_each_at_once (both, func);
  return (old->error == NULL && new->error == NULL)
         || dfs_propagate (error, old->error != NULL ? &old->error : &new->error);
}

static gboolean
has_same_content (const DfsDiffEntry *old, const DfsDiffEntry *new)
{
  return old != NULL && new != NULL &&S_ISLNK (old->mode) == S_ISLNK (new->mode)
         && (S_ISLNK (old->mode) ? g_bytes_equal (old->content, new->content)
                                 : g_str_equal (old->sum, new->sum));
}

/* Returns: (transfer container): the paths that differ */
static GPtrArray *
find_changes (GHashTable *before, GHashTable *after)
{
  GPtrArray *paths = g_ptr_array_new ();
  GHashTable *sides[] = { before, after };
  for (gsize i = 0; i < G_N_ELEMENTS (sides); i++)
    {
      GHashTableIter iter;
      g_hash_table_iter_init (&iter, sides[i]);
      for (gpointer path; g_hash_table_iter_next (&iter, &path, NULL);)
        {
          const DfsDiffEntry *old = g_hash_table_lookup (before, path);
          const DfsDiffEntry *new = g_hash_table_lookup (after, path);
          gboolean same =
              old != NULL && new != NULL && old->mode == new->mode &&has_same_content (old, new);
          if ((sides[i] == after && old != NULL) || same)
            continue;
          g_ptr_array_add (paths, path);
        }
    }
  dfs_sort_strings (paths);
  return paths;
}

static void
print_status (const char *path, const DfsDiffEntry *old, const DfsDiffEntry *new)
{
  if (old == NULL || new == NULL)
    fputs (old == NULL ? "A\t" : "D\t", stdout);
  else
    fputs (S_ISLNK (old->mode) != S_ISLNK (new->mode) ? "T\t" : "M\t", stdout);
  dfs_patch_print_name ("", path);
  putchar ('\n');
}

/* The new side's files make the patch, so its sandbox decides. If it is the user's own folder, the
 * old side's does, since a patch can be applied in reverse. */
static gboolean
trusts_git (const Operand *old, const Operand *new)
{
  const DfsDiffSide *sides[] = { &new->side, &old->side };
  for (gsize i = 0; i < G_N_ELEMENTS (sides); i++)
    if (sides[i]->sandbox != NULL)
      return dfs_sandbox_trusts_git (sides[i]->sandbox);
    else if (sides[i]->folder.mountpoint != NULL)
      return dfs_diff_folder_trusts_git (&sides[i]->folder);
  return TRUE;
}

static gboolean
survey (Operand *self, DfsSurveyParts parts, GError **error)
{
  self->findings = dfs_diff_survey (&self->side, parts, self->side.folder.prefix ?: "",
                                    self->cancellable, error);
  return self->findings != NULL;
}

/* Also finds the ignored folders of both sides, which then need not be read. */
static DfsIgnoreRules *
load_rules (Operand *old, Operand *new, GError **error)
{
  const DfsDiffFolder *folder = &old->side.folder;
  g_autofree char *excludes_file =
      folder->path != NULL ? dfs_diff_folder_get_excludes_file (folder, old->cancellable) : NULL;
  g_autoptr (DfsIgnoreRules) rules = dfs_ignore_rules_new (old->findings, folder->prefix ?: "",
                                                           excludes_file, old->cancellable, error);
  if (rules == NULL || !survey (new, DFS_SURVEY_FOLDERS, error))
    return NULL;
  old->ignored_folders = dfs_ignore_rules_select_folders (rules, old->findings, error);
  if (old->ignored_folders != NULL)
    new->ignored_folders = dfs_ignore_rules_select_folders (rules, new->findings, error);
  return new->ignored_folders != NULL ? g_steal_pointer (&rules) : NULL;
}

/* Returns: (transfer container): the paths that differ, and that git does not ignore */
static GPtrArray *
list_changes (Operand *old, Operand *new, const DfsDiffOptions *options, GError **error)
{
  gboolean guards = !options->names_only && !options->stat && !trusts_git (old, new);
  DfsSurveyParts parts = (options->no_ignore ? 0 : DFS_SURVEY_RULES | DFS_SURVEY_FOLDERS)
                         | (guards ? DFS_SURVEY_REPOSITORIES : 0);
  if (parts != 0 && !survey (old, parts, error))
    return NULL;
  gboolean ignores = !options->no_ignore && dfs_ignore_rules_exist (old->findings);
  g_autoptr (DfsIgnoreRules) rules = ignores ? load_rules (old, new, error) : NULL;
  if ((ignores && rules == NULL) || !on_both (old, new, describe, error))
    return NULL;

  g_autoptr (GPtrArray) all = find_changes (old->side.entries, new->side.entries);
  g_autoptr (GHashTable) ignored = ignores ? dfs_ignore_rules_select (rules, all, error) : NULL;
  if (ignores && ignored == NULL)
    return NULL;
  g_autoptr (GPtrArray) paths = g_ptr_array_new ();
  for (guint i = 0; i < all->len; i++)
    if (!ignores || !g_hash_table_contains (ignored, all->pdata[i]))
      g_ptr_array_add (paths, all->pdata[i]);
  if (guards
      && !dfs_diff_check_repositories (old->findings, paths, new->side.entries, DFS_CARRIER_PATCH,
                                       error))
    return NULL;
  return g_steal_pointer (&paths);
}

static gboolean
fetch_changed_content (Operand *old, Operand *new, GPtrArray *paths, GError **error)
{
  g_autoptr (GPtrArray) wanted = old->wanted = new->wanted = g_ptr_array_new ();
  for (guint i = 0; i < paths->len; i++)
    if (!has_same_content (g_hash_table_lookup (old->side.entries, paths->pdata[i]),
                           g_hash_table_lookup (new->side.entries, paths->pdata[i])))
      g_ptr_array_add (wanted, paths->pdata[i]);
  return on_both (old, new, fetch, error);
}

static gboolean
print_changes (Operand *old, Operand *new, GPtrArray *paths, const DfsDiffOptions *options,
               GError **error)
{
  g_autofree char *prefix =
      options->names_only || options->stat || old->side.sandbox != NULL
          ? g_strdup ("")
          : dfs_diff_folder_get_patch_prefix (&old->side.folder, old->cancellable);
  for (guint i = 0; i < paths->len && !ferror (stdout); i++)
    {
      const DfsDiffEntry *before = g_hash_table_lookup (old->side.entries, paths->pdata[i]);
      const DfsDiffEntry *after = g_hash_table_lookup (new->side.entries, paths->pdata[i]);
      g_autofree char *path = g_strconcat (prefix, paths->pdata[i], NULL);
      if (options->names_only)
        print_status (path, before, after);
      else if (g_cancellable_set_error_if_cancelled (old->cancellable, error)
               || !dfs_patch_print (path, before, after, error))
        return FALSE;
    }
  return TRUE;
}

/* Takes @text, which is nullable. */
static gboolean
print_bytes (GBytes *text)
{
  g_autoptr (GBytes) taken = text;
  if (taken != NULL && g_bytes_get_size (taken) > 0)
    fwrite (g_bytes_get_data (taken, NULL), 1, g_bytes_get_size (taken), stdout);
  return taken != NULL;
}

/* The patch goes to a file in place of stdout, and git counts its lines. */
static gboolean
print_stat (Operand *old, Operand *new, GPtrArray *paths, const DfsDiffOptions *options,
            GError **error)
{
  g_auto (DfsFd) out = dup (STDOUT_FILENO);
  g_auto (DfsFd) patch = memfd_create ("patch", MFD_CLOEXEC);
  if (out < 0 || patch < 0 || dup2 (patch, STDOUT_FILENO) < 0)
    return dfs_fail_errno (error, errno, "Cannot make a temporary file");
  gboolean printed = print_changes (old, new, paths, options, error);
  fflush (stdout);
  dup2 (out, STDOUT_FILENO);
  g_autofree char *path = g_strdup_printf ("/proc/self/fd/%d", patch);
  const DfsGitCall call = {
    .folder = "/", .input_file = path, .purpose = "count the changes", .remedy = "Use --name-status"
  };
  return printed
         && print_bytes (
             dfs_git_run (&call, DFS_GIT_ARGV ("apply", "--stat"), old->cancellable, error));
}

static int
finish_output (gboolean differs, GError **error)
{
  if (fflush (stdout) == 0 && !ferror (stdout))
    return differs ? EXIT_DIFFERENT : EXIT_SUCCESS;
  if (errno == EPIPE)
    dfs_interrupt (SIGPIPE);
  else
    dfs_fail_errno (error, errno, "Cannot write to stdout");
  clearerr (stdout);
  return EXIT_TROUBLE;
}

/* Both are open. */
static int
compare (Operand *old, Operand *new, const DfsDiffOptions *options, GError **error)
{
  g_autoptr (GPtrArray) paths =
      on_both (old, new, reach, error) ? list_changes (old, new, options, error) : NULL;
  if (paths == NULL || (!options->names_only && !fetch_changed_content (old, new, paths, error)))
    return EXIT_TROUBLE;
  return (options->stat && paths->len > 0 ? print_stat : print_changes) (old, new, paths, options,
                                                                         error)
             ? finish_output (paths->len > 0, error)
             : EXIT_TROUBLE;
}

/* @new is open, and @old is for the snapshot that it came from. */
static int
compare_with_origin (Operand *old, Operand *new, const DfsDiffOptions *options, GError **error)
{
  DfsSandbox *sandbox = dfs_workspace_get_sandbox (new->workspace, new->cancellable, error);
  g_autoptr (DfsInventory) inventory =
      sandbox != NULL ? dfs_survey (sandbox, new->cancellable, error) : NULL;
  if (inventory == NULL)
    return EXIT_TROUBLE;
  if (inventory->push != NULL)
    {
      GBytes *text = dfs_project_diff (sandbox, inventory, options, new->cancellable, error);
      gboolean differs = text != NULL && g_bytes_get_size (text) > 0;
      return print_bytes (text) ? finish_output (differs, error) : EXIT_TROUBLE;
    }
  g_autoptr (json_object) origin = dfs_sandbox_load (sandbox, DFS_MEMBER_ORIGIN);
  if (origin == NULL)
    {
      dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                "Name what to compare it with, as in 'differently diff . POOL/NAME'",
                "Nothing was pushed to %s, and it came from no snapshot", new->side.label);
      return EXIT_TROUBLE;
    }
  old->target = (DfsTarget){ .kind = DFS_TARGET_SNAPSHOT,
                             .pool_name = g_strdup (new->target.pool_name),
                             .name = g_strdup (json_object_get_string (origin)) };
  old->side.label = old->target.name;
  return open_operand (old, new, error) ? compare (old, new, options, error) : EXIT_TROUBLE;
}

static int
diff_main (const DfsCommand *self, char **args)
{
  DfsDiffOptions options = { 0 };
  g_auto (GStrv) excludes = NULL;
  const GOptionEntry entries[] = {
    { "name-status", 0, 0, G_OPTION_ARG_NONE, &options.names_only,
      "Print only A, D, M or T and each path", NULL },
    { "stat", 0, 0, G_OPTION_ARG_NONE, &options.stat,
      "Print only how many lines differ in each file", NULL },
    { "no-ignore", 0, 0, G_OPTION_ARG_NONE, &options.no_ignore,
      "Also compare what git ignores in A", NULL },
    { "exclude", 'x', 0, G_OPTION_ARG_FILENAME_ARRAY, &excludes,
      "Leave out names that match, or paths if it has a '/'; may be repeated", "GLOB" },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 1, 2);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  if (options.names_only && options.stat)
    return dfs_command_misused (self, "Give either --name-status or --stat");
  options.excludes = excludes;
  /* The second may use the first one's pool, and so ends first. */
  g_auto (Operand) first = { .excludes = excludes, .side.label = words[0] };
  g_auto (Operand) second = { .excludes = excludes };
  gboolean has_two = words[1] != NULL;
  if (has_two ? !parse_operand (&first, self, words[0]) || !parse_operand (&second, self, words[1])
              : !dfs_target_parse (&first.target, self, words[0], DFS_TARGET_SANDBOX))
    return DFS_EXIT_USAGE;
  g_autoptr (GError) error = NULL;
  int status = EXIT_TROUBLE;
  first.cancellable = second.cancellable = dfs_interrupt_catch (&error);
  if (first.cancellable != NULL && open_operand (&first, NULL, &error)
      && (!has_two || open_operand (&second, &first, &error)))
    status = has_two ? compare (&first, &second, &options, &error)
                     : compare_with_origin (&second, &first, &options, &error);
  if (error != NULL)
    dfs_complain (error);
  return status;
}

const DfsCommand dfs_command_diff = {
  .name = "diff",
  .synopsis = "[--name-status | --stat] [--no-ignore] [--exclude GLOB]... POOL/NAME | A B",
  .summary = "Show a sandbox's work, or what differs between two trees, as a patch",
  .examples = "  differently diff gcp/job1 --stat\n"
              "  differently diff gcp/@prepared gcp/job1\n"
              "  differently diff . gcp/job1 | git apply\n",
  .main = diff_main,
};
