#include "cli/project/source.h"

#include <errno.h>
#include <fcntl.h>

#include "base/config/files.h"
#include "cli/command.h"
#include "shell/probe.h"

/* For a user who has not told git a name. */
#define NOBODY_NAME "differently"
#define NOBODY_EMAIL "differently@localhost"

enum
{
  BUFFER_BYTES = 64 << 10,
};

typedef struct
{
  DfsSource *source;
  GCancellable *cancellable;
  char *index_file; /* our copy */
  gboolean has_lfs;
  time_t newest; /* of the project's files */
} Scan;

static void
scan_clear (Scan *self)
{
  g_free (self->index_file);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Scan, scan_clear)

void
dfs_source_free (DfsSource *self)
{
  g_clear_pointer (&self->scratch, dfs_scratch_free);
  dfs_repository_free (self->repository);
  dfs_manifest_free (self->manifest);
  g_ptr_array_unref (self->submodules);
  g_string_free (self->unwatched, TRUE);
  g_hash_table_unref (self->packs);
  g_mutex_clear (&self->lock);
  g_free (self);
}

static GBytes *
run_git (Scan *self, const char *const *argv, gboolean may_say_none, GError **error)
{
  DfsGitCall call = dfs_repository_call (self->source->repository, "read the work tree");
  call.index_file = self->index_file;
  call.may_say_none = may_say_none;
  return dfs_git_run (&call, argv, self->cancellable, error);
}

static void
read_excludes (const DfsRepository *repository, const char *setting, DfsManifest *manifest)
{
  g_autofree char *path =
      setting == NULL ? g_build_filename (g_get_user_config_dir (), "git", "ignore", NULL)
      : g_str_has_prefix (setting, "~/") ? g_build_filename (g_get_home_dir (), setting + 2, NULL)
                                         : g_canonicalize_filename (setting, repository->work_tree);
  g_autofree char *users = NULL;
  g_file_get_contents (path, &users, NULL, NULL);
  g_autofree char *own = dfs_repository_read_file (repository, "info/exclude");
  g_autofree char *both = g_strconcat (users ?: "", "\n", own, NULL);
  dfs_manifest_set (&manifest->excludes, both);
}

/* These would end the name or the address in a commit. */
static void
set_identity (char **field, const char *text)
{
  dfs_manifest_set (field, text);
  g_strstrip (g_strdelimit (*field, "<>\n", ' '));
}

static gboolean
read_settings (Scan *self, GError **error)
{
  g_autoptr (GPtrArray) settings = dfs_git_take_fields (
      run_git (self,
               DFS_GIT_ARGV ("config", "-z", "--get-regexp",
                             "^(user\\.(name|email)|core\\.excludesfile|filter\\.lfs\\..*)$"),
               TRUE, error));
  if (settings == NULL)
    return FALSE;
  g_autoptr (GHashTable) values = g_hash_table_new (g_str_hash, g_str_equal);
  for (guint i = 0; i < settings->len; i++)
    {
      char *end = strchrnul (settings->pdata[i], '\n');
      char *value = end + (*end != '\0');
      *end = '\0';
      g_hash_table_replace (values, settings->pdata[i], value);
      self->has_lfs |= g_str_has_prefix (settings->pdata[i], "filter.");
    }
  DfsManifest *manifest = self->source->manifest;
  set_identity (&manifest->name,
                g_getenv ("GIT_AUTHOR_NAME") ?: g_hash_table_lookup (values, "user.name"));
  set_identity (&manifest->email,
                g_getenv ("GIT_AUTHOR_EMAIL") ?: g_hash_table_lookup (values, "user.email"));
  if (*manifest->name == '\0')
    dfs_manifest_set (&manifest->name, NOBODY_NAME);
  if (*manifest->email == '\0')
    dfs_manifest_set (&manifest->email, NOBODY_EMAIL);
  read_excludes (self->source->repository, g_hash_table_lookup (values, "core.excludesfile"),
                 manifest);
  return TRUE;
}

/* The copy keeps the time, by which git knows which entries it cannot trust. */
static gboolean
copy_index (Scan *self, GError **error)
{
  g_autoptr (GFile) from =
      g_file_new_build_filename (self->source->repository->git_dir, "index", NULL);
  g_autoptr (GFile) to = g_file_new_for_path (self->index_file);
  g_autoptr (GError) failure = NULL;
  return g_file_copy (from, to, G_FILE_COPY_ALL_METADATA, NULL, NULL, NULL, &failure)
         || g_error_matches (failure, G_IO_ERROR, G_IO_ERROR_NOT_FOUND)
         || dfs_propagate (error, &failure);
}

/* Returns: (transfer full): the id of the work tree's content. What cannot be added, such as a
 * nested repository with no commit, is left out here; an unreadable file is reported later. */
static char *
write_tree (Scan *self, GError **error)
{
  return copy_index (self, error)
                 && dfs_git_take_success (run_git (
                     self,
                     DFS_GIT_ARGV ("-c", "core.splitIndex=false", "-c", "core.safecrlf=false", "-c",
                                   "core.hooksPath=/dev/null", "add", "--all", "--ignore-errors"),
                     TRUE, error))
             ? dfs_git_take_text (run_git (self,
                                           DFS_GIT_ARGV ("-c", "core.splitIndex=false", "-c",
                                                         "core.hooksPath=/dev/null", "write-tree"),
                                           FALSE, error))
             : NULL;
}

gboolean
dfs_checksum_add_file (GChecksum *sum, const char *place, GError **error)
{
  g_auto (DfsFd) fd = open (place, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  guchar buffer[BUFFER_BYTES];
  ssize_t size = -1;
  while (fd >= 0 && (size = TEMP_FAILURE_RETRY (read (fd, buffer, sizeof buffer))) > 0)
    g_checksum_update (sum, buffer, size);
  return size == 0 || dfs_fail_errno (error, errno, "Cannot read %s", place);
}

static DfsProjectFile *
read_file (const char *place, const struct stat *attr, GError **error)
{
  if (S_ISLNK (attr->st_mode))
    {
      g_autofree char *target = g_file_read_link (place, error);
      return target != NULL ? dfs_project_file_new_link (target) : NULL;
    }
  g_autoptr (GChecksum) sum = g_checksum_new (G_CHECKSUM_MD5);
  if (!dfs_checksum_add_file (sum, place, error))
    return NULL;
  return dfs_project_file_new (S_IFREG | ((attr->st_mode & S_IXUSR) != 0 ? 0755 : 0644),
                               g_checksum_get_string (sum), NULL);
}

static gboolean
is_reserved (const char *path)
{
  return g_str_has_prefix (path, DFS_RESERVED_PREFIX)
         || strstr (path, "/" DFS_RESERVED_PREFIX) != NULL;
}

static gboolean add_paths (Scan *self, const char *prefix, GPtrArray *names, DfsFileRole role,
                           GError **error);

static gboolean
add_submodule (Scan *self, const char *path, const char *place, DfsFileRole role, GError **error)
{
  g_ptr_array_add (self->source->submodules, g_strdup (path));
  g_autofree char *dot_git = g_build_filename (place, ".git", NULL);
  if (!g_file_test (dot_git, G_FILE_TEST_EXISTS))
    return TRUE;
  g_autofree char *purpose = g_strconcat ("list the files of ", path, NULL);
  g_autoptr (GPtrArray) names = dfs_git_take_fields (
      dfs_git_run (&(DfsGitCall){ .folder = place, .purpose = purpose },
                   DFS_GIT_ARGV ("ls-files", "-z", "--cached", "--others", "--exclude-standard"),
                   self->cancellable, error));
  g_autofree char *prefix = g_strconcat (path, "/", NULL);
  return names != NULL && add_paths (self, prefix, names, role, error);
}

static gboolean
add_path (Scan *self, const char *path, DfsFileRole role, GError **error)
{
  DfsManifest *manifest = self->source->manifest;
  g_autofree char *place = g_build_filename (self->source->repository->work_tree, path, NULL);
  struct stat attr;
  if (g_hash_table_contains (manifest->files, path))
    return TRUE;
  gboolean is_missing = lstat (place, &attr) != 0;
  if (is_missing && errno != ENOENT && errno != ENOTDIR)
    return dfs_fail_errno (error, errno, "Cannot read %s", place);
  if (is_missing || is_reserved (path))
    {
      g_string_append_c (g_string_append (self->source->unwatched, path), '\0');
      return TRUE;
    }
  if (S_ISDIR (attr.st_mode))
    return add_submodule (self, path, place, role, error);
  if (!S_ISREG (attr.st_mode) && !S_ISLNK (attr.st_mode))
    return TRUE;

  DfsProjectFile *file = read_file (place, &attr, error);
  if (file == NULL)
    return FALSE;
  file->role = role;
  g_hash_table_insert (manifest->files, g_strdup (path), file);
  if (role == DFS_FILE_OF_PROJECT)
    self->newest = MAX (self->newest, attr.st_mtime);
  char *rules = NULL;
  if (S_ISREG (attr.st_mode) && g_str_has_suffix (place, "/.gitignore")
      && g_file_get_contents (place, &rules, NULL, NULL))
    g_hash_table_insert (manifest->gitignores, g_strdup (path), rules);
  return TRUE;
}

/* @names: as ls-files prints them, where a nested repository ends with '/' */
static gboolean
add_paths (Scan *self, const char *prefix, GPtrArray *names, DfsFileRole role, GError **error)
{
  gsize unwatched = self->source->unwatched->len;
  for (guint i = 0; i < names->len; i++)
    {
      g_autofree char *path = g_strconcat (prefix, names->pdata[i], NULL);
      if (g_str_has_suffix (path, "/"))
        path[strlen (path) - 1] = '\0';
      if (g_cancellable_set_error_if_cancelled (self->cancellable, error)
          || !add_path (self, path, role, error))
        return FALSE;
    }
  /* Only the top repository has an index in the sandbox. */
  if (*prefix != '\0' || role != DFS_FILE_OF_PROJECT)
    g_string_truncate (self->source->unwatched, unwatched);
  return TRUE;
}

static gboolean
add_project (Scan *self, GError **error)
{
  g_autoptr (GPtrArray) names = dfs_git_take_fields (
      run_git (self, DFS_GIT_ARGV ("ls-files", "-z", "--cached", "--others", "--exclude-standard"),
               FALSE, error));
  if (names == NULL || !add_paths (self, "", names, DFS_FILE_OF_PROJECT, error))
    return FALSE;
  g_autofree char *attributes =
      g_build_filename (self->source->repository->work_tree, ".gitattributes", NULL);
  if (!self->has_lfs || !g_file_test (attributes, G_FILE_TEST_EXISTS))
    return TRUE;
  g_autoptr (GBytes) large =
      run_git (self, DFS_GIT_ARGV ("ls-files", "-z", ":(attr:filter=lfs)"), FALSE, error);
  if (large != NULL)
    g_string_append_len (self->source->unwatched, g_bytes_get_data (large, NULL) ?: "",
                         (gssize) g_bytes_get_size (large));
  return large != NULL;
}

static gboolean
add_included (Scan *self, const char *pattern, GError **error)
{
  g_autoptr (GPtrArray) names = dfs_git_take_fields (
      run_git (self,
               DFS_GIT_ARGV ("ls-files", "-z", "--cached", "--others", "--ignored", "--exclude",
                             pattern + (g_str_has_prefix (pattern, "./") ? 1 : 0)),
               FALSE, error));
  if (names != NULL && names->len == 0)
    dfs_say ("--include '%s' matches no file.", pattern);
  return names != NULL && add_paths (self, "", names, DFS_FILE_INCLUDED, error);
}

/* Its date comes from the files, so that the same work tree always gives the same commit. */
static char *
commit_changes (Scan *self, const char *tree, GError **error)
{
  const DfsManifest *manifest = self->source->manifest;
  const char *head = self->source->repository->head;
  g_autofree char *date =
      g_strdup_printf ("@%" G_GINT64_FORMAT " +0000", (gint64) MIN (self->newest, time (NULL)));
  const char *const env[] = { "GIT_AUTHOR_NAME",
                              manifest->name,
                              "GIT_COMMITTER_NAME",
                              manifest->name,
                              "GIT_AUTHOR_EMAIL",
                              manifest->email,
                              "GIT_COMMITTER_EMAIL",
                              manifest->email,
                              "GIT_AUTHOR_DATE",
                              date,
                              "GIT_COMMITTER_DATE",
                              date,
                              NULL };
  DfsGitCall call = dfs_repository_call (self->source->repository, "commit the work tree");
  call.env = env;
  return dfs_git_take_text (
      dfs_git_run (&call,
                   DFS_GIT_ARGV ("commit-tree", "-m", "Uncommitted changes at the push", tree,
                                 head != NULL ? "-p" : NULL, head),
                   self->cancellable, error));
}

static gboolean
scan_work_tree (Scan *self, char **includes, GError **error)
{
  const DfsRepository *repository = self->source->repository;
  DfsManifest *manifest = self->source->manifest;
  g_autofree char *tree = read_settings (self, error) ? write_tree (self, error) : NULL;
  if (tree == NULL || !add_project (self, error))
    return FALSE;
  for (; includes != NULL && *includes != NULL; includes++)
    if (!add_included (self, *includes, error))
      return FALSE;
  g_autofree char *base = g_strcmp0 (tree, repository->head_tree) == 0
                              ? g_strdup (repository->head)
                              : commit_changes (self, tree, error);
  g_autofree char *shallow = dfs_repository_read_file (repository, "shallow");
  dfs_manifest_set (&manifest->base, base);
  dfs_manifest_set (&manifest->head, repository->head);
  dfs_manifest_set (&manifest->branch, repository->branch);
  dfs_manifest_set (&manifest->shallow, shallow);
  return base != NULL;
}

DfsSource *
dfs_source_new (DfsRepository *repository, char **includes, GCancellable *cancellable,
                GError **error)
{
  g_autoptr (DfsSource) self = g_new0 (DfsSource, 1);
  self->repository = repository;
  self->manifest = dfs_manifest_new ();
  self->submodules = g_ptr_array_new_with_free_func (g_free);
  self->unwatched = g_string_new (NULL);
  self->packs = dfs_path_table_new ();
  g_mutex_init (&self->lock);
  self->scratch = dfs_scratch_new (repository, error);
  if (self->scratch == NULL)
    return NULL;
  g_auto (Scan) scan = { .source = self,
                         .cancellable = cancellable,
                         .index_file = g_build_filename (self->scratch->path, "work-index", NULL) };
  return scan_work_tree (&scan, includes, error) ? g_steal_pointer (&self) : NULL;
}
