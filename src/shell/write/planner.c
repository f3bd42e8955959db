#include "shell/write/planner.h"

#include "shell/write/archive.h"
#include "shell/write/series.h"
#include "shell/write/step.h"

/* The earlier steps that a change must not overtake. */
typedef struct
{
  GHashTable *at_path; /* to the last change there */
  GHashTable *on_file; /* likewise, by DfsChange.file */
  GHashTable *below;   /* a directory's path to a GString of the numbers of changes within it */
} Order;

static void
string_free (gpointer data)
{
  g_string_free (data, TRUE);
}

static void
append_seq (GString *text, const DfsChange *change)
{
  if (change != NULL)
    g_string_append_printf (text, " %" G_GUINT64_FORMAT, change->seq);
}

static void
order_at_path (Order *self, DfsChange *change, const char *path, GString *earlier)
{
  append_seq (earlier, g_hash_table_lookup (self->at_path, path));
  g_hash_table_insert (self->at_path, (char *) path, change);

  /* A directory's time concerns nothing in it. */
  GString *within = g_hash_table_lookup (self->below, path);
  if (within != NULL
      && (change->kind != DFS_CHANGE_ATTRS || (change->flags & DFS_CHANGE_HAS_MODE) != 0))
    {
      g_string_append (earlier, within->str);
      g_string_truncate (within, 0);
    }

  g_autofree char *dir = g_strdup (path);
  for (char *slash; (slash = strrchr (dir, '/')) != NULL;)
    {
      *slash = '\0';
      append_seq (earlier, g_hash_table_lookup (self->at_path, dir));
      if ((within = g_hash_table_lookup (self->below, dir)) == NULL)
        g_hash_table_insert (self->below, g_strdup (dir), within = g_string_new (NULL));
      append_seq (within, change);
    }
}

/* Returns the numbers of the changes that @change depends on directly. */
static char *
order_add (Order *self, DfsChange *change)
{
  GString *earlier = g_string_new (NULL);
  order_at_path (self, change, change->path, earlier);
  if (dfs_change_origin (change) != NULL)
    order_at_path (self, change, change->source, earlier);
  if (change->file != 0)
    {
      append_seq (earlier, g_hash_table_lookup (self->on_file, &change->file));
      g_hash_table_insert (self->on_file, &change->file, change);
    }
  return g_string_free (earlier, FALSE);
}

static guint
add_group (DfsPlan *plan, DfsChange *const *changes, guint count, GHashTable *found,
           GHashTable *folder_times)
{
  guint taken = dfs_series_add_step (plan, changes, count, found, folder_times);
  if (taken == 0 && (plan->probe->tools & DFS_TOOL_TAR) != 0)
    taken = dfs_archive_add_step (plan, changes, count);
  return taken;
}

/* An append judges by its folder's ctime whether its file was replaced before it was opened. The
 * batch's own steps may change that time, so it is read first. Returns each folder's variable. */
static GHashTable *
add_folder_times (DfsPlan *plan, const DfsBatchSpec *spec)
{
  GHashTable *variables = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  gboolean names_change = FALSE;
  for (guint i = 0; i < spec->count; i++)
    {
      const DfsChange *change = spec->changes[i];
      gboolean to_old_file = change->extents != NULL && (change->flags & DFS_CHANGE_WAS_FILE) != 0;
      names_change |= !to_old_file;
      if (!names_change || !to_old_file || change->kind != DFS_CHANGE_APPEND
          || change->assumed.born_by == DFS_ANY_TIME)
        continue;
      g_autofree char *dir = g_path_get_dirname (change->path);
      if (g_hash_table_contains (variables, dir))
        continue;
      char *variable = g_strdup_printf ("folder_%u", i);
      dfs_plan_add_text (plan, "%s=$(set -f;folder_ctime", variable);
      dfs_shell_append (plan->script, dir);
      dfs_plan_add_text (plan, ")\n");
      g_hash_table_insert (variables, g_steal_pointer (&dir), variable);
    }
  return variables;
}

static void
add_single (DfsPlan *plan, const DfsBatchSpec *spec, DfsChange *change, Order *order,
            GHashTable *folder_times)
{
  g_autofree char *earlier = spec->grouped ? g_strdup ("") : order_add (order, change);
  dfs_plan_begin_step (plan);
  dfs_step_add_folder_time (plan, change, folder_times);
  dfs_step_add_folder_checks (plan, &change, 1);
  dfs_step_add_change (plan, change, spec->count == 1);
  dfs_plan_end_step (plan, "step", change->seq, earlier);
}

DfsPlan *
dfs_plan_batch (DfsProbe *probe, const DfsBatchSpec *spec)
{
  DfsPlan *plan = dfs_plan_new (probe);
  g_autoptr (GHashTable) at_path = g_hash_table_new (g_str_hash, g_str_equal);
  g_autoptr (GHashTable) on_file = g_hash_table_new (g_int64_hash, g_int64_equal);
  g_autoptr (GHashTable) below =
      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, string_free);
  Order order = { at_path, on_file, below };
  g_autoptr (GHashTable) folder_times = add_folder_times (plan, spec);
  if (!spec->grouped)
    dfs_plan_add_text (plan, "go_on_after_failures\n");

  g_autoptr (GHashTable) found = g_hash_table_new (g_int64_hash, g_int64_equal);
  for (guint i = 0; i < spec->count;)
    {
      guint taken = spec->grouped
                        ? add_group (plan, spec->changes + i, spec->count - i, found, folder_times)
                        : 0;
      if (taken == 0)
        add_single (plan, spec, spec->changes[i], &order, folder_times);
      for (guint end = i + MAX (taken, 1); i < end; i++)
        if (spec->changes[i]->extents != NULL && spec->changes[i]->file != 0)
          g_hash_table_insert (found, &spec->changes[i]->file, spec->changes[i]->path);
    }
  dfs_plan_add_text (plan, ":");
  dfs_stamps_add (plan, spec->dir_times, spec->grouped);
  dfs_plan_add_text (plan, "\n");
  return plan;
}
