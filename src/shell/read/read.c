#include "shell/read/read.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/wait.h"
#include "shell/codec.h"
#include "shell/probe.h"

#include "shell/read/read.sh.h"

G_STATIC_ASSERT (sizeof read_sh <= DFS_PATH_SCRIPT_BYTES);

enum
{
  PART_BEFORE,
  PART_DATA,
  PART_COMPLAINT,
  PART_NEIGHBOURS,
  PART_AFTER,
  PART_COUNT,
};

enum
{
  RECORD_BYTES = 256, /* beside the path */
};

typedef struct
{
  gsize start;
  gsize size;
} Part;

static void
content_free (gpointer data)
{
  DfsContent *self = data;
  g_bytes_unref (self->data);
  g_ptr_array_unref (self->chunks);
  g_free (self);
}

static gboolean
split (GBytes *reply, const char *mark, Part *parts)
{
  gsize size;
  const char *data = g_bytes_get_data (reply, &size);
  gsize at = 0;
  for (int i = 0; i < PART_AFTER; i++)
    {
      const char *end = at < size ? memmem (data + at, size - at, mark, strlen (mark)) : NULL;
      if (end == NULL)
        return FALSE;
      parts[i] = (Part){ at, end - data - at };
      at = end - data + strlen (mark);
    }
  parts[PART_AFTER] = (Part){ at, size - at };
  return TRUE;
}

/* Returns the regular files among the records, by path. */
static GHashTable *
parse_files (GBytes *reply, Part part, gint64 *out_clock, const char **out_note, GError **error)
{
  g_autoptr (GHashTable) files = g_hash_table_new_full (g_str_hash, g_str_equal, NULL, g_free);
  g_auto (DfsRecords) records = { 0 };
  dfs_records_init (&records, (const char *) g_bytes_get_data (reply, NULL) + part.start,
                    part.size);
  g_autoptr (GError) failure = NULL;
  while (dfs_records_next (&records, &failure))
    if (records.entry != NULL && S_ISREG (records.entry->attrs.mode))
      {
        DfsEntry *entry = g_steal_pointer (&records.entry);
        g_hash_table_replace (files, entry->path, entry);
      }
    else if (records.note == 'B')
      *out_note = records.text;
  if (failure != NULL)
    {
      dfs_propagate (error, &failure);
      return NULL;
    }
  *out_clock = records.clock;
  return g_steal_pointer (&files);
}

static DfsContent *
add_content (GHashTable *contents, const DfsEntry *entry, gint64 clock, GBytes *reply, Part part)
{
  DfsContent *content = g_new (DfsContent, 1);
  *content = (DfsContent){ entry->attrs,
                           dfs_attrs_are_racy (&entry->attrs, clock),
                           0,
                           G_MAXINT64,
                           FALSE,
                           g_bytes_new_from_bytes (reply, part.start, part.size),
                           g_ptr_array_new_with_free_func ((GDestroyNotify) g_bytes_unref) };
  const char *data = g_bytes_get_data (content->data, NULL);
  for (gsize at = 0; at < part.size; at += DFS_CHUNK_BYTES)
    g_ptr_array_add (content->chunks,
                     g_bytes_new (data + at, MIN (DFS_CHUNK_BYTES, part.size - at)));
  g_hash_table_replace (contents, g_strdup (entry->path), content);
  return content;
}

/* Only their sizes tell where one neighbour ends and the next begins. */
static void
add_neighbours (GHashTable *contents, GPtrArray *paths, GHashTable *before, GHashTable *after,
                gint64 clock, GBytes *reply, Part part)
{
  guint64 total = 0;
  for (guint i = 0; i < paths->len; i++)
    {
      const DfsEntry *old = g_hash_table_lookup (before, paths->pdata[i]);
      const DfsEntry *new = g_hash_table_lookup (after, paths->pdata[i]);
      guint64 size = old != NULL ? old->attrs.size : 0;
      total += size;
      if (size != (new != NULL ? new->attrs.size : 0) || total > part.size)
        return;
    }
  if (total != part.size)
    return;

  for (guint i = 0; i < paths->len; i++)
    {
      const DfsEntry *old = g_hash_table_lookup (before, paths->pdata[i]);
      const DfsEntry *new = g_hash_table_lookup (after, paths->pdata[i]);
      if (old == NULL)
        continue;
      part.size = old->attrs.size;
      if (new != NULL && dfs_attrs_equal (&old->attrs, &new->attrs))
        add_content (contents, old, clock, reply, part);
      part.start += part.size;
    }
}

/* The file and its directory after the read. */
typedef struct
{
  guint64 ino;
  guint64 size;
  gint64 ctime;
  gint64 born;
  gint64 dir_ctime;
} After;

/* Returns %FALSE if the file has gone. */
static gboolean
parse_after (const char *note, After *out)
{
  enum
  {
    INO,
    SIZE,
    CTIME,
    BORN,
    FIELDS
  };
  g_auto (GStrv) fields = g_strsplit_set (note, "|\n", 2 * FIELDS + 1);
  if (g_strv_length (fields) != 2 * FIELDS)
    return FALSE;
  *out =
      (After){ g_ascii_strtoull (fields[INO], NULL, 10), g_ascii_strtoull (fields[SIZE], NULL, 10),
               dfs_parse_stat_time (fields[CTIME]), dfs_parse_stat_time (fields[BORN]),
               dfs_parse_stat_time (fields[FIELDS + CTIME]) ?: G_MAXINT64 };
  return TRUE;
}

/* A new file often gets the inode number of the one that it replaces. */
static gboolean
may_have_been_replaced (const DfsAttrs *before, const After *after, gint64 clock)
{
  if (after->ino != before->ino)
    return TRUE;
  if (after->ctime == before->ctime && after->size == before->size)
    return FALSE;
  return after->born != 0 ? after->born > before->ctime : after->dir_ctime >= clock;
}

GHashTable *
dfs_read_parse (GBytes *reply, const char *mark, const DfsReadRequest *request, GError **error)
{
  Part parts[PART_COUNT];
  if (!split (reply, mark, parts))
    {
      dfs_fail_malformed (error, "an incomplete answer to a read");
      return NULL;
    }
  gint64 clock;
  gint64 unused;
  const char *note = "";
  g_autoptr (GHashTable) before = parse_files (reply, parts[PART_BEFORE], &clock, &note, error);
  g_autoptr (GHashTable) after =
      before != NULL ? parse_files (reply, parts[PART_AFTER], &unused, &note, error) : NULL;
  if (after == NULL)
    return NULL;

  g_autofree char *complaint =
      g_strndup ((const char *) g_bytes_get_data (reply, NULL) + parts[PART_COMPLAINT].start,
                 MIN (parts[PART_COMPLAINT].size, 2 * (gsize) PATH_MAX));
  DfsEntry *entry = g_hash_table_lookup (before, request->path);
  if (entry == NULL || !g_str_equal (complaint, "ok"))
    {
      /* With no complaint, it is there but is no longer a regular file. */
      int number = *complaint == '\0' ? ENOENT : dfs_errno_from_text (complaint, EIO);
      dfs_fail_errno (error, number, "Reading %s", request->path);
      return NULL;
    }

  g_autoptr (GHashTable) contents =
      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, content_free);
  add_neighbours (contents, request->neighbours, before, after, clock, reply,
                  parts[PART_NEIGHBOURS]);
  After now;
  if (!parse_after (note, &now) || now.size < entry->attrs.size
      || may_have_been_replaced (&entry->attrs, &now, clock))
    return g_steal_pointer (&contents);

  /* What a file has grown by since its record was made is left for the next read. */
  guint64 offset = request->first_chunk * DFS_CHUNK_BYTES;
  Part data = { parts[PART_DATA].start,
                MIN (request->chunks * DFS_CHUNK_BYTES, MAX (entry->attrs.size, offset) - offset) };
  gboolean changed = now.ctime != entry->attrs.ctime || now.size != entry->attrs.size;
  if (parts[PART_DATA].size >= data.size)
    {
      DfsContent *content = add_content (contents, entry, clock, reply, data);
      content->born = now.born;
      content->dir_changed_at = now.dir_ctime;
      content->torn = changed;
    }
  else if (!changed && !dfs_attrs_are_racy (&entry->attrs, clock))
    {
      dfs_fail (error, DFS_ERROR_PROTOCOL, "Update or replace dd in the sandbox's image",
                "The sandbox's dd gave %zu of %zu bytes of %s, and reported no error",
                parts[PART_DATA].size, data.size, request->path);
      return NULL;
    }
  return g_steal_pointer (&contents);
}

GHashTable *
dfs_read (DfsRemote *remote, DfsProbe *probe, const DfsReadRequest *request, double *out_shrinkage,
          GCancellable *cancellable, GError **error)
{
  g_autofree char *mark = dfs_random_id (32);
  g_autoptr (GString) body = dfs_records_body (probe);
  gsize neighbour_limit = request->expected_size + DFS_CHUNK_BYTES;
  /* Without fullblock, older versions of uutils' dd drop the rest of a partial write. */
  g_string_append_printf (body, "dfs_read %s %s", mark,
                          (probe->tools & DFS_TOOL_DD_BYTES) != 0 ? "iflag=fullblock" : "''");
  dfs_shell_append (body, request->path);
  g_string_append_printf (body, " %" G_GUINT64_FORMAT " %u %zu", request->first_chunk,
                          request->chunks, neighbour_limit);
  for (guint i = 0; i < request->neighbours->len; i++)
    dfs_shell_append (body, request->neighbours->pdata[i]);

  gsize records = 4 * (body->len + PATH_MAX + (gsize) request->neighbours->len * RECORD_BYTES);
  DfsCall call = {
    .script = read_sh,
    .body = body->str,
    .compress = request->compress,
    .expected_size = request->expected_size,
    .max_size = request->chunks * DFS_CHUNK_BYTES + neighbour_limit + records,
    .delivery.priority = request->priority,
  };
  g_autoptr (GBytes) reply = dfs_remote_call (remote, probe, &call, cancellable, error);
  if (reply == NULL)
    return NULL;
  *out_shrinkage = call.packed_size > 0
                       ? (double) call.packed_size / (double) (g_bytes_get_size (reply) + 1)
                       : 1;
  return dfs_read_parse (reply, mark, request, error);
}
