#include "cli/transfer/packer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/config/files.h"
#include "shell/write/tar.h"

#define END_NAME ".differently~end"

enum
{
  BUFFER_BYTES = 256 << 10,
  KEPT_MODE_BITS = 01777,
};

typedef struct
{
  char *path;
  guint mode;
  gint64 mtime;
} Folder;

struct DfsPacker
{
  DfsWriteFunc write;
  gpointer data;
  GByteArray *buffer;
  DfsTally *tally; /* nullable */
  guint64 size;    /* of the present file */
  guint64 left;
  GString *made;     /* the last folder that the archive has made, with a final '/' */
  GArray *folders;   /* of Folder; they get their modes and times once they are filled */
  GHashTable *links; /* "DEVICE INODE" of each file with several names, to its first path */
};

static void
folder_clear (gpointer data)
{
  g_free (((Folder *) data)->path);
}

DfsPacker *
dfs_packer_new (DfsWriteFunc write, gpointer data)
{
  DfsPacker *self = g_new (DfsPacker, 1);
  *self = (DfsPacker){ write,
                       data,
                       g_byte_array_new (),
                       .made = g_string_new (NULL),
                       .folders = g_array_new (FALSE, FALSE, sizeof (Folder)),
                       .links = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free) };
  g_array_set_clear_func (self->folders, folder_clear);
  return self;
}

void
dfs_packer_free (DfsPacker *self)
{
  g_byte_array_unref (self->buffer);
  g_string_free (self->made, TRUE);
  g_array_unref (self->folders);
  g_hash_table_unref (self->links);
  g_free (self);
}

void
dfs_packer_set_tally (DfsPacker *self, DfsTally *tally)
{
  self->tally = tally;
}

static gboolean
flush (DfsPacker *self, gsize from_bytes, GError **error)
{
  if (self->buffer->len < from_bytes)
    return TRUE;
  gboolean written = self->write (self->data, self->buffer->data, self->buffer->len, error);
  g_byte_array_set_size (self->buffer, 0);
  return written;
}

static void
append_folder (GByteArray *out, const char *path, guint mode, gint64 mtime)
{
  dfs_tar_append_header (out, path, &(DfsAttrs){ .mode = S_IFDIR | mode, .mtime = mtime }, NULL);
}

/* tar would make them with the umask, which dfs_receive has cleared. */
static void
append_parents (DfsPacker *self, const char *path)
{
  for (const char *slash = path; (slash = strchr (slash, '/')) != NULL; slash++)
    if (strncmp (self->made->str, path, slash + 1 - path) != 0)
      {
        g_string_append_len (g_string_truncate (self->made, 0), path, slash + 1 - path);
        append_folder (self->buffer, self->made->str, 0755, g_get_real_time () * 1000);
      }
}

gboolean
dfs_packer_add (DfsPacker *self, const DfsTreeEntry *entry, GError **error)
{
  static const guint types[] = {
    [DFS_ENTRY_FILE] = S_IFREG,      [DFS_ENTRY_FOLDER] = S_IFDIR, [DFS_ENTRY_SYMLINK] = S_IFLNK,
    [DFS_ENTRY_HARD_LINK] = S_IFREG, [DFS_ENTRY_FIFO] = S_IFIFO,
  };
  g_assert (self->left == 0);
  guint mode = entry->mode & KEPT_MODE_BITS;
  self->size = self->left = entry->kind == DFS_ENTRY_FILE ? entry->size : 0;
  /* The destination itself keeps its mode. */
  if (g_str_equal (entry->path, "."))
    return TRUE;
  if (self->tally != NULL && entry->kind != DFS_ENTRY_FOLDER)
    self->tally->files++;
  append_parents (self, entry->path);
  if (entry->kind == DFS_ENTRY_FOLDER)
    {
      Folder folder = { g_strdup (entry->path), mode, entry->mtime };
      g_array_append_val (self->folders, folder);
      g_string_printf (self->made, "%s/", entry->path);
      mode |= S_IRWXU;
    }
  DfsAttrs attrs = { .mode = types[entry->kind] | mode, .size = self->size, .mtime = entry->mtime };
  gboolean is_link = entry->kind == DFS_ENTRY_SYMLINK || entry->kind == DFS_ENTRY_HARD_LINK;
  dfs_tar_append_header (self->buffer, entry->path, &attrs, is_link ? entry->target : NULL);
  return flush (self, BUFFER_BYTES, error);
}

/* Returns the place for the present file's next @size bytes, for end_content() to confirm. */
static guint8 *
begin_content (DfsPacker *self, gsize size)
{
  g_assert (size <= self->left);
  gsize at = self->buffer->len;
  return g_byte_array_set_size (self->buffer, at + size)->data + at;
}

static gboolean
end_content (DfsPacker *self, gsize size, GError **error)
{
  self->left -= size;
  if (self->tally != NULL)
    self->tally->bytes += size;
  if (self->left == 0)
    dfs_tar_append_padding (self->buffer, self->size);
  return flush (self, BUFFER_BYTES, error);
}

gboolean
dfs_packer_write (DfsPacker *self, const void *bytes, gsize size, GError **error)
{
  for (gsize at = 0; at < size; at += BUFFER_BYTES)
    {
      gsize part = MIN (size - at, BUFFER_BYTES);
      if (bytes != NULL)
        memcpy (begin_content (self, part), (const char *) bytes + at, part);
      else
        memset (begin_content (self, part), 0, part);
      if (!end_content (self, part, error))
        return FALSE;
    }
  return TRUE;
}

gboolean
dfs_packer_add_bytes (DfsPacker *self, const char *path, guint mode, const void *content,
                      gsize size, GError **error)
{
  const DfsTreeEntry entry = { DFS_ENTRY_FILE, path, NULL, mode, g_get_real_time () * 1000, size };
  return dfs_packer_add (self, &entry, error) && dfs_packer_write (self, content, size, error);
}

static gboolean
copy_content (DfsPacker *self, int fd, const char *source, GError **error)
{
  while (self->left > 0)
    {
      gsize room = MIN (self->left, BUFFER_BYTES);
      gssize count = TEMP_FAILURE_RETRY (read (fd, begin_content (self, room), room));
      if (count < 0)
        return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "", "Cannot read %s: %s", source,
                         g_strerror (errno));
      if (count == 0)
        return dfs_fail (error, DFS_ERROR_INVALID_STATE, "Try again when nothing writes to it",
                         "%s shrank while it was read", source);
      g_byte_array_set_size (self->buffer, self->buffer->len - (room - count));
      if (!end_content (self, count, error))
        return FALSE;
    }
  return TRUE;
}

static DfsTreeEntry
describe (DfsEntryKind kind, const char *path, const struct stat *attr)
{
  gint64 seconds = CLAMP (attr->st_mtim.tv_sec, -DFS_MAX_SECONDS, DFS_MAX_SECONDS);
  return (DfsTreeEntry){
    kind, path, NULL, attr->st_mode, seconds * DFS_NANO + attr->st_mtim.tv_nsec, attr->st_size
  };
}

static gboolean
add_file (DfsPacker *self, const char *path, const char *source, GError **error)
{
  struct stat attr;
  g_auto (DfsFd) fd = open (source, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0 || fstat (fd, &attr) != 0)
    return dfs_fail_errno (error, errno, "Cannot open %s", source);
  DfsTreeEntry entry = describe (DFS_ENTRY_FILE, path, &attr);
  if (attr.st_nlink > 1)
    {
      g_autofree char *key =
          g_strdup_printf ("%ju %ju", (uintmax_t) attr.st_dev, (uintmax_t) attr.st_ino);
      entry.target = g_hash_table_lookup (self->links, key);
      if (entry.target == NULL)
        g_hash_table_insert (self->links, g_steal_pointer (&key), g_strdup (path));
      else if (!g_str_equal (entry.target, path))
        entry.kind = DFS_ENTRY_HARD_LINK;
    }
  return dfs_packer_add (self, &entry, error) && copy_content (self, fd, source, error);
}

gboolean
dfs_packer_add_from_disk (DfsPacker *self, const char *path, const char *source, GError **error)
{
  struct stat attr;
  char target[PATH_MAX] = "";
  if (lstat (source, &attr) != 0
      || (S_ISLNK (attr.st_mode) && readlink (source, target, sizeof target - 1) < 0))
    return dfs_fail_errno (error, errno, "Cannot open %s", source);
  if (S_ISREG (attr.st_mode))
    return add_file (self, path, source, error);
  if (!S_ISDIR (attr.st_mode) && !S_ISLNK (attr.st_mode) && !S_ISFIFO (attr.st_mode))
    return dfs_fail_errno (error, ENOTSUP, "Cannot copy the socket or device %s", source);
  DfsTreeEntry entry = describe (S_ISDIR (attr.st_mode)   ? DFS_ENTRY_FOLDER
                                 : S_ISLNK (attr.st_mode) ? DFS_ENTRY_SYMLINK
                                                          : DFS_ENTRY_FIFO,
                                 path, &attr);
  entry.target = target;
  return dfs_packer_add (self, &entry, error);
}

/* Sets @out to the header of folder @index, counted from the last, or else to the archive's end. */
static void
write_folder_header (DfsPacker *self, guint index, GByteArray *out)
{
  g_byte_array_set_size (out, 0);
  if (index < self->folders->len)
    {
      const Folder *folder = &g_array_index (self->folders, Folder, self->folders->len - 1 - index);
      append_folder (out, folder->path, folder->mode, folder->mtime);
    }
  else if (index > 0)
    dfs_tar_append_end (out);
}

gboolean
dfs_packer_finish (DfsPacker *self, GError **error)
{
  self->tally = NULL;
  g_autoptr (GByteArray) header = g_byte_array_new ();
  DfsTreeEntry end = { DFS_ENTRY_FILE, END_NAME, .mode = 0600 };
  for (guint i = 0; i <= self->folders->len; i++)
    {
      write_folder_header (self, i, header);
      end.size += header->len;
    }
  if (!dfs_packer_add (self, &end, error))
    return FALSE;
  for (guint i = 0; i <= self->folders->len; i++)
    {
      write_folder_header (self, i, header);
      if (!dfs_packer_write (self, header->data, header->len, error))
        return FALSE;
    }
  dfs_tar_append_end (self->buffer);
  return flush (self, 0, error);
}
