#include "shell/read/holes.h"

#include "shell/read/holes.sh.h"

enum
{
  MAX_MAP_BYTES = 1024 * 1024,
  RECORD_BYTES = 16384,
};

/* @text: "OFFSET,LENGTH,…" and then a full stop. Returns %FALSE if it is anything else. */
static gboolean
parse_map (const char *text, GArray *ranges)
{
  for (guint64 last_end = 0;; text++)
    {
      char *rest;
      guint64 start = g_ascii_strtoull (text, &rest, 10);
      if (*rest != ',' || start < last_end || start > DFS_MAX_FILE_BYTES)
        return FALSE;
      guint64 length = g_ascii_strtoull (rest + 1, &rest, 10);
      last_end = start + MIN (length, DFS_MAX_FILE_BYTES);
      if (length > 0)
        g_array_append_vals (ranges, &(DfsRange){ start, last_end }, 1);
      text = rest;
      if (*text != ',')
        return *text == '.';
    }
}

GArray *
dfs_ask_data_ranges (DfsRemote *remote, DfsProbe *probe, const char *path, DfsAttrs *out_attrs,
                     GCancellable *cancellable, GError **error)
{
  g_autoptr (GString) body = dfs_records_body (probe);
  g_string_append_printf (body, "dfs_map %d", MAX_MAP_BYTES);
  dfs_shell_append (body, path);
  DfsCall call = { .script = holes_sh,
                   .body = body->str,
                   .max_size = MAX_MAP_BYTES + RECORD_BYTES };
  g_autoptr (GBytes) reply = dfs_remote_call (remote, probe, &call, cancellable, error);
  if (reply == NULL)
    return NULL;

  GArray *ranges = g_array_new (FALSE, FALSE, sizeof (DfsRange));
  g_auto (DfsRecords) records = { 0 };
  dfs_records_init (&records, g_bytes_get_data (reply, NULL), g_bytes_get_size (reply));
  if (!dfs_records_next (&records, NULL) || records.note != 'M'
      || !parse_map (records.text, ranges))
    g_array_append_vals (g_array_set_size (ranges, 0), &(DfsRange){ 0, G_MAXUINT64 }, 1);
  *out_attrs = dfs_records_next (&records, NULL) && records.entry != NULL ? records.entry->attrs
                                                                          : (DfsAttrs){ 0 };
  return ranges;
}
