#include "shell/write/aftermath.h"

#include "shell/record.h"
#include "shell/write/tar.h"

#include "shell/write/aftermath.sh.h"

enum
{
  MAX_REPLY_BYTES = 256,
  BUFFER_BYTES = 65536,
};

static char *
compute_md5 (const DfsChange *change)
{
  g_autoptr (GChecksum) sum = g_checksum_new (G_CHECKSUM_MD5);
  g_autofree guint8 *buffer = g_malloc (BUFFER_BYTES);
  for (guint i = 0; i < change->extents->len; i++)
    {
      const DfsExtent *extent = &g_array_index (change->extents, DfsExtent, i);
      for (guint64 done = 0; done < extent->length; done += BUFFER_BYTES)
        {
          gsize size = MIN (BUFFER_BYTES, extent->length - done);
          if (!dfs_extent_read (extent, done, buffer, size, NULL))
            return NULL;
          g_checksum_update (sum, buffer, (gssize) size);
        }
    }
  return g_strdup (g_checksum_get_string (sum));
}

static void
add_question (GString *body, const DfsProbe *probe, const DfsChange *change)
{
  g_string_append (body, change->kind == DFS_CHANGE_APPEND ? "judge_append"
                         : change->kind == DFS_CHANGE_LINK ? "judge_link"
                                                           : "judge_rename");
  dfs_shell_append (body, change->path);
  if (change->kind != DFS_CHANGE_APPEND)
    {
      dfs_shell_append (body, change->source);
      g_string_append_printf (body, " %" G_GUINT64_FORMAT, change->assumed.ino);
      return;
    }
  /* Data that the journal cannot give back matches no file. */
  g_autofree char *md5 = compute_md5 (change);
  g_string_append_printf (body, " %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %s",
                          change->assumed.size, dfs_change_data_size (change), md5 ?: "none");
  g_autofree char *seconds = dfs_format_seconds (change->mtime);
  if ((probe->tools & DFS_TOOL_TOUCH_NANO) != 0)
    dfs_shell_append (body, seconds);
}

gboolean
dfs_aftermath_judge (DfsRemote *remote, const DfsTurn *turn, guint64 reached,
                     const DfsChange *change, DfsAftermath *out_aftermath,
                     GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsProbe) probe = dfs_remote_probe (remote, cancellable, error);
  if (probe == NULL)
    return FALSE;
  g_autoptr (GString) body = dfs_records_body (probe);
  g_string_append (body, "find_start");
  dfs_shell_append (body, turn->session);
  g_string_append_printf (body, " %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT "&&", turn->number,
                          reached);
  add_question (body, probe, change);

  DfsCall call = { .script = aftermath_sh, .body = body->str, .max_size = MAX_REPLY_BYTES };
  g_autoptr (GBytes) reply = dfs_remote_call (remote, probe, &call, cancellable, error);
  if (reply == NULL)
    return FALSE;
  const char *word = g_bytes_get_data (reply, NULL);
  *out_aftermath = g_strcmp0 (word, "landed\n") == 0      ? DFS_AFTERMATH_LANDED
                   : g_strcmp0 (word, "untouched\n") == 0 ? DFS_AFTERMATH_UNTOUCHED
                                                          : DFS_AFTERMATH_UNCLEAR;
  return TRUE;
}
