#include "cache/journal/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

#include "base/error.h"
#include "cache/journal/spool.h"

#define MAGIC "DFSJ"
#define RECORD_TYPE "a(aymay)"

enum
{
  VERSION_NUMBER = 1,
  HEADER_BYTES = 8, /* of the file and of each record: two little-endian 32-bit words */
  RESERVE_BYTES = 128 * 1024,
  COMPACT_FROM_BYTES = 1024 * 1024,
};

struct DfsLog
{
  char *path;
  int fd; /* -1 until the first commit */
  guint64 size;
  guint64 reserved;
  guint64 compacted_size;
  gboolean damaged;
  GHashTable *values;   /* key to GBytes */
  GPtrArray *unwritten; /* of GVariant pairs */
};

static guint32
read_word (const guint8 *data)
{
  guint32 word;
  memcpy (&word, data, sizeof word);
  return GUINT32_FROM_LE (word);
}

static void
append_word (GByteArray *out, guint32 word)
{
  word = GUINT32_TO_LE (word);
  g_byte_array_append (out, (const guint8 *) &word, sizeof word);
}

/* Takes @value's reference. */
static GVariant *
swap_if_big_endian (GVariant *value)
{
  g_autoptr (GVariant) owned = value;
  return G_BYTE_ORDER == G_BIG_ENDIAN ? g_variant_byteswap (owned) : g_steal_pointer (&owned);
}

static void
apply (DfsLog *self, GVariant *record)
{
  GVariantIter iter;
  g_variant_iter_init (&iter, record);
  char *key;
  GVariant *value;
  while (g_variant_iter_next (&iter, "(^aym@ay)", &key, &value))
    if (value != NULL)
      {
        g_hash_table_replace (self->values, key,
                              g_bytes_new (g_variant_get_data (value), g_variant_get_size (value)));
        g_variant_unref (value);
      }
    else
      {
        g_hash_table_remove (self->values, key);
        g_free (key);
      }
}

DfsLog *
dfs_log_parse (const guint8 *data, gsize size, GError **error)
{
  if (size >= HEADER_BYTES
      && (memcmp (data, MAGIC, strlen (MAGIC)) != 0 || read_word (data + 4) != VERSION_NUMBER))
    {
      dfs_fail (error, DFS_ERROR_INVALID_STATE,
                "Mount with the release that wrote it, or move it away",
                "The journal is not of format version %d", VERSION_NUMBER);
      return NULL;
    }

  DfsLog *self = g_new0 (DfsLog, 1);
  self->fd = -1;
  self->values =
      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, (GDestroyNotify) g_bytes_unref);
  self->unwritten = g_ptr_array_new_with_free_func ((GDestroyNotify) g_variant_unref);
  for (gsize at = HEADER_BYTES; at + HEADER_BYTES <= size;)
    {
      gsize length = read_word (data + at);
      const guint8 *payload = data + at + HEADER_BYTES;
      if (length > size - at - HEADER_BYTES || length == 0)
        break;
      gboolean whole = crc32_z (0, payload, length) == read_word (data + at + 4);
      at += HEADER_BYTES + length;
      if (!whole)
        {
          self->damaged = at < size;
          break;
        }
      g_autoptr (GBytes) bytes = g_bytes_new (payload, length);
      g_autoptr (GVariant) record = g_variant_ref_sink (
          g_variant_new_from_bytes (G_VARIANT_TYPE (RECORD_TYPE), bytes, FALSE));
      apply (self, record);
    }
  return self;
}

DfsLog *
dfs_log_open (const char *path, GError **error)
{
  g_autofree char *data = NULL;
  gsize size = 0;
  g_autoptr (GError) failure = NULL;
  if (!g_file_get_contents (path, &data, &size, &failure)
      && !g_error_matches (failure, G_FILE_ERROR, G_FILE_ERROR_NOENT))
    {
      dfs_propagate (error, &failure);
      return NULL;
    }
  DfsLog *self = dfs_log_parse ((const guint8 *) data, size, error);
  if (self != NULL)
    self->path = g_strdup (path);
  else
    g_prefix_error (error, "%s: ", path);
  return self;
}

void
dfs_log_free (DfsLog *self)
{
  if (self->fd >= 0)
    close (self->fd);
  g_hash_table_unref (self->values);
  g_ptr_array_unref (self->unwritten);
  g_free (self->path);
  g_free (self);
}

gboolean
dfs_log_is_damaged (DfsLog *self)
{
  return self->damaged;
}

static gint
compare_keys (gconstpointer a, gconstpointer b)
{
  return strcmp (*(char *const *) a, *(char *const *) b);
}

GPtrArray *
dfs_log_list (DfsLog *self, const char *prefix)
{
  GPtrArray *keys = g_ptr_array_new_with_free_func (g_free);
  GHashTableIter iter;
  gpointer key;
  g_hash_table_iter_init (&iter, self->values);
  while (g_hash_table_iter_next (&iter, &key, NULL))
    if (g_str_has_prefix (key, prefix))
      g_ptr_array_add (keys, g_strdup (key));
  g_ptr_array_sort (keys, compare_keys);
  return keys;
}

GVariant *
dfs_log_get (DfsLog *self, const char *key, const char *type)
{
  GBytes *bytes = g_hash_table_lookup (self->values, key);
  if (bytes == NULL)
    return NULL;
  return swap_if_big_endian (
      g_variant_ref_sink (g_variant_new_from_bytes (G_VARIANT_TYPE (type), bytes, FALSE)));
}

static GVariant *
pair_new (const char *key, GBytes *value)
{
  GVariant *bytes =
      value != NULL ? g_variant_new_from_bytes (G_VARIANT_TYPE_BYTESTRING, value, TRUE) : NULL;
  return g_variant_ref_sink (g_variant_new ("(^aym@ay)", key, bytes));
}

void
dfs_log_set (DfsLog *self, const char *key, GVariant *value)
{
  g_autoptr (GVariant) stored =
      value != NULL ? swap_if_big_endian (g_variant_ref_sink (value)) : NULL;
  g_autoptr (GBytes) bytes = stored != NULL ? g_variant_get_data_as_bytes (stored) : NULL;
  g_ptr_array_add (self->unwritten, pair_new (key, bytes));
}

static GVariant *
append_record (GByteArray *out, GPtrArray *pairs)
{
  GVariant *record = g_variant_ref_sink (
      g_variant_new_array (G_VARIANT_TYPE ("(aymay)"), (GVariant **) pairs->pdata, pairs->len));
  const guint8 *data = g_variant_get_data (record);
  gsize size = g_variant_get_size (record);
  if (size == 0)
    return record;
  append_word (out, size);
  append_word (out, crc32_z (0, data, size));
  g_byte_array_append (out, data, size);
  return record;
}

/* Replaces the file by one that holds only the records that still stand. */
static gboolean
compact (DfsLog *self, GError **error)
{
  g_autoptr (GByteArray) out = g_byte_array_new ();
  g_byte_array_append (out, (const guint8 *) MAGIC, strlen (MAGIC));
  append_word (out, VERSION_NUMBER);
  g_autoptr (GPtrArray) pairs = g_ptr_array_new_with_free_func ((GDestroyNotify) g_variant_unref);
  GHashTableIter iter;
  gpointer key;
  gpointer value;
  g_hash_table_iter_init (&iter, self->values);
  while (g_hash_table_iter_next (&iter, &key, &value))
    g_ptr_array_add (pairs, pair_new (key, value));
  g_variant_unref (append_record (out, pairs));

  g_autofree char *temporary = g_strconcat (self->path, ".new", NULL);
  int fd = open (temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (fd < 0 || !dfs_write_at (fd, out->data, out->len, 0) || rename (temporary, self->path) != 0)
    {
      dfs_fail_errno (error, errno, "Writing the journal's %s", self->path);
      if (fd >= 0)
        close (fd);
      unlink (temporary);
      return FALSE;
    }
  if (self->fd >= 0)
    close (self->fd);
  self->fd = fd;
  self->size = self->compacted_size = self->reserved = out->len;
  return TRUE;
}

static gboolean
reserve (DfsLog *self, guint64 end)
{
  if (end + RESERVE_BYTES / 2 <= self->reserved)
    return TRUE;
  if (fallocate (self->fd, FALLOC_FL_KEEP_SIZE, (off_t) self->size,
                 (off_t) (end + RESERVE_BYTES - self->size))
          != 0
      && errno != EOPNOTSUPP)
    return FALSE;
  self->reserved = end + RESERVE_BYTES;
  return TRUE;
}

gboolean
dfs_log_commit (DfsLog *self, gboolean use_reserve, GError **error)
{
  g_autoptr (GByteArray) out = g_byte_array_new ();
  g_autoptr (GVariant) record = append_record (out, self->unwritten);
  g_ptr_array_set_size (self->unwritten, 0);

  if (self->fd < 0 && !compact (self, error))
    return FALSE;
  if (!use_reserve && self->size > COMPACT_FROM_BYTES + 4 * self->compacted_size)
    compact (self, NULL);
  if ((!use_reserve && !reserve (self, self->size + out->len))
      || !dfs_write_at (self->fd, out->data, out->len, self->size))
    {
      dfs_fail_errno (error, errno, "Writing the journal's %s", self->path);
      /* What follows the next record must not look like a record. */
      if (lseek (self->fd, 0, SEEK_END) > (off_t) self->size
          && ftruncate (self->fd, (off_t) self->size) == 0)
        self->reserved = self->size;
      return FALSE;
    }
  self->size += out->len;
  apply (self, record);
  return TRUE;
}
