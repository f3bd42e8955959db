#include "cli/project/fetch.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>

#include "base/config/files.h"
#include "base/report.h"
#include "cli/project/fetch.sh.h"
#include "cli/transfer/transfer.h"

#define OBJECTS ".git/objects/"

enum
{
  BUFFER_BYTES = 64 << 10,
  SHA1_DIGITS = 40,
};

typedef struct
{
  const DfsScratch *scratch;
  GHashTable *awaited; /* a set */
  GHashTable *places;
} Fetch;

static gboolean
write_content (gpointer data, const void *bytes, gsize size, GError **error)
{
  int fd = *(int *) data;
  off_t end = bytes == NULL ? lseek (fd, (off_t) size, SEEK_CUR) : 0;
  return (bytes != NULL ? dfs_write_all (fd, bytes, size) : end >= 0 && ftruncate (fd, end) == 0)
         || dfs_fail_errno (error, errno, "Cannot write to %s", g_get_tmp_dir ());
}

static gboolean
receive (const DfsTreeEntry *entry, DfsTreeReader *reader, gpointer data, GError **error)
{
  Fetch *self = data;
  const char *earlier =
      entry->kind == DFS_ENTRY_HARD_LINK ? g_hash_table_lookup (self->places, entry->target) : NULL;
  if (!g_hash_table_remove (self->awaited, entry->path)
      || (entry->kind != DFS_ENTRY_FILE && earlier == NULL))
    {
      g_autofree char *name = dfs_printable (entry->path);
      return dfs_fail (
          error, DFS_ERROR_UNTRUSTED, "Try again, and check that its tar is the real one",
          "The sandbox's archive has '%s', which is not a file that was asked for", name);
    }
  char *place = earlier != NULL ? g_strdup (earlier)
                                : g_strdup_printf ("%s/%u", self->scratch->path,
                                                   g_hash_table_size (self->places));
  g_hash_table_insert (self->places, g_strdup (entry->path), place);
  if (earlier != NULL)
    return TRUE;
  g_auto (DfsFd) fd = open (place, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  return fd >= 0 ? dfs_tree_reader_copy (reader, write_content, &fd, error)
                 : dfs_fail_errno (error, errno, "Cannot write to %s", g_get_tmp_dir ());
}

/* git takes a loose object's name on trust. */
static gboolean
has_id (const char *place, const char *id, GCancellable *cancellable)
{
  g_autoptr (GFile) file = g_file_new_for_path (place);
  g_autoptr (GFileInputStream) packed = g_file_read (file, NULL, NULL);
  if (packed == NULL)
    return FALSE;
  g_autoptr (GZlibDecompressor) zlib = g_zlib_decompressor_new (G_ZLIB_COMPRESSOR_FORMAT_ZLIB);
  g_autoptr (GInputStream) content =
      g_converter_input_stream_new (G_INPUT_STREAM (packed), G_CONVERTER (zlib));
  g_autoptr (GChecksum) sum =
      g_checksum_new (strlen (id) == SHA1_DIGITS ? G_CHECKSUM_SHA1 : G_CHECKSUM_SHA256);
  guchar buffer[BUFFER_BYTES];
  gssize size;
  while ((size = g_input_stream_read (content, buffer, sizeof buffer, cancellable, NULL)) > 0)
    g_checksum_update (sum, buffer, size);
  return size == 0 && g_str_equal (g_checksum_get_string (sum), id);
}

/* @name: "12/3456...", as the inventory has checked */
static gboolean
add_loose_object (const DfsScratch *scratch, const char *name, const char *place,
                  GCancellable *cancellable, GError **error)
{
  g_autofree char *id = g_strdup_printf ("%.2s%s", name, name + strlen ("12/"));
  if (!has_id (place, id, cancellable))
    return !g_cancellable_set_error_if_cancelled (cancellable, error)
           && dfs_fail (error, DFS_ERROR_UNTRUSTED, dfs_scratch_call (scratch, NULL).remedy,
                        "The sandbox's object %s is corrupt or forged: " OBJECTS
                        "%s has other content than its name says",
                        id, name);
  g_autofree char *path = g_build_filename (scratch->objects, name, NULL);
  g_autofree char *folder = g_path_get_dirname (path);
  return dfs_make_folder (folder, error)
         && (link (place, path) == 0 || dfs_fail_errno (error, errno, "Cannot write %s", path));
}

/* Its index is made here, from the objects themselves. */
static gboolean
add_pack (const DfsScratch *scratch, const char *path, const char *place, GCancellable *cancellable,
          GError **error)
{
  g_autofree char *purpose = g_strconcat ("read the sandbox's ", path, NULL);
  DfsGitCall call = dfs_scratch_call (scratch, purpose);
  call.input_file = place;
  return dfs_git_take_success (
      dfs_git_run (&call, DFS_GIT_ARGV ("index-pack", "--stdin"), cancellable, error));
}

static gboolean
accept_file (const Fetch *self, const char *path, const char *complaints, GCancellable *cancellable,
             GError **error)
{
  const char *place = g_hash_table_lookup (self->places, path);
  if (place == NULL)
    {
      g_autofree char *name = dfs_printable (path);
      return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Try again when nothing changes it",
                       "The sandbox listed '%s', but did not send it%s%s", name,
                       *complaints != '\0' ? ": " : "", complaints);
    }
  if (!g_str_has_prefix (path, OBJECTS))
    return TRUE;
  return g_str_has_suffix (path, ".pack")
             ? add_pack (self->scratch, path, place, cancellable, error)
             : add_loose_object (self->scratch, path + strlen (OBJECTS), place, cancellable, error);
}

gboolean
dfs_fetch (DfsSandbox *sandbox, const DfsScratch *scratch, GPtrArray *paths, GHashTable *places,
           GCancellable *cancellable, GError **error)
{
  if (paths->len == 0)
    return TRUE;
  g_autoptr (GHashTable) awaited = g_hash_table_new (g_str_hash, g_str_equal);
  GString *list = g_string_new (NULL);
  for (guint i = 0; i < paths->len; i++)
    {
      g_hash_table_add (awaited, paths->pdata[i]);
      g_string_append_printf (list, "./%s%c", (char *) paths->pdata[i], '\0');
    }
  g_autoptr (GBytes) input = g_string_free_to_bytes (list);
  Fetch self = { scratch, awaited, places };
  g_auto (DfsTransfer) transfer = { .script = fetch_sh,
                                    .argv = (const char *const[]){ "dfs_fetch", NULL },
                                    .input = input,
                                    .receive = receive,
                                    .data = &self };
  if (!dfs_transfer_run (&transfer, sandbox, cancellable, error))
    return FALSE;
  for (guint i = 0; i < paths->len; i++)
    if (!accept_file (&self, paths->pdata[i], transfer.complaints ?: "", cancellable, error))
      return FALSE;
  return TRUE;
}
