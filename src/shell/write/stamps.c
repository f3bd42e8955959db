#include "shell/write/stamps.h"

#include "shell/write/tar.h"

enum
{
  MIN_PACKED = 8, /* a tar costs about as many processes */
};

/* touch takes one time, and tar one for each. It sets the mode too, which must therefore be known.
 */
static gboolean
can_pack (const DfsStamp *stamp)
{
  return stamp->mode != 0 && stamp->mtime > 0;
}

/* Returns the index of the first that it did not take. */
static guint
add_packed (DfsPlan *plan, GPtrArray *stamps, guint first)
{
  g_autoptr (GByteArray) archive = g_byte_array_new ();
  g_autoptr (GString) modes = g_string_new (NULL);
  g_autoptr (GString) paths = g_string_new (NULL);
  guint end = first;
  for (; end < stamps->len && paths->len < DFS_MAX_ARGUMENT_BYTES; end++)
    {
      const DfsStamp *stamp = stamps->pdata[end];
      DfsAttrs attrs = {
        .mode = stamp->mode, .mtime = stamp->mtime, .uid = plan->probe->uid, .gid = plan->probe->gid
      };
      dfs_tar_append_header (archive, stamp->path, &attrs, NULL);
      g_string_append_printf (modes, "%s%x", end > first ? "\n" : "", stamp->mode);
      dfs_shell_append (paths, stamp->path);
    }
  dfs_tar_append_end (archive);

  dfs_plan_add_text (plan, "&&stamp_dirs %" G_GUINT64_FORMAT " %u '%s' '", plan->data_size,
                     archive->len, modes->str);
  for (guint i = first; i < end; i++)
    dfs_plan_add_seconds (plan, ((const DfsStamp *) stamps->pdata[i])->mtime);
  dfs_plan_add_text (plan, "'%s", paths->str);
  dfs_plan_add_bytes (plan, archive);
  return end;
}

void
dfs_stamps_add (DfsPlan *plan, GArray *stamps, gboolean may_add_data)
{
  g_autoptr (GPtrArray) packed = g_ptr_array_new ();
  for (guint i = 0; may_add_data && i < stamps->len; i++)
    if (can_pack (&g_array_index (stamps, DfsStamp, i)))
      g_ptr_array_add (packed, &g_array_index (stamps, DfsStamp, i));
  gboolean packs = packed->len >= MIN_PACKED && (plan->probe->tools & DFS_TOOL_TAR) != 0;

  for (guint next = 0; packs && next < packed->len;)
    next = add_packed (plan, packed, next);
  for (guint i = 0; i < stamps->len; i++)
    {
      const DfsStamp *stamp = &g_array_index (stamps, DfsStamp, i);
      if (packs && can_pack (stamp))
        continue;
      dfs_plan_add_command (plan, "try_stamp", stamp->path);
      dfs_plan_add_seconds (plan, stamp->mtime);
    }
}
