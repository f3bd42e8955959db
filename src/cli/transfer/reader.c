#include "cli/transfer/reader.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>

#include "base/report.h"
#include "shell/record.h"
#include "shell/write/change.h"

enum
{
  KEPT_MODE_BITS = 01777,
  END_BYTES = 1024, /* of zeros, with which a tar ends */
};

struct DfsTreeReader
{
  struct archive *archive;
  DfsReadFunc read;
  gpointer read_data;
  GBytes *block; /* nullable: what libarchive is reading */
  gboolean ended;
  gsize final_zeros;
  GError *failure; /* of @read */
  const DfsTreeEntry *entry;
  GHashTable *symlinks; /* the set of their paths */
};

static la_ssize_t
read_block (struct archive *archive G_GNUC_UNUSED, void *data, const void **out_bytes)
{
  DfsTreeReader *self = data;
  if (self->ended || self->failure != NULL)
    return self->ended ? 0 : ARCHIVE_FATAL;
  g_clear_pointer (&self->block, g_bytes_unref);
  self->block = self->read (self->read_data, &self->failure);
  if (self->block == NULL)
    return ARCHIVE_FATAL;
  gsize size;
  const char *bytes = *out_bytes = g_bytes_get_data (self->block, &size);
  gsize zeros = 0;
  while (zeros < MIN (size, END_BYTES) && bytes[size - 1 - zeros] == '\0')
    zeros++;
  self->final_zeros = zeros == size ? MIN (self->final_zeros + zeros, END_BYTES) : zeros;
  self->ended = size == 0;
  return (la_ssize_t) size;
}

static gboolean
fail_damaged (DfsTreeReader *self, const char *cause, GError **error)
{
  if (self->failure != NULL)
    return dfs_propagate (error, &self->failure);
  g_autofree char *shown = dfs_printable (cause ?: archive_error_string (self->archive) ?: "");
  return dfs_fail (error, DFS_ERROR_PROTOCOL,
                   "Try again when nothing changes the files, and check the sandbox's tar",
                   "The sandbox's archive is cut or damaged: %s", shown);
}

static gboolean
refuse (const char *name, const char *reason, GError **error)
{
  g_autofree char *shown = dfs_printable (name);
  return dfs_fail (error, DFS_ERROR_UNTRUSTED, "Remove it in the sandbox, or leave it out",
                   "The sandbox sent '%s', which %s", shown, reason);
}

/* Returns: (transfer full): @name without empty and "." parts, unless it leads out of the tree */
static char *
normalize (const char *name, GError **error)
{
  g_autoptr (GString) path = g_string_new (NULL);
  gboolean inside = *name != '/' && *name != '\0';
  for (const char *part = name; *part != '\0'; part += strspn (part, "/"))
    {
      gsize length = strcspn (part, "/");
      inside &= length != 2 || !g_str_has_prefix (part, "..");
      if (length != 1 || *part != '.')
        g_string_append_len (g_string_append (path, path->len > 0 ? "/" : ""), part,
                             (gssize) length);
      part += length;
    }
  if (inside && path->len < PATH_MAX)
    return g_strdup (path->len > 0 ? path->str : ".");
  refuse (name, inside ? "is too long a path" : "leads out of the tree", error);
  return NULL;
}

static gboolean
classify (struct archive_entry *header, DfsTreeEntry *entry, GError **error)
{
  mode_t type = archive_entry_filetype (header);
  if (entry->target != NULL)
    entry->kind = DFS_ENTRY_HARD_LINK;
  else if (type == AE_IFLNK && (entry->target = archive_entry_symlink (header)) != NULL)
    entry->kind = DFS_ENTRY_SYMLINK;
  else if (type == AE_IFDIR || type == AE_IFIFO)
    entry->kind = type == AE_IFDIR ? DFS_ENTRY_FOLDER : DFS_ENTRY_FIFO;
  else if (type == AE_IFREG)
    entry->size = archive_entry_size (header);
  else
    return refuse (entry->path, "is a device or a socket", error);
  if (entry->size > DFS_MAX_FILE_BYTES)
    return refuse (entry->path, "is larger than a file can be", error);
  return entry->kind == DFS_ENTRY_FOLDER || !g_str_equal (entry->path, ".")
         || refuse (entry->path, "must be a folder", error);
}

static gboolean
check_symlinks (DfsTreeReader *self, const DfsTreeEntry *entry, GError **error)
{
  gboolean is_hard = entry->kind == DFS_ENTRY_HARD_LINK;
  gboolean is_symlink = entry->kind == DFS_ENTRY_SYMLINK
                        || (is_hard && g_hash_table_contains (self->symlinks, entry->target));
  if (dfs_path_lookup_above (self->symlinks, entry->path) != NULL
      || (is_hard && dfs_path_lookup_above (self->symlinks, entry->target) != NULL)
      || (!is_symlink && g_hash_table_contains (self->symlinks, entry->path)))
    return refuse (entry->path, "leads through a symlink", error);
  if (is_symlink)
    g_hash_table_add (self->symlinks, g_strdup (entry->path));
  return TRUE;
}

static gboolean
deliver (DfsTreeReader *self, struct archive_entry *header, DfsEntryFunc func, gpointer data,
         GError **error)
{
  const char *link = archive_entry_hardlink (header);
  g_autofree char *path = normalize (archive_entry_pathname (header) ?: "", error);
  g_autofree char *earlier = path != NULL && link != NULL ? normalize (link, error) : NULL;
  if (path == NULL || (link != NULL && earlier == NULL))
    return FALSE;
  gint64 seconds = CLAMP (archive_entry_mtime (header), -DFS_MAX_SECONDS, DFS_MAX_SECONDS);
  DfsTreeEntry entry = { DFS_ENTRY_FILE, path, earlier,
                         archive_entry_perm (header) & KEPT_MODE_BITS,
                         .mtime = seconds * DFS_NANO + archive_entry_mtime_nsec (header) };
  /* That is how tar sends a path for the second time. */
  if (g_strcmp0 (path, earlier) == 0)
    return TRUE;
  self->entry = &entry;
  gboolean ok = classify (header, &entry, error) && check_symlinks (self, &entry, error)
                && func (&entry, self, data, error);
  self->entry = NULL;
  return ok;
}

static gboolean
is_tar (DfsTreeReader *self)
{
  return (archive_format (self->archive) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;
}

/* In the C locale, libarchive warns of a name that is not ASCII and leaves its bytes alone. In a
 * UTF-8 locale it would compose accented letters. */
static int
read_header (DfsTreeReader *self, locale_t c_locale, struct archive_entry **out_header)
{
  locale_t before = uselocale (c_locale);
  int status = archive_read_next_header (self->archive, out_header);
  uselocale (before);
  return status == ARCHIVE_WARN && is_tar (self) ? ARCHIVE_OK : status;
}

static gboolean
read_entries (DfsTreeReader *self, locale_t c_locale, DfsEntryFunc func, gpointer data,
              GError **error)
{
  if (archive_read_open (self->archive, self, NULL, read_block, NULL) != ARCHIVE_OK)
    return fail_damaged (self, NULL, error);
  struct archive_entry *header;
  for (int status; (status = read_header (self, c_locale, &header)) != ARCHIVE_EOF;)
    if (status != ARCHIVE_OK)
      return fail_damaged (self, NULL, error);
    else if (!deliver (self, header, func, data, error))
      return FALSE;

  const void *rest;
  if (!self->ended && read_block (self->archive, self, &rest) != 0)
    return fail_damaged (self, "it goes on after its end", error);
  return !is_tar (self) || self->final_zeros == END_BYTES
         || fail_damaged (self, "its end is missing", error);
}

gboolean
dfs_tree_read (DfsReadFunc read, gpointer read_data, DfsEntryFunc func, gpointer data,
               GError **error)
{
  g_autoptr (GHashTable) symlinks = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  DfsTreeReader self = { archive_read_new (), read, .read_data = read_data, .symlinks = symlinks };
  archive_read_support_format_empty (self.archive);
  archive_read_support_format_cpio (self.archive);
  archive_read_support_format_tar (self.archive);
  /* xargs may run tar several times. */
  archive_read_set_format_option (self.archive, "tar", "read_concatenated_archives", "1");
  locale_t c_locale = newlocale (LC_ALL_MASK, "C", (locale_t) 0);
  gboolean ok = read_entries (&self, c_locale, func, data, error);
  freelocale (c_locale);
  archive_read_free (self.archive);
  g_clear_pointer (&self.block, g_bytes_unref);
  g_clear_error (&self.failure);
  return ok;
}

gboolean
dfs_tree_reader_copy (DfsTreeReader *self, DfsContentFunc func, gpointer data, GError **error)
{
  guint64 done = 0;
  guint64 total = self->entry->size;
  const void *bytes;
  size_t size;
  la_int64_t offset;
  for (int status;
       (status = archive_read_data_block (self->archive, &bytes, &size, &offset)) != ARCHIVE_EOF;)
    {
      if (status != ARCHIVE_OK)
        return fail_damaged (self, NULL, error);
      if (size == 0)
        continue;
      guint64 start = offset;
      if (start < done || start > total || size > total - start)
        return fail_damaged (self, "the parts of a sparse file are out of order", error);
      if ((start > done && !func (data, NULL, start - done, error))
          || !func (data, bytes, size, error))
        return FALSE;
      done = start + size;
    }
  return done == total || func (data, NULL, total - done, error);
}

static gboolean
append (gpointer text, const void *bytes, gsize size, GError **error G_GNUC_UNUSED)
{
  gsize at = ((GString *) text)->len;
  if (bytes != NULL)
    g_string_append_len (text, bytes, (gssize) size);
  else
    memset (g_string_set_size (text, at + size)->str + at, 0, size);
  return TRUE;
}

GBytes *
dfs_tree_reader_load (DfsTreeReader *self, gsize max_size, GError **error)
{
  if (self->entry->size > max_size)
    {
      g_autofree char *limit = g_format_size_full (max_size, G_FORMAT_SIZE_IEC_UNITS);
      g_autofree char *reason = g_strdup_printf ("exceeds the limit of %s", limit);
      refuse (self->entry->path, reason, error);
      return NULL;
    }
  g_autoptr (GString) text = g_string_sized_new (self->entry->size);
  return dfs_tree_reader_copy (self, append, text, error)
             ? g_string_free_to_bytes (g_steal_pointer (&text))
             : NULL;
}
