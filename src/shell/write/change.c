#include "shell/write/change.h"

#include <errno.h>
#include <unistd.h>

#include "base/error.h"

guint64
dfs_change_data_size (const DfsChange *self)
{
  guint64 size = 0;
  for (guint i = 0; self->extents != NULL && i < self->extents->len; i++)
    size += g_array_index (self->extents, DfsExtent, i).length;
  return size;
}

char *
dfs_change_describe (const DfsChange *self)
{
  static const char *const verbs[DFS_CHANGE_KINDS] = {
    [DFS_CHANGE_PUT] = "Writing",
    [DFS_CHANGE_PATCH] = "Writing part of",
    [DFS_CHANGE_APPEND] = "Appending to",
    [DFS_CHANGE_ATTRS] = "Setting the mode or time of",
    [DFS_CHANGE_MKDIR] = "Making the directory",
    [DFS_CHANGE_MKFIFO] = "Making the FIFO",
    [DFS_CHANGE_SYMLINK] = "Making a symlink to",
    [DFS_CHANGE_LINK] = "Linking",
    [DFS_CHANGE_RENAME] = "Renaming",
    [DFS_CHANGE_UNLINK] = "Removing",
    [DFS_CHANGE_RMDIR] = "Removing the directory",
  };
  if (self->source != NULL)
    return g_strdup_printf ("%s %s as %s", verbs[self->kind], self->source, self->path);
  return g_strdup_printf ("%s %s", verbs[self->kind], self->path);
}

gboolean
dfs_change_has_exact_time (const DfsChange *self)
{
  return (self->flags & (DFS_CHANGE_HAS_MTIME | DFS_CHANGE_MTIME_IS_NOW)) == DFS_CHANGE_HAS_MTIME;
}

gboolean
dfs_change_finds_its_file (const DfsChange *self)
{
  return self->extents != NULL
         || (self->kind == DFS_CHANGE_ATTRS && (self->flags & DFS_CHANGE_WAS_FILE) != 0);
}

gboolean
dfs_change_is_repeatable (const DfsChange *self)
{
  return self->kind != DFS_CHANGE_APPEND && dfs_change_origin (self) == NULL;
}

gboolean
dfs_path_is_within (const char *path, const char *ancestor)
{
  if (path == NULL || ancestor == NULL)
    return FALSE;
  gsize length = strlen (ancestor);
  return strncmp (path, ancestor, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

gpointer
dfs_path_lookup_above (GHashTable *by_path, const char *path)
{
  g_autofree char *dir = g_strdup (path);
  gpointer found = NULL;
  for (char *slash; found == NULL && (slash = strrchr (dir, '/')) != NULL;)
    {
      *slash = '\0';
      found = g_hash_table_lookup (by_path, dir);
    }
  return found;
}

gboolean
dfs_extent_read (const DfsExtent *self, guint64 skip, void *buffer, gsize size, GError **error)
{
  for (gsize done = 0; done < size;)
    {
      ssize_t count = pread (self->fd, (char *) buffer + done, size - done,
                             (off_t) (self->position + skip + done));
      if (count <= 0)
        return dfs_fail_errno (error, count < 0 ? errno : EIO, "Reading the journal");
      done += count;
    }
  return TRUE;
}

void
dfs_change_clear (DfsChange *self)
{
  g_free (self->path);
  g_free (self->source);
  g_free (self->keep_as);
  g_free (self->kept_in);
  g_clear_pointer (&self->extents, g_array_unref);
}
