#include "cli/project/plan.h"

typedef struct
{
  DfsPushPlan *plan;
  DfsManifest *next;
  const DfsManifest *last;
  const DfsInventory *inventory;
  const DfsPulls *pulls;
  gboolean force;
} Planner;

static void
add (GPtrArray *paths, const char *path)
{
  g_ptr_array_add (paths, g_strdup (path));
}

static const DfsProjectFile *
get_last (const Planner *self, const char *path)
{
  return self->last != NULL ? g_hash_table_lookup (self->last->files, path) : NULL;
}

/* Whether the user has the sandbox's state of @path, or has given it up. */
static gboolean
is_replaceable (const Planner *self, const char *path, const DfsProjectFile *pushed)
{
  const DfsProjectFile *theirs = g_hash_table_lookup (self->inventory->files, path);
  return self->force || dfs_project_file_equal (theirs, pushed)
         || dfs_pulls_has_file (self->pulls, path, theirs);
}

static void
plan_our_file (Planner *self, const char *path)
{
  const DfsProjectFile *ours = g_hash_table_lookup (self->next->files, path);
  const DfsProjectFile *theirs = g_hash_table_lookup (self->inventory->files, path);
  const DfsProjectFile *pushed = get_last (self, path);
  if (pushed != NULL && pushed->role == DFS_FILE_FOUND)
    pushed = NULL;
  if (dfs_project_file_equal (ours, theirs))
    return;
  if (is_replaceable (self, path, pushed))
    add (self->plan->writes, path);
  else if (dfs_project_file_equal (ours, pushed))
    add (self->plan->kept, path);
  else
    add (theirs == NULL ? self->plan->writes : self->plan->conflicts, path);
}

/* For a file of the sandbox that the work tree lacks. */
static void
plan_their_file (Planner *self, const char *path)
{
  const DfsProjectFile *theirs = g_hash_table_lookup (self->inventory->files, path);
  const DfsProjectFile *pushed = get_last (self, path);
  if (self->last == NULL || (pushed != NULL && pushed->role != DFS_FILE_OF_PROJECT))
    {
      DfsProjectFile *other = dfs_project_file_copy (pushed ?: theirs);
      other->role = pushed != NULL ? pushed->role : DFS_FILE_FOUND;
      g_hash_table_insert (self->next->files, g_strdup (path), other);
    }
  else if (pushed != NULL)
    add (is_replaceable (self, path, pushed) ? self->plan->removals : self->plan->conflicts, path);
  else if (dfs_pulls_has_file (self->pulls, path, theirs))
    add (self->plan->removals, path);
}

/* Returns: (transfer container): the set of what the sandbox has after the removals */
static GHashTable *
list_remains (const Planner *self)
{
  GHashTable *remains = g_hash_table_new (g_str_hash, g_str_equal);
  GHashTable *tables[] = { self->inventory->files, self->inventory->skipped };
  for (gsize i = 0; i < G_N_ELEMENTS (tables); i++)
    {
      GHashTableIter iter;
      g_hash_table_iter_init (&iter, tables[i]);
      for (gpointer path; g_hash_table_iter_next (&iter, &path, NULL);)
        g_hash_table_add (remains, path);
    }
  for (guint i = 0; i < self->plan->removals->len; i++)
    g_hash_table_remove (remains, self->plan->removals->pdata[i]);
  return remains;
}

/* A folder may be where a file goes, or a file or a symlink where a folder goes. */
static void
plan_obstacles (Planner *self)
{
  DfsPushPlan *plan = self->plan;
  GPtrArray *obstacles = self->force ? plan->removals : plan->conflicts;
  g_autoptr (GHashTable) remains = list_remains (self);
  g_autoptr (GHashTable) folders = dfs_path_table_get_folders (self->inventory->files);
  g_autoptr (GHashTable) used_folders = dfs_path_table_get_folders (remains);
  for (guint i = 0; i < plan->writes->len; i++)
    {
      g_autofree char *path = g_strdup (plan->writes->pdata[i]);
      if (g_hash_table_contains (used_folders, path))
        add (obstacles, path);
      else if (g_hash_table_contains (folders, path))
        add (plan->removals, path);
      for (char *slash; (slash = strrchr (path, '/')) != NULL;)
        {
          *slash = '\0';
          if (g_hash_table_remove (remains, path))
            add (obstacles, path);
        }
    }
}

DfsPushPlan *
dfs_push_plan_new (DfsManifest *next, const DfsManifest *last, const DfsInventory *inventory,
                   const DfsPulls *pulls, gboolean force)
{
  DfsPushPlan *plan = g_new (DfsPushPlan, 1);
  plan->writes = g_ptr_array_new_with_free_func (g_free);
  plan->removals = g_ptr_array_new_with_free_func (g_free);
  plan->kept = g_ptr_array_new_with_free_func (g_free);
  plan->conflicts = g_ptr_array_new_with_free_func (g_free);
  Planner self = { plan, next, last, inventory, pulls, force };

  g_autoptr (GPtrArray) ours = dfs_path_table_sort (next->files);
  for (guint i = 0; i < ours->len; i++)
    plan_our_file (&self, ours->pdata[i]);
  g_autoptr (GPtrArray) theirs = dfs_path_table_sort (inventory->files);
  for (guint i = 0; i < theirs->len; i++)
    if (!g_hash_table_contains (next->files, theirs->pdata[i]))
      plan_their_file (&self, theirs->pdata[i]);
  plan_obstacles (&self);
  return plan;
}

void
dfs_push_plan_free (DfsPushPlan *self)
{
  g_ptr_array_unref (self->writes);
  g_ptr_array_unref (self->removals);
  g_ptr_array_unref (self->kept);
  g_ptr_array_unref (self->conflicts);
  g_free (self);
}
