#include "cache/journal/log.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/sort.h"
#include "cache/journal/segment.h"

#define MAGIC "DFSJ"
#define RECORD_TYPE "a(aymay)"

enum
{
  VERSION_NUMBER = 2, /* 1 differs only in the values that it has */
  HEADER_BYTES = 8,   /* of the file and of each record: two little-endian 32-bit words */
  RESERVE_BYTES = 64 * 1024,
  RESERVE_FACTOR = 4, /* refusing a change takes a few times the bytes that adding it did */
  MAX_SCAN_FACTOR = 64,
  COMPACT_FROM_BYTES = 1024 * 1024,
};

typedef struct
{
  char *key;
  GBytes *value; /* NULL removes the key */
} Entry;

struct DfsLog
{
  char *path;
  int fd; /* -1 until the first commit */
  guint64 size;
  guint64 reserved;
  guint64 compacted_size;
  guint64 live_bytes;        /* of the keys and values that stand */
  gboolean appendable;       /* the file has this version, and ends with a whole record */
  GHashTable *before_damage; /* nullable: what stood at the first bad record that others follow */
  GHashTable *values;        /* key to GBytes */
  GArray *unwritten;         /* of Entry */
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

static GHashTable *
values_new (void)
{
  return g_hash_table_new_full (g_str_hash, g_str_equal, g_free, (GDestroyNotify) g_bytes_unref);
}

static void
entry_clear (gpointer data)
{
  Entry *self = data;
  g_free (self->key);
  g_clear_pointer (&self->value, g_bytes_unref);
}

static GArray *
entries_new (void)
{
  GArray *entries = g_array_new (FALSE, FALSE, sizeof (Entry));
  g_array_set_clear_func (entries, entry_clear);
  return entries;
}

static void
apply (DfsLog *self, const char *key, GBytes *value)
{
  GBytes *old = g_hash_table_lookup (self->values, key);
  self->live_bytes -= old != NULL ? strlen (key) + g_bytes_get_size (old) : 0;
  g_hash_table_remove (self->values, key);
  if (value == NULL)
    return;
  self->live_bytes += strlen (key) + g_bytes_get_size (value);
  g_hash_table_insert (self->values, g_strdup (key), g_bytes_ref (value));
}

static void
apply_record (DfsLog *self, GVariant *record)
{
  GVariantIter iter;
  g_variant_iter_init (&iter, record);
  const char *key;
  for (GVariant *next; g_variant_iter_next (&iter, "(^&aym@ay)", &key, &next);)
    {
      g_autoptr (GVariant) value = next;
      g_autoptr (GBytes) copy =
          value != NULL ? g_bytes_new (g_variant_get_data (value), g_variant_get_size (value))
                        : NULL;
      apply (self, key, copy);
    }
}

/* Returns the length that the record at @at claims, or 0 if the file cannot hold that. */
static gsize
claimed_length (const guint8 *data, gsize size, gsize at)
{
  gsize length = at + HEADER_BYTES <= size ? read_word (data + at) : 0;
  return length > 0 && length <= size - at - HEADER_BYTES ? length : 0;
}

static gboolean
is_whole_record (const guint8 *data, gsize size, gsize at)
{
  gsize length = claimed_length (data, size, at);
  return length > 0
         && libdeflate_crc32 (0, data + at + HEADER_BYTES, length) == read_word (data + at + 4);
}

static void
note_damage (DfsLog *self)
{
  if (self->before_damage != NULL)
    return;
  self->before_damage = values_new ();
  GHashTableIter iter;
  gpointer key;
  gpointer value;
  g_hash_table_iter_init (&iter, self->values);
  while (g_hash_table_iter_next (&iter, &key, &value))
    g_hash_table_insert (self->before_damage, g_strdup (key), g_bytes_ref (value));
}

/* A bad record is a torn tail only if no good one follows. Its length may be what is damaged, so
 * every later position is tried, for as long as @inout_effort lasts. Returns the next good one. */
static gsize
skip_bad_record (DfsLog *self, const guint8 *data, gsize size, gsize at, gint64 *inout_effort)
{
  gsize length = claimed_length (data, size, at);
  if (length > 0 && at + HEADER_BYTES + length < size)
    note_damage (self);
  while (++at < size)
    {
      /* A record starts with a key, so most positions cost no checksum. */
      length = claimed_length (data, size, at);
      if (length == 0 || !g_ascii_islower (data[at + HEADER_BYTES]))
        continue;
      *inout_effort -= (gint64) length;
      if (*inout_effort < 0 || is_whole_record (data, size, at))
        {
          note_damage (self);
          return *inout_effort < 0 ? size : at;
        }
    }
  return size;
}

DfsLog *
dfs_log_parse (const guint8 *data, gsize size, GError **error)
{
  guint32 version = size >= HEADER_BYTES ? read_word (data + 4) : 0;
  if (size >= HEADER_BYTES
      && (memcmp (data, MAGIC, strlen (MAGIC)) != 0 || version < 1 || version > VERSION_NUMBER))
    {
      dfs_fail (error, DFS_ERROR_INVALID_STATE,
                "Mount with the release that wrote it, or move it away",
                "The journal is not of a format version from 1 to %d", VERSION_NUMBER);
      return NULL;
    }

  DfsLog *self = g_new0 (DfsLog, 1);
  self->fd = -1;
  self->size = self->reserved = size;
  self->appendable = version == VERSION_NUMBER;
  self->values = values_new ();
  self->unwritten = entries_new ();
  gint64 effort = (gint64) size * MAX_SCAN_FACTOR;
  for (gsize at = HEADER_BYTES; at < size;)
    {
      if (!is_whole_record (data, size, at))
        {
          self->appendable = FALSE;
          at = skip_bad_record (self, data, size, at, &effort);
          continue;
        }
      g_autoptr (GBytes) bytes = g_bytes_new (data + at + HEADER_BYTES, read_word (data + at));
      g_autoptr (GVariant) record = g_variant_ref_sink (
          g_variant_new_from_bytes (G_VARIANT_TYPE (RECORD_TYPE), bytes, FALSE));
      apply_record (self, record);
      at += HEADER_BYTES + g_bytes_get_size (bytes);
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
  g_clear_pointer (&self->before_damage, g_hash_table_unref);
  g_array_unref (self->unwritten);
  g_free (self->path);
  g_free (self);
}

gboolean
dfs_log_is_damaged (DfsLog *self)
{
  return self->before_damage != NULL;
}

DfsKeyFate
dfs_log_get_fate (DfsLog *self, const char *key)
{
  GBytes *before =
      g_hash_table_lookup (dfs_log_is_damaged (self) ? self->before_damage : self->values, key);
  if (before == g_hash_table_lookup (self->values, key))
    return DFS_KEY_UNDISTURBED;
  return before == NULL ? DFS_KEY_SET_AFTER_DAMAGE : DFS_KEY_CHANGED_ACROSS_DAMAGE;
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
  dfs_sort_strings (keys);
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
  GVariant *parts[] = { g_variant_new_bytestring (key),
                        g_variant_new_maybe (G_VARIANT_TYPE_BYTESTRING, bytes) };
  return g_variant_ref_sink (g_variant_new_tuple (parts, G_N_ELEMENTS (parts)));
}

void
dfs_log_set (DfsLog *self, const char *key, GVariant *value)
{
  g_autoptr (GVariant) stored =
      value != NULL ? swap_if_big_endian (g_variant_ref_sink (value)) : NULL;
  Entry entry = { g_strdup (key), stored != NULL ? g_variant_get_data_as_bytes (stored) : NULL };
  g_array_append_val (self->unwritten, entry);
}

static void
append_record (GByteArray *out, GPtrArray *pairs)
{
  g_autoptr (GVariant) record = g_variant_ref_sink (
      g_variant_new_array (G_VARIANT_TYPE ("(aymay)"), (GVariant **) pairs->pdata, pairs->len));
  const guint8 *data = g_variant_get_data (record);
  gsize size = g_variant_get_size (record);
  if (size == 0)
    return;
  append_word (out, size);
  append_word (out, libdeflate_crc32 (0, data, size));
  g_byte_array_append (out, data, size);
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
  append_record (out, pairs);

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
  g_clear_pointer (&self->before_damage, g_hash_table_unref);
  self->size = self->compacted_size = self->reserved = out->len;
  return TRUE;
}

/* Makes sure that, after @size more bytes, there is room to land or refuse all that stands. */
static gboolean
reserve (DfsLog *self, gsize size)
{
  guint64 end = self->size + size + RESERVE_BYTES + RESERVE_FACTOR * (self->live_bytes + size);
  if (end <= self->reserved)
    return TRUE;
  end += RESERVE_BYTES;
  guint64 start = MAX (self->size, self->reserved);
  if (fallocate (self->fd, FALLOC_FL_KEEP_SIZE, (off_t) start, (off_t) (end - start)) != 0
      && errno != EOPNOTSUPP)
    return FALSE;
  self->reserved = end;
  return TRUE;
}

void
dfs_log_shrink (DfsLog *self)
{
  if (self->fd >= 0 && self->unwritten->len == 0
      && self->reserved > COMPACT_FROM_BYTES + 2 * RESERVE_FACTOR * self->live_bytes
      && compact (self, NULL))
    reserve (self, 0);
}

gboolean
dfs_log_commit (DfsLog *self, gboolean use_reserve, GError **error)
{
  g_autoptr (GByteArray) out = g_byte_array_new ();
  g_autoptr (GArray) entries = self->unwritten;
  self->unwritten = entries_new ();
  g_autoptr (GPtrArray) pairs = g_ptr_array_new_with_free_func ((GDestroyNotify) g_variant_unref);
  for (guint i = 0; i < entries->len; i++)
    g_ptr_array_add (pairs, pair_new (g_array_index (entries, Entry, i).key,
                                      g_array_index (entries, Entry, i).value));
  append_record (out, pairs);

  /* Appending needs no new file, for which a full disk has no room. */
  if (self->fd < 0 && self->appendable)
    self->fd = open (self->path, O_WRONLY | O_CLOEXEC);
  if (self->fd < 0 && !compact (self, error))
    return FALSE;
  if (!use_reserve && self->size > COMPACT_FROM_BYTES + 4 * self->compacted_size)
    compact (self, NULL);
  if ((!use_reserve && !reserve (self, out->len))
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
  for (guint i = 0; i < entries->len; i++)
    apply (self, g_array_index (entries, Entry, i).key, g_array_index (entries, Entry, i).value);
  return TRUE;
}
