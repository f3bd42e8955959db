#include "shell/write/series.h"

#include <sys/stat.h>

#include "shell/write/step.h"

#include "shell/write/appends.sh.h"

enum
{
  MIN_CHANGES = 2,
  MIN_LOOKED_AT = 3,
  MAX_LOOKED_AT = 32,    /* so that what is known of the last file is still recent at its change */
  MAX_CHAINED = 1000,    /* a shell recurses along a chain of commands */
  MAX_LINE_BYTES = 1000, /* every shell's printf writes this at once */
};

static gboolean
is_plain_removal (const DfsChange *change)
{
  return (change->kind == DFS_CHANGE_UNLINK || change->kind == DFS_CHANGE_RMDIR)
         && (change->flags & (DFS_CHANGE_GUARDED | DFS_CHANGE_UNLOCK)) == 0
         && change->keep_as == NULL;
}

static guint
add_removals (DfsPlan *plan, DfsChange *const *changes, guint count)
{
  g_autoptr (GString) files = g_string_new (NULL);
  g_autoptr (GString) dirs = g_string_new (NULL);
  guint taken = 0;
  for (; taken < count && is_plain_removal (changes[taken])
         && files->len + dirs->len < DFS_MAX_ARGUMENT_BYTES;
       taken++)
    dfs_shell_append (changes[taken]->kind == DFS_CHANGE_UNLINK ? files : dirs,
                      changes[taken]->path);
  if (taken < MIN_CHANGES)
    return 0;

  dfs_plan_begin_step (plan);
  dfs_step_add_folder_checks (plan, changes, taken);
  if (files->len > 0)
    dfs_plan_add_text (plan, "&&rm -f%s", files->str);
  if (dirs->len > 0)
    dfs_plan_add_text (plan, "&&rmdir%s", dirs->str);
  dfs_plan_end_step (plan, "group", changes[taken - 1]->seq, "");
  return taken;
}

/* A directory that is closed would keep the others out, since the order is not kept. */
static gboolean
is_plain_chmod (const DfsChange *change)
{
  return change->kind == DFS_CHANGE_ATTRS && change->file != 0
         && (change->flags & ~DFS_CHANGE_ON_DIR) == DFS_CHANGE_HAS_MODE
         && ((change->flags & DFS_CHANGE_ON_DIR) == 0 || (change->mode & S_IXUSR) != 0);
}

static guint
add_chmods (DfsPlan *plan, DfsChange *const *changes, guint count)
{
  g_autoptr (GHashTable) files = g_hash_table_new (g_int64_hash, g_int64_equal);
  g_autoptr (GPtrArray) taken = g_ptr_array_new ();
  for (gsize bytes = 0; taken->len < count && bytes < DFS_MAX_ARGUMENT_BYTES;)
    {
      DfsChange *change = changes[taken->len];
      if (!is_plain_chmod (change) || !g_hash_table_add (files, &change->file))
        break;
      bytes += strlen (change->path) + 1;
      g_ptr_array_add (taken, change);
    }
  if (taken->len < MIN_CHANGES)
    return 0;

  dfs_plan_begin_step (plan);
  dfs_step_add_folder_checks (plan, changes, taken->len);
  dfs_step_add_chmods (plan, taken);
  dfs_plan_end_step (plan, "group", changes[taken->len - 1]->seq, "");
  return taken->len;
}

static gboolean
is_plain_rename (const DfsChange *change)
{
  return change->kind == DFS_CHANGE_RENAME && change->keep_as == NULL
         && (change->flags & ~(DFS_CHANGE_WAS_ABSENT | DFS_CHANGE_WAS_FILE)) == 0;
}

static guint
add_renames (DfsPlan *plan, DfsChange *const *changes, guint count)
{
  guint taken = 0;
  for (gsize bytes = 0; taken < MIN (count, MAX_CHAINED) && is_plain_rename (changes[taken])
                        && bytes < DFS_MAX_ARGUMENT_BYTES;
       taken++)
    bytes += strlen (changes[taken]->source) + strlen (changes[taken]->path);
  if (taken < MIN_CHANGES)
    return 0;

  dfs_plan_begin_step (plan);
  dfs_step_add_folder_checks (plan, changes, taken);
  for (guint i = 0; i < taken; i++)
    {
      dfs_plan_add_command (plan, "mv -fT", changes[i]->source);
      dfs_shell_append (plan->script, changes[i]->path);
      dfs_plan_add_text (plan, "&&landed %" G_GUINT64_FORMAT, changes[i]->seq);
    }
  dfs_plan_end_step (plan, "series", changes[taken - 1]->seq, "");
  return taken;
}

static gboolean
is_further_append (const DfsChange *change, GHashTable *found)
{
  return change->kind == DFS_CHANGE_APPEND && change->assumed.ino == 0
         && (change->flags & ~DFS_CHANGE_MAY_CREATE) == DFS_CHANGE_WAS_FILE
         && dfs_change_data_size (change) > 0
         && g_strcmp0 (g_hash_table_lookup (found, &change->file), change->path) == 0;
}

/* bash's printf writes line by line, and another writer must not get in between. */
static void
add_printer (DfsPlan *plan, const DfsChange *change)
{
  guint64 size = dfs_change_data_size (change);
  char line[MAX_LINE_BYTES];
  if (size <= sizeof line && change->extents->len == 1
      && dfs_extent_read (&g_array_index (change->extents, DfsExtent, 0), 0, line, size, NULL)
      && memchr (line, '\n', size - 1) == NULL)
    {
      dfs_text_append_escaped (plan->script, line, size);
      return;
    }
  dfs_plan_add_text (plan, "slice %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT, plan->data_size, size);
  dfs_plan_add_extents (plan, change);
}

static void
add_subject (DfsPlan *plan, const DfsChange *change)
{
  g_autofree char *path = g_shell_quote (change->path);
  dfs_plan_add_text (plan, "&&append_to %s %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT, path,
                     change->seq, change->file);
}

/* Appends that alternate between files cannot merge, as their order would change. */
static guint
add_appends (DfsPlan *plan, DfsChange *const *changes, guint count, GHashTable *found)
{
  guint taken = 0;
  while (taken < MIN (count, MAX_CHAINED) && is_further_append (changes[taken], found))
    taken++;
  if (taken < MIN_CHANGES)
    return 0;

  g_autoptr (GHashTable) last_by_file = g_hash_table_new (g_int64_hash, g_int64_equal);
  dfs_plan_add_text (plan, "%s", appends_sh);
  dfs_plan_begin_step (plan);
  for (guint i = 0; i < taken; i++)
    {
      add_subject (plan, changes[i]);
      if (g_hash_table_insert (last_by_file, &changes[i]->file, changes[i]))
        {
          dfs_step_add_assumptions (plan, &changes[i]->assumed);
          dfs_plan_add_text (plan, "&&begin_appends");
        }
      dfs_plan_add_text (plan, "&&append_next %" G_GUINT64_FORMAT " ",
                         dfs_change_data_size (changes[i]));
      add_printer (plan, changes[i]);
    }
  for (guint i = 0; i < taken; i++)
    if (g_hash_table_lookup (last_by_file, &changes[i]->file) == changes[i])
      {
        add_subject (plan, changes[i]);
        dfs_plan_add_text (plan, "&&end_appends");
        dfs_plan_add_seconds (plan, changes[i]->mtime);
      }
  dfs_plan_end_step (plan, "series", changes[taken - 1]->seq, "");
  return taken;
}

/* A patch is left out: on another version of its file it would mix the two, so its own step looks
 * at the file at the last moment. */
static gboolean
is_touch_or_append (const DfsChange *change)
{
  DfsChangeFlags flags = change->flags & ~DFS_CHANGE_MTIME_IS_NOW;
  if (change->kind == DFS_CHANGE_ATTRS)
    return change->file != 0 && (flags & ~DFS_CHANGE_WAS_FILE) == DFS_CHANGE_HAS_MTIME;
  return change->kind == DFS_CHANGE_APPEND && change->file != 0 && change->assumed.ino != 0
         && (flags & ~DFS_CHANGE_MAY_CREATE) == DFS_CHANGE_WAS_FILE;
}

static void
add_identify (DfsPlan *plan, DfsChange *const *changes, guint count)
{
  g_autoptr (GString) seqs = g_string_new (NULL);
  g_autoptr (GString) paths = g_string_new (NULL);
  for (guint i = 0; i < count; i++)
    if (dfs_change_finds_its_file (changes[i]))
      {
        g_string_append_printf (seqs, " %" G_GUINT64_FORMAT, changes[i]->seq);
        dfs_shell_append (paths, changes[i]->path);
      }
  if (paths->len > 0)
    dfs_plan_add_text (plan, ";identify '%s'%s", seqs->str, paths->str);
}

/* Each file's checks are those of a single step, but one stat serves them all. */
static guint
add_touches_and_appends (DfsPlan *plan, DfsChange *const *changes, guint count,
                         GHashTable *folder_times)
{
  g_autoptr (GHashTable) files = g_hash_table_new (g_int64_hash, g_int64_equal);
  g_autoptr (GString) paths = g_string_new (NULL);
  guint taken = 0;
  for (; taken < MIN (count, MAX_LOOKED_AT) && paths->len < DFS_MAX_ARGUMENT_BYTES
         && is_touch_or_append (changes[taken]) && g_hash_table_add (files, &changes[taken]->file);
       taken++)
    dfs_shell_append (paths, changes[taken]->path);
  if (taken < MIN_LOOKED_AT)
    return 0;

  dfs_plan_begin_step (plan);
  dfs_step_add_folder_checks (plan, changes, taken);
  dfs_plan_add_text (plan, "&&look_at_all%s&&{ :", paths->str);
  for (guint i = 0; i < taken; i++)
    {
      dfs_plan_add_text (plan, "&&next_file %" G_GUINT64_FORMAT, changes[i]->seq);
      dfs_step_add_folder_time (plan, changes[i], folder_times);
      dfs_step_add_change_in_series (plan, changes[i]);
    }
  /* Those that have landed need their inodes even if a later one fails. */
  dfs_plan_add_text (plan, ";status=$?");
  add_identify (plan, changes, taken);
  dfs_plan_add_text (plan, ";[ $status = 0 ];}");
  dfs_plan_end_step (plan, "series", changes[taken - 1]->seq, "");
  return taken;
}

guint
dfs_series_add_step (DfsPlan *plan, DfsChange *const *changes, guint count, GHashTable *found,
                     GHashTable *folder_times)
{
  if (is_touch_or_append (changes[0]))
    return add_touches_and_appends (plan, changes, count, folder_times);
  switch (changes[0]->kind)
    {
    case DFS_CHANGE_ATTRS:
      return add_chmods (plan, changes, count);
    case DFS_CHANGE_RENAME:
      return add_renames (plan, changes, count);
    case DFS_CHANGE_APPEND:
      return add_appends (plan, changes, count, found);
    default:
      return add_removals (plan, changes, count);
    }
}
