#include "shell/write/delta.h"

#include "shell/record.h"
#include "shell/write/blocks.h"

#include "shell/write/block-sums.sh.h"
#include "shell/write/rebuild.sh.h"

enum
{
  WINDOW_BYTES = 40 * 1024 * 1024, /* bounds the scratch space that summing takes */
  REACH_SHARE = 4,                 /* data is found if it has moved by a window over this */
  BLOCKS_PER_WINDOW = 512,
  BLOCK_UNIT = 4096,
  MAX_MATCHES = 64, /* in a window: each costs two processes */
  REPLY_BYTES_PER_BLOCK = 128,
  READ_BYTES = 256 * 1024,
};

/* Returns %NULL on any failure, which the upload will meet too if it matters. */
static DfsBlocks *
ask_for_blocks (DfsRemote *remote, DfsProbe *probe, const char *path, guint64 start, guint64 end,
                GCancellable *cancellable)
{
  gsize block_size = ((end - start) / BLOCKS_PER_WINDOW / BLOCK_UNIT + 1) * BLOCK_UNIT;
  guint64 first = start / block_size;
  guint64 count = (end + block_size - 1) / block_size - first;
  g_autoptr (GString) body = dfs_records_body (probe);
  g_string_append (body, "dfs_sum_blocks");
  dfs_shell_append (body, path);
  g_string_append_printf (body, " %zu %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT, block_size, first,
                          count);
  DfsCall call = { .script = block_sums_sh,
                   .body = body->str,
                   .max_size = count * REPLY_BYTES_PER_BLOCK,
                   .delivery.priority = DFS_PRIORITY_BULK };
  g_autoptr (GBytes) reply = dfs_remote_call (remote, probe, &call, cancellable, NULL);
  return reply != NULL ? dfs_blocks_parse (reply, first * block_size, block_size) : NULL;
}

static gint
compare_longest_first (gconstpointer a, gconstpointer b)
{
  guint64 x = ((const DfsMatch *) a)->length;
  guint64 y = ((const DfsMatch *) b)->length;
  return (x < y) - (x > y);
}

static gint
compare_positions (gconstpointer a, gconstpointer b)
{
  return ((const DfsMatch *) a)->position < ((const DfsMatch *) b)->position ? -1 : 1;
}

static GArray *
find_matches (DfsPlan *plan, DfsRemote *remote, const DfsBasis *basis, guint64 offset,
              GCancellable *cancellable, GError **error)
{
  g_autoptr (GArray) all = g_array_new (FALSE, FALSE, sizeof (DfsMatch));
  for (guint64 start = 0, end; start < plan->data_size && offset < basis->size; start = end)
    {
      end = MIN (start + WINDOW_BYTES, plan->data_size);
      guint64 reach = (end - start) / REACH_SHARE;
      g_autoptr (DfsBlocks) blocks =
          ask_for_blocks (remote, plan->probe, basis->path, MAX (offset, reach) - reach,
                          MIN (offset + (end - start) + reach, basis->size), cancellable);
      if (blocks == NULL)
        break;
      g_autoptr (GArray) matches = dfs_blocks_search (blocks, plan, start, end, error);
      if (matches == NULL)
        return NULL;
      offset += end - start;
      if (matches->len > 0)
        {
          const DfsMatch *last = &g_array_index (matches, DfsMatch, matches->len - 1);
          offset = last->offset + (end - last->position);
        }
      g_array_sort (matches, compare_longest_first);
      g_array_append_vals (all, matches->data, MIN (matches->len, MAX_MATCHES));
    }
  g_array_sort (all, compare_positions);
  return g_steal_pointer (&all);
}

/* Adds the data from @start to @end to @md5 and, unless it is %NULL, to @upload. */
static gboolean
pass_data (DfsPlan *plan, guint64 start, guint64 end, GChecksum *md5, DfsUpload *upload,
           GError **error)
{
  g_autofree guint8 *buffer = g_malloc (READ_BYTES);
  for (gsize size; start < end; start += size)
    {
      size = MIN (READ_BYTES, end - start);
      if (!dfs_plan_read (plan, start, buffer, size, error)
          || (upload != NULL && !dfs_upload_write (upload, buffer, size, error)))
        return FALSE;
      g_checksum_update (md5, buffer, (gssize) size);
    }
  return TRUE;
}

static void
append_part (GString *script, const char *function, guint64 offset, guint64 length)
{
  if (length > 0)
    g_string_append_printf (script, "%s %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT "\n", function,
                            offset, length);
}

gboolean
dfs_delta_upload (DfsPlan *plan, DfsRemote *remote, const DfsBasis *basis, guint64 offset,
                  DfsUpload *upload, guint64 *out_script_position, GCancellable *cancellable,
                  GError **error)
{
  g_autoptr (GArray) matches = find_matches (plan, remote, basis, offset, cancellable, error);
  *out_script_position = plan->data_size;
  if (matches == NULL || matches->len == 0)
    return matches != NULL && dfs_plan_upload (plan, 0, upload, error);

  g_array_append_vals (matches, &(DfsMatch){ .position = plan->data_size }, 1);
  g_autoptr (GChecksum) md5 = g_checksum_new (G_CHECKSUM_MD5);
  g_autoptr (GString) script = g_string_append (g_string_new (rebuild_sh), "parts(){\n");
  guint64 sent = 0;
  guint64 position = 0;
  for (guint i = 0; i < matches->len; i++)
    {
      const DfsMatch *match = &g_array_index (matches, DfsMatch, i);
      if (!pass_data (plan, position, match->position, md5, upload, error)
          || !pass_data (plan, match->position, match->position + match->length, md5, NULL, error))
        return FALSE;
      append_part (script, "new_part", sent, match->position - position);
      append_part (script, "old_part", match->offset, match->length);
      sent += match->position - position;
      position = match->position + match->length;
    }
  g_string_append (script, "}\nrebuild");
  dfs_shell_append (script, basis->path);
  g_string_append_printf (script, " %s||return\n%s", g_checksum_get_string (md5),
                          plan->script->str);
  *out_script_position = sent;
  return dfs_upload_write (upload, script->str, script->len, error);
}
