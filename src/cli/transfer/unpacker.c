#include "cli/transfer/unpacker.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/config/files.h"
#include "base/remove-tree.h"
#include "base/report.h"
#include "base/wait.h"
#include "shell/record.h"

#define STAGING_PREFIX ".differently-staging."

enum
{
  ID_DIGITS = 16,
  ABANDONED_SECONDS = 24 * 3600,
};

typedef struct
{
  char *path;
  guint mode;
  gint64 mtime;
} Folder;

struct DfsUnpacker
{
  char *folder;
  char *staging_path;
  DfsFd destination;
  DfsFd staging;
  char *parent_path; /* nullable: the folder of the last entry, which is kept open */
  DfsFd parent;
  DfsTally *tally; /* nullable */
  GArray *folders; /* of Folder; they get their modes and times once they are in place */
};

typedef struct
{
  DfsUnpacker *unpacker;
  const char *path;
  int fd;
  off_t offset;
} Output;

G_DEFINE_AUTOPTR_CLEANUP_FUNC (DIR, closedir)

static void
folder_clear (gpointer data)
{
  g_free (((Folder *) data)->path);
}

static gboolean
fail_at (DfsUnpacker *self, int number, const char *path, GError **error)
{
  g_autofree char *whole = g_build_filename (self->folder, path, NULL);
  g_autofree char *shown = dfs_printable (whole);
  return dfs_fail_errno (error, number, "Cannot write %s", shown);
}

static DfsFd
open_folder (int parent, const char *name)
{
  return openat (parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Removes the staging folders of processes that were killed. A live one is locked. */
static void
remove_abandoned (const char *folder)
{
  g_autoptr (GDir) names = g_dir_open (folder, 0, NULL);
  for (const char *name; names != NULL && (name = g_dir_read_name (names)) != NULL;)
    {
      if (!g_str_has_prefix (name, STAGING_PREFIX))
        continue;
      g_autofree char *path = g_build_filename (folder, name, NULL);
      g_auto (DfsFd) fd = open_folder (AT_FDCWD, path);
      struct stat attr;
      if (fd >= 0 && fstat (fd, &attr) == 0 && attr.st_uid == getuid ()
          && attr.st_mtime < time (NULL) - ABANDONED_SECONDS && flock (fd, LOCK_EX | LOCK_NB) == 0)
        dfs_remove_tree (path);
    }
}

DfsUnpacker *
dfs_unpacker_new (const char *folder, GError **error)
{
  g_autofree char *id = dfs_random_id (ID_DIGITS);
  g_autoptr (DfsUnpacker) self = g_new (DfsUnpacker, 1);
  *self = (DfsUnpacker){ g_strdup (folder), g_strconcat (folder, "/" STAGING_PREFIX, id, NULL),
                         .staging = -1, .parent = -1,
                         .folders = g_array_new (FALSE, FALSE, sizeof (Folder)) };
  g_array_set_clear_func (self->folders, folder_clear);
  remove_abandoned (folder);
  self->destination = open (folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (self->destination < 0 || mkdir (self->staging_path, S_IRWXU) != 0
      || (self->staging = open_folder (AT_FDCWD, self->staging_path)) < 0)
    {
      dfs_fail_errno (error, errno, "Cannot write to %s", folder);
      return NULL;
    }
  flock (self->staging, LOCK_EX | LOCK_NB);
  return g_steal_pointer (&self);
}

void
dfs_unpacker_free (DfsUnpacker *self)
{
  if (self->staging >= 0)
    dfs_remove_tree (self->staging_path);
  dfs_fd_clear (&self->destination);
  dfs_fd_clear (&self->staging);
  dfs_fd_clear (&self->parent);
  g_array_unref (self->folders);
  g_free (self->parent_path);
  g_free (self->staging_path);
  g_free (self->folder);
  g_free (self);
}

void
dfs_unpacker_set_tally (DfsUnpacker *self, DfsTally *tally)
{
  self->tally = tally;
}

const char *
dfs_unpacker_get_staging_path (DfsUnpacker *self)
{
  return self->staging_path;
}

/* Opens the folder @path below @top one part at a time, so that no symlink is followed. */
static DfsFd
open_below (int top, const char *path, gboolean create)
{
  g_auto (GStrv) parts = g_strsplit (path, "/", -1);
  DfsFd fd = top;
  for (char **part = parts; *part != NULL && fd >= 0; part++)
    {
      DfsFd next = open_folder (fd, *part);
      if (next < 0 && errno == ENOENT && create && mkdirat (fd, *part, 0777) == 0)
        next = open_folder (fd, *part);
      int number = errno;
      if (fd != top)
        close (fd);
      errno = number;
      fd = next;
    }
  return fd;
}

static const char *
base_name (const char *path)
{
  const char *slash = strrchr (path, '/');
  return slash != NULL ? slash + 1 : path;
}

static gboolean
refuse (const char *path, const char *reason, GError **error)
{
  g_autofree char *shown = dfs_printable (path);
  return dfs_fail (error, DFS_ERROR_UNTRUSTED, "Check that the sandbox's tar is the real one",
                   "The sandbox sent '%s', which %s", shown, reason);
}

static gboolean
enter_parent (DfsUnpacker *self, const char *path, GError **error)
{
  g_autofree char *parent = g_path_get_dirname (path);
  if (g_strcmp0 (parent, self->parent_path) == 0)
    return TRUE;
  g_clear_pointer (&self->parent_path, g_free);
  dfs_fd_clear (&self->parent);
  self->parent = open_below (self->staging, parent, TRUE);
  if (self->parent < 0)
    return errno == ENOTDIR || errno == ELOOP
               ? refuse (path, "lies below a symlink or a file", error)
               : fail_at (self, errno, path, error);
  self->parent_path = g_steal_pointer (&parent);
  return TRUE;
}

static void
set_times (struct timespec times[2], gint64 mtime)
{
  gint64 fraction = (mtime % DFS_NANO + DFS_NANO) % DFS_NANO;
  times[0] = (struct timespec){ .tv_nsec = UTIME_OMIT };
  times[1] = (struct timespec){ (mtime - fraction) / DFS_NANO, fraction };
}

static gboolean
write_content (gpointer data, const void *bytes, gsize size, GError **error)
{
  Output *output = data;
  off_t start = output->offset;
  output->offset += (off_t) size;
  if (output->unpacker->tally != NULL)
    output->unpacker->tally->bytes += size;
  if (bytes == NULL)
    return ftruncate (output->fd, output->offset) == 0
           || fail_at (output->unpacker, errno, output->path, error);
  for (gssize count, at = 0; at < (gssize) size; at += count)
    if ((count = pwrite (output->fd, (const char *) bytes + at, size - at, start + at)) < 0)
      return fail_at (output->unpacker, errno, output->path, error);
  return TRUE;
}

/* Returns a file's descriptor, 0 for another kind, or -1 with errno set. */
static int
create (DfsUnpacker *self, const DfsTreeEntry *entry, int link_parent)
{
  const char *name = base_name (entry->path);
  switch (entry->kind)
    {
    case DFS_ENTRY_FILE:
      return openat (self->parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    case DFS_ENTRY_FOLDER:
      return mkdirat (self->parent, name, S_IRWXU);
    case DFS_ENTRY_SYMLINK:
      return symlinkat (entry->target, self->parent, name);
    case DFS_ENTRY_HARD_LINK:
      return linkat (link_parent, base_name (entry->target), self->parent, name, 0);
    default:
      return mkfifoat (self->parent, name, 0600) == 0
                 ? fchmodat (self->parent, name, entry->mode, 0)
                 : -1;
    }
}

/* A later entry takes the place of an earlier one, but no folder is ever removed. */
static int
create_or_replace (DfsUnpacker *self, const DfsTreeEntry *entry, int link_parent)
{
  int result = create (self, entry, link_parent);
  if (result >= 0 || errno != EEXIST)
    return result;
  if (unlinkat (self->parent, base_name (entry->path), 0) == 0)
    return create (self, entry, link_parent);
  return errno == EISDIR && entry->kind == DFS_ENTRY_FOLDER ? 0 : -1;
}

static gboolean
add_file (DfsUnpacker *self, const DfsTreeEntry *entry, DfsTreeReader *reader, GError **error)
{
  g_auto (DfsFd) fd = create_or_replace (self, entry, -1);
  if (fd < 0)
    return fail_at (self, errno, entry->path, error);
  struct timespec times[2];
  set_times (times, entry->mtime);
  if (!dfs_tree_reader_copy (reader, write_content, &(Output){ self, entry->path, fd, 0 }, error))
    return FALSE;
  /* Some file systems keep no modes, and some report a failed write only at the close. */
  fchmod (fd, entry->mode);
  futimens (fd, times);
  int closed = close (fd);
  fd = -1;
  return closed == 0 || fail_at (self, errno, entry->path, error);
}

static gboolean
add_hard_link (DfsUnpacker *self, const DfsTreeEntry *entry, GError **error)
{
  g_autofree char *folder = g_path_get_dirname (entry->target);
  g_auto (DfsFd) parent = open_below (self->staging, folder, FALSE);
  if (parent >= 0 && create_or_replace (self, entry, parent) == 0)
    return TRUE;
  return parent < 0 || errno == ENOENT
             ? refuse (entry->path, "is a hard link to a file that it did not send", error)
             : fail_at (self, errno, entry->path, error);
}

gboolean
dfs_unpacker_add (const DfsTreeEntry *entry, DfsTreeReader *reader, gpointer data, GError **error)
{
  DfsUnpacker *self = data;
  /* The sandbox has no say in who may use the destination itself. */
  if (g_str_equal (entry->path, "."))
    return TRUE;
  if (strlen (self->staging_path) + strlen (entry->path) + 1 >= PATH_MAX)
    return fail_at (self, ENAMETOOLONG, entry->path, error);
  if (!enter_parent (self, entry->path, error))
    return FALSE;
  if (self->tally != NULL && entry->kind != DFS_ENTRY_FOLDER)
    self->tally->files++;
  if (entry->kind == DFS_ENTRY_FILE)
    return add_file (self, entry, reader, error);
  if (entry->kind == DFS_ENTRY_HARD_LINK)
    return add_hard_link (self, entry, error);
  if (create_or_replace (self, entry, -1) != 0)
    return fail_at (self, errno, entry->path, error);
  if (entry->kind == DFS_ENTRY_FOLDER)
    {
      Folder folder = { g_strdup (entry->path), entry->mode, entry->mtime };
      g_array_append_val (self->folders, folder);
      return TRUE;
    }
  struct timespec times[2];
  set_times (times, entry->mtime);
  utimensat (self->parent, base_name (entry->path), times, AT_SYMLINK_NOFOLLOW);
  return TRUE;
}

/* Returns: (transfer full) (nullable): the names in @folder */
static GPtrArray *
list_names (int folder)
{
  DfsFd fd = open_folder (folder, ".");
  g_autoptr (DIR) stream = fd >= 0 ? fdopendir (fd) : NULL;
  if (stream == NULL)
    return NULL;
  GPtrArray *names = g_ptr_array_new_with_free_func (g_free);
  for (const struct dirent *entry; (entry = readdir (stream)) != NULL;)
    if (!g_str_equal (entry->d_name, ".") && !g_str_equal (entry->d_name, ".."))
      g_ptr_array_add (names, g_strdup (entry->d_name));
  return names;
}

static gboolean
is_folder (int parent, const char *name, struct stat *out_attr)
{
  return fstatat (parent, name, out_attr, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR (out_attr->st_mode);
}

/* Renames what is in the staged folder @path. Adds to @pending the folders that both sides have. */
static gboolean
merge (DfsUnpacker *self, const char *path, GPtrArray *pending, GError **error)
{
  g_auto (DfsFd) from = open_below (self->staging, path, FALSE);
  g_auto (DfsFd) to = from >= 0 ? open_below (self->destination, path, FALSE) : -1;
  g_autoptr (GPtrArray) names = to >= 0 ? list_names (from) : NULL;
  if (names == NULL)
    return fail_at (self, errno, path, error);
  for (guint i = 0; i < names->len; i++)
    {
      const char *name = names->pdata[i];
      struct stat attr;
      g_autofree char *below =
          g_str_equal (path, ".") ? g_strdup (name) : g_build_filename (path, name, NULL);
      if (is_folder (from, name, &attr) && is_folder (to, name, &attr))
        {
          if ((attr.st_mode & S_IRWXU) != S_IRWXU)
            fchmodat (to, name, (attr.st_mode & 07777) | S_IRWXU, AT_SYMLINK_NOFOLLOW);
          g_ptr_array_add (pending, g_steal_pointer (&below));
        }
      else if (renameat (from, name, to, name) != 0)
        return fail_at (self, errno, below, error);
    }
  return TRUE;
}

gboolean
dfs_unpacker_place (DfsUnpacker *self, GError **error)
{
  g_autoptr (GPtrArray) pending = g_ptr_array_new_with_free_func (g_free);
  g_ptr_array_add (pending, g_strdup ("."));
  for (guint i = 0; i < pending->len; i++)
    if (!merge (self, pending->pdata[i], pending, error))
      return FALSE;
  for (guint i = self->folders->len; i-- > 0;)
    {
      const Folder *folder = &g_array_index (self->folders, Folder, i);
      g_auto (DfsFd) fd = open_below (self->destination, folder->path, FALSE);
      struct timespec times[2];
      set_times (times, folder->mtime);
      if (fd >= 0 && fchmod (fd, folder->mode) == 0)
        futimens (fd, times);
    }
  return TRUE;
}
