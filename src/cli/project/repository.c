#include "cli/project/repository.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/config/files.h"
#include "base/remove-tree.h"
#include "base/report.h"
#include "cli/diff/path.h"
#include "cli/project/inventory.h"
#include "provider/notes.h"

/* With these, git needs less than its limit of memory for any pack that git itself has made. */
#define SCRATCH_CONFIG "[core]\nbigFileThreshold = 128m\n[pack]\nthreads = 1\nwindowMemory = 256m\n"
#define NOTES "projects"

enum
{
  KEY_DIGITS = 32,
};

/* What open_at() asks git for. The last three are missing before the first commit. */
enum
{
  LINE_WORK_TREE,
  LINE_GIT_DIR,
  LINE_COMMON_DIR,
  LINE_FORMAT,
  LINE_HEAD,
  LINE_HEAD_TREE,
  LINE_BRANCH,
  N_LINES,
};

void
dfs_repository_free (DfsRepository *self)
{
  g_free (self->work_tree);
  g_free (self->git_dir);
  g_free (self->common_dir);
  g_free (self->key);
  g_free (self->head);
  g_free (self->head_tree);
  g_free (self->branch);
  g_free (self);
}

DfsGitCall
dfs_repository_call (const DfsRepository *self, const char *purpose)
{
  static const char *const env[] = { "GIT_NO_REPLACE_OBJECTS", "1", NULL };
  return (DfsGitCall){ .folder = self->work_tree,
                       .git_dir = self->git_dir,
                       .work_tree = self->work_tree,
                       .env = env,
                       .purpose = purpose };
}

char *
dfs_repository_read_file (const DfsRepository *self, const char *name)
{
  g_autofree char *path = g_build_filename (self->common_dir, name, NULL);
  char *text = NULL;
  return g_file_get_contents (path, &text, NULL, NULL) ? text : g_strdup ("");
}

static char *
make_key (const char *path)
{
  char *key = g_compute_checksum_for_string (G_CHECKSUM_SHA256, path, -1);
  key[KEY_DIGITS] = '\0';
  return key;
}

static char *
resolve_folder (const char *folder, GError **error)
{
  g_autofree char *inside = g_strconcat (folder, *folder != '\0' ? "/" : "", NULL);
  char *path = realpath (inside, NULL);
  if (path == NULL)
    dfs_fail_errno (error, errno, "Cannot open the folder %s", folder);
  return path;
}

static GStrv
describe (const char *path, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  g_autofree char *text = dfs_git_take_text (dfs_git_run (
      &(DfsGitCall){ .folder = path,
                     .purpose = "open the repository",
                     .remedy = "Use a folder in which 'git status' works" },
      DFS_GIT_ARGV ("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir",
                    "--git-common-dir", "--show-object-format", "--revs-only", "HEAD",
                    "HEAD^{tree}", "--symbolic-full-name", "HEAD"),
      cancellable, &failure));
  g_auto (GStrv) lines = text != NULL ? g_strsplit (text, "\n", -1) : NULL;
  if (failure != NULL && strstr (failure->message, "not a git repository (or any") != NULL)
    dfs_fail (error, DFS_ERROR_NOT_FOUND, "Run this in the repository that was pushed",
              "%s is not in a git repository", path);
  else if (lines == NULL)
    dfs_propagate (error, &failure);
  else if ((g_strv_length (lines) != LINE_HEAD && g_strv_length (lines) != N_LINES)
           || !g_str_has_prefix (lines[LINE_FORMAT], "sha"))
    dfs_fail (error, DFS_ERROR_UNSUPPORTED,
              "Use git 2.31 or later, and a repository whose path has no line feed",
              "git's description of %s is not understood", path);
  else
    return g_steal_pointer (&lines);
  return NULL;
}

static DfsRepository *
open_at (const char *path, GCancellable *cancellable, GError **error)
{
  g_auto (GStrv) lines = describe (path, cancellable, error);
  if (lines == NULL)
    return NULL;
  g_autoptr (DfsRepository) self = g_new0 (DfsRepository, 1);
  self->work_tree = g_strdup (lines[LINE_WORK_TREE]);
  self->git_dir = g_strdup (lines[LINE_GIT_DIR]);
  self->common_dir = g_strdup (lines[LINE_COMMON_DIR]);
  self->key = make_key (self->git_dir);
  self->uses_sha256 = g_str_equal (lines[LINE_FORMAT], "sha256");
  if (lines[LINE_HEAD] != NULL)
    {
      self->head = g_strdup (lines[LINE_HEAD]);
      self->head_tree = g_strdup (lines[LINE_HEAD_TREE]);
      if (!g_str_equal (lines[LINE_BRANCH], "HEAD"))
        self->branch = g_strdup (lines[LINE_BRANCH]);
      return g_steal_pointer (&self);
    }
  const DfsGitCall call = dfs_repository_call (self, "read HEAD");
  self->branch = dfs_git_take_text (
      dfs_git_run (&call, DFS_GIT_ARGV ("symbolic-ref", "HEAD"), cancellable, error));
  return self->branch != NULL ? g_steal_pointer (&self) : NULL;
}

DfsRepository *
dfs_repository_open (const char *folder, GCancellable *cancellable, GError **error)
{
  g_autofree char *path = resolve_folder (folder, error);
  return path != NULL ? open_at (path, cancellable, error) : NULL;
}

static DfsRepository *
open_private (const char *path, const char *state_dir, GError **error)
{
  g_autoptr (DfsRepository) self = g_new0 (DfsRepository, 1);
  self->is_private = TRUE;
  self->work_tree = g_strdup (path);
  self->key = make_key (path);
  g_autofree char *git_dir = g_strconcat (state_dir, "/" NOTES "/", self->key, ".git", NULL);
  self->git_dir = g_canonicalize_filename (git_dir, NULL);
  self->common_dir = g_strdup (self->git_dir);
  g_autofree char *head = dfs_repository_read_file (self, "HEAD");
  return *head != '\0' || dfs_git_make_repository (self->git_dir, FALSE, error)
             ? g_steal_pointer (&self)
             : NULL;
}

/* Returns: (transfer full): rules for what the repository above @path ignores in it. There are none
 * if it ignores the folder itself, which then counts as outside it. */
static char *
list_inherited_rules (const char *path, GCancellable *cancellable, GError **error)
{
  const DfsGitCall ask = { .folder = path,
                           .purpose = "read the ignore rules",
                           .may_say_none = TRUE };
  g_autofree char *itself = dfs_git_take_text (
      dfs_git_run (&ask, DFS_GIT_ARGV ("check-ignore", "."), cancellable, error));
  if (itself == NULL || *itself != '\0')
    return itself != NULL ? g_strdup ("") : NULL;
  g_autoptr (GPtrArray) ignored = dfs_git_take_fields (dfs_git_run (
      &(DfsGitCall){ .folder = path, .purpose = "list the ignored files" },
      DFS_GIT_ARGV ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"),
      cancellable, error));
  if (ignored == NULL)
    return NULL;
  GString *rules = g_string_new (NULL);
  for (guint i = 0; i < ignored->len; i++)
    dfs_append_ignore_rule (rules, ignored->pdata[i]);
  return g_string_free (rules, FALSE);
}

/* @is_enclosed: @path is in a repository, which tracks none of its files */
static DfsRepository *
open_alone (const char *path, gboolean is_enclosed, const char *state_dir,
            GCancellable *cancellable, GError **error)
{
  g_autofree char *rules =
      is_enclosed ? list_inherited_rules (path, cancellable, error) : g_strdup ("");
  g_autoptr (DfsRepository) self = rules != NULL ? open_private (path, state_dir, error) : NULL;
  if (self == NULL)
    return NULL;
  g_autofree char *info = g_build_filename (self->git_dir, "info", NULL);
  g_autofree char *file = g_build_filename (info, "exclude", NULL);
  return dfs_make_folder (info, error) && g_file_set_contents (file, rules, -1, error)
             ? g_steal_pointer (&self)
             : NULL;
}

DfsRepository *
dfs_repository_open_for_push (const char *folder, const char *state_dir, GCancellable *cancellable,
                              GError **error)
{
  g_autofree char *path = resolve_folder (folder, error);
  if (path == NULL)
    return NULL;
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsRepository) self = open_at (path, cancellable, &failure);
  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    return open_alone (path, FALSE, state_dir, cancellable, error);
  if (self == NULL)
    dfs_propagate (error, &failure);
  if (self == NULL || g_str_equal (self->work_tree, path))
    return g_steal_pointer (&self);

  /* A folder that merely lies below a repository, such as one for the home folder's settings, must
   * not bring all of that along. */
  g_autoptr (GPtrArray) tracked = dfs_git_take_fields (
      dfs_git_run (&(DfsGitCall){ .folder = path, .purpose = "list the tracked files" },
                   DFS_GIT_ARGV ("ls-files", "-z"), cancellable, error));
  if (tracked == NULL)
    return NULL;
  if (tracked->len == 0)
    return open_alone (path, TRUE, state_dir, cancellable, error);
  g_autofree char *home = realpath (g_get_home_dir (), NULL);
  if (g_strcmp0 (home, self->work_tree) != 0)
    return g_steal_pointer (&self);
  dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Run 'git init' there, or use 'differently cp'",
            "%s is part of your home folder's repository, so a push would send all of %s", path,
            home);
  return NULL;
}

gboolean
dfs_repository_register (const DfsRepository *self, const char *state_dir, GError **error)
{
  g_autoptr (DfsNotes) notes = dfs_notes_new (state_dir, NOTES);
  g_autoptr (json_object) old = dfs_notes_read (notes, self->key);
  g_autofree char *uri = g_filename_to_uri (self->work_tree, NULL, error);
  if (uri == NULL || g_strcmp0 (dfs_json_get_string (old, "work_tree"), uri) == 0)
    return uri != NULL;
  g_autoptr (json_object) note = json_object_new_object ();
  dfs_json_set_string (note, "work_tree", uri);
  dfs_json_set_bool (note, "private", self->is_private);
  return dfs_notes_check_version (notes, self->key, error)
         && dfs_notes_write (notes, self->key, note, error);
}

DfsRepository *
dfs_repository_find (const char *key, const char *state_dir, GCancellable *cancellable,
                     GError **error)
{
  g_autoptr (DfsNotes) notes = dfs_notes_new (state_dir, NOTES);
  g_autoptr (json_object) note = dfs_notes_read (notes, key);
  g_autofree char *path =
      g_filename_from_uri (dfs_json_get_string (note, "work_tree") ?: "", NULL, NULL);
  if (path == NULL || !g_file_test (path, G_FILE_TEST_IS_DIR))
    return dfs_repository_open (".", cancellable, error);
  return dfs_json_get_bool (note, "private") ? open_private (path, state_dir, error)
                                             : open_at (path, cancellable, error);
}

DfsScratch *
dfs_scratch_new (const DfsRepository *repository, GError **error)
{
  g_autofree char *path = g_dir_make_tmp ("differently-project-XXXXXX", error);
  if (path == NULL)
    return NULL;
  g_autoptr (DfsScratch) self = g_new (DfsScratch, 1);
  self->path = g_canonicalize_filename (path, NULL);
  self->objects = g_build_filename (self->path, "objects", NULL);
  g_autofree char *packs = g_build_filename (self->objects, "pack", NULL);
  g_autofree char *alternate = g_strconcat (repository->common_dir, "/objects\n", NULL);
  g_autofree char *shallow = dfs_repository_read_file (repository, "shallow");
  g_autofree char *config =
      g_strconcat (dfs_git_get_least_config (repository->uses_sha256), SCRATCH_CONFIG, NULL);
  return dfs_git_make_repository (self->path, repository->uses_sha256, error)
                 && dfs_scratch_write (self, "config", config, error)
                 && dfs_make_folder (packs, error)
                 && dfs_scratch_write (self, "objects/info/alternates", alternate, error)
                 && (*shallow == '\0' || dfs_scratch_write (self, "shallow", shallow, error))
             ? g_steal_pointer (&self)
             : NULL;
}

void
dfs_scratch_free (DfsScratch *self)
{
  dfs_remove_tree (self->path);
  g_free (self->path);
  g_free (self->objects);
  g_free (self);
}

DfsGitCall
dfs_scratch_call (const DfsScratch *self, const char *purpose)
{
  return (DfsGitCall){ .folder = self->path,
                       .clean_home = self->path,
                       .git_dir = self->path,
                       .limits_memory = TRUE,
                       .purpose = purpose,
                       .remedy = "Repair the sandbox's repository, or remove its .git to get the "
                                 "files without the commits" };
}

gboolean
dfs_scratch_write (const DfsScratch *self, const char *name, const char *text, GError **error)
{
  g_autofree char *path = g_build_filename (self->path, name, NULL);
  g_autofree char *folder = g_path_get_dirname (path);
  return dfs_make_folder (folder, error)
         && g_file_set_contents_full (path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, error);
}

GHashTable *
dfs_scratch_list_tree (const DfsScratch *self, const char *commit, GCancellable *cancellable,
                       GError **error)
{
  g_autofree char *purpose = g_strconcat ("list the files of the commit ", commit, NULL);
  DfsGitCall call = dfs_scratch_call (self, purpose);
  call.limits_time_and_output = TRUE;
  g_autofree char *typed = g_strconcat (commit, "^{commit}", NULL);
  g_autoptr (GPtrArray) lines = dfs_git_take_fields (
      dfs_git_run (&call, DFS_GIT_ARGV ("ls-tree", "-r", "-t", "-z", typed), cancellable, error));
  if (lines == NULL)
    return NULL;
  g_autoptr (GHashTable) items = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  for (guint i = 0; i < lines->len; i++)
    {
      /* MODE TYPE ID<tab>PATH */
      char *line = lines->pdata[i];
      char *path = strchr (line, '\t');
      *path++ = '\0';
      if (!dfs_diff_path_is_safe (path))
        {
          g_autofree char *name = dfs_printable (path);
          dfs_fail (error, DFS_ERROR_UNTRUSTED, call.remedy,
                    "The commit %s has the forbidden path '%s'", commit, name);
          return NULL;
        }
      /* Folders are listed only so that empty ones count towards the limit. */
      guint mode = g_ascii_strtoull (line, NULL, 8);
      if (S_ISDIR (mode))
        continue;
      DfsTreeItem *item = g_new (DfsTreeItem, 1);
      item->mode = mode;
      g_strlcpy (item->id, strrchr (line, ' ') + 1, sizeof item->id);
      g_hash_table_replace (items, g_strdup (path), item);
    }
  return g_steal_pointer (&items);
}
