#include "cli/project/work.h"

#include "cli/diff/ignore.h"
#include "cli/project/fetch.h"
#include "cli/project/survey.h"
#include "shell/write/change.h"

enum
{
  GUESSING_ROUNDS = 3, /* after these, folders are listed whole */
};

void
dfs_work_clear (DfsWork *self)
{
  g_clear_pointer (&self->manifest, dfs_manifest_free);
  g_clear_pointer (&self->scratch, dfs_scratch_free);
  g_clear_pointer (&self->head, g_free);
  g_clear_pointer (&self->base_items, g_hash_table_unref);
  g_clear_pointer (&self->head_items, g_hash_table_unref);
  g_clear_pointer (&self->ignored, g_hash_table_unref);
  g_clear_pointer (&self->places, g_hash_table_unref);
  g_clear_pointer (&self->tip, g_free);
  g_clear_pointer (&self->tree, g_free);
  g_clear_pointer (&self->changed, g_ptr_array_unref);
  g_clear_pointer (&self->in_submodules, g_ptr_array_unref);
}

gboolean
dfs_work_is_unchanged (const DfsWork *self, const char *path)
{
  return dfs_project_file_equal (g_hash_table_lookup (self->inventory->files, path),
                                 g_hash_table_lookup (self->manifest->files, path));
}

gboolean
dfs_work_is_in_submodule (const DfsWork *self, const char *path)
{
  const DfsTreeItem *above = dfs_path_lookup_above (self->head_items, path);
  return above != NULL && above->mode == DFS_MODE_SUBMODULE;
}

static gboolean
is_tracked (const DfsWork *self, const char *path)
{
  return g_hash_table_contains (self->head_items, path)
         || g_hash_table_contains (self->inventory->staged, path);
}

/* A pushed file that the sandbox's commits no longer track is untracked like any other. */
static gboolean
needs_verdict (const DfsWork *self, const char *path)
{
  const DfsProjectFile *pushed = g_hash_table_lookup (self->manifest->files, path);
  return !is_tracked (self, path)
         && (pushed == NULL || g_hash_table_contains (self->base_items, path)
             || !dfs_work_is_unchanged (self, path));
}

gboolean
dfs_work_counts (const DfsWork *self, const char *path)
{
  return is_tracked (self, path)
         || (needs_verdict (self, path) && !g_hash_table_contains (self->ignored, path));
}

/* Adds to the ignored set those of @paths that these rules match. */
static gboolean
apply_rules (DfsWork *self, GHashTable *gitignores, const char *excludes, GPtrArray *paths,
             GError **error)
{
  g_autoptr (DfsIgnoreRules) rules =
      dfs_ignore_rules_new_from_texts (gitignores, excludes, self->cancellable, error);
  g_autoptr (GHashTable) matched =
      rules != NULL ? dfs_ignore_rules_select (rules, paths, error) : NULL;
  if (matched == NULL)
    return FALSE;
  for (guint i = 0; i < paths->len; i++)
    {
      const char *path = paths->pdata[i];
      g_autofree char *bare = g_strndup (path, strlen (path) - g_str_has_suffix (path, "/"));
      if (g_hash_table_contains (matched, bare))
        g_hash_table_add (self->ignored, g_strdup (path));
    }
  return TRUE;
}

static GPtrArray *
list_undecided (const DfsWork *self)
{
  GPtrArray *paths = g_ptr_array_new ();
  GHashTable *tables[] = { self->inventory->files, self->inventory->skipped };
  for (gsize i = 0; i < G_N_ELEMENTS (tables); i++)
    {
      GHashTableIter iter;
      g_hash_table_iter_init (&iter, tables[i]);
      for (gpointer path; g_hash_table_iter_next (&iter, &path, NULL);)
        if (!g_hash_table_contains (self->ignored, path) && needs_verdict (self, path))
          g_ptr_array_add (paths, path);
    }
  return paths;
}

/* The pushed rules count too, so that the sandbox cannot bring in what the user ignores. */
static gboolean
find_ignored (DfsWork *self, GError **error)
{
  const struct
  {
    GHashTable *gitignores;
    const char *excludes;
  } sets[] = { { self->manifest->gitignores, self->manifest->excludes },
               { self->inventory->gitignores, self->inventory->excludes->str } };
  for (gsize i = 0; i < G_N_ELEMENTS (sets) && !self->no_ignore; i++)
    {
      g_autoptr (GPtrArray) paths = list_undecided (self);
      if (paths->len > 0 && !apply_rules (self, sets[i].gitignores, sets[i].excludes, paths, error))
        return FALSE;
    }
  return TRUE;
}

/* Lists all that was skipped but is not ignored. */
static gboolean
explore (DfsWork *self, GError **error)
{
  for (guint round = 0; find_ignored (self, error); round++)
    {
      g_autoptr (GPtrArray) skipped = dfs_path_table_sort (self->inventory->skipped);
      g_autoptr (GPtrArray) wanted = g_ptr_array_new ();
      for (guint i = 0; i < skipped->len; i++)
        if (!g_hash_table_contains (self->ignored, skipped->pdata[i]))
          g_ptr_array_add (wanted, skipped->pdata[i]);
      if (wanted->len == 0)
        return TRUE;
      if (round > GUESSING_ROUNDS + 1)
        return dfs_fail (error, DFS_ERROR_PROTOCOL, "Try again when nothing changes its files",
                         "The sandbox does not list all of its folders");
      if (!dfs_survey_enter (self->inventory, self->sandbox, wanted,
                             round < GUESSING_ROUNDS && !self->no_ignore, self->cancellable, error))
        return FALSE;
    }
  return FALSE;
}

/* An ignored folder with many tracked files is listed whole, which finds untracked ones too. */
static gboolean
find_tracked (DfsWork *self, GError **error)
{
  guint known = g_hash_table_size (self->inventory->files);
  return dfs_survey_find (self->inventory, self->sandbox, self->head_items, self->cancellable,
                          error)
         && dfs_survey_find (self->inventory, self->sandbox, self->inventory->staged,
                             self->cancellable, error)
         && (g_hash_table_size (self->inventory->files) == known || find_ignored (self, error));
}

static void
add_changed_files (const DfsWork *self, GPtrArray *paths)
{
  g_autoptr (GPtrArray) all = dfs_path_table_sort (self->inventory->files);
  for (guint i = 0; i < all->len; i++)
    {
      char *path = all->pdata[i];
      const DfsProjectFile *file = g_hash_table_lookup (self->inventory->files, path);
      if (S_ISREG (file->mode)
          && !(dfs_work_is_unchanged (self, path) && g_hash_table_contains (self->base_items, path))
          && dfs_work_counts (self, path) && !dfs_work_is_in_submodule (self, path)
          && !g_hash_table_contains (self->places, path))
        g_ptr_array_add (paths, path);
    }
}

static void
add_missing_objects (const DfsWork *self, GPtrArray *paths)
{
  g_autoptr (GHashTable) seen = g_hash_table_new (g_str_hash, g_str_equal);
  for (guint i = 0; i < self->inventory->objects->len; i++)
    {
      char *path = self->inventory->objects->pdata[i];
      g_autofree char *ours =
          g_build_filename (self->repository->common_dir, path + strlen (".git/"), NULL);
      if (g_hash_table_add (seen, path) && !g_file_test (ours, G_FILE_TEST_EXISTS))
        g_ptr_array_add (paths, path);
    }
}

static gboolean
fetch_changes (DfsWork *self, gboolean with_objects, GError **error)
{
  g_autoptr (GPtrArray) paths = g_ptr_array_new ();
  add_changed_files (self, paths);
  if (with_objects)
    add_missing_objects (self, paths);
  return dfs_fetch (self->sandbox, self->scratch, paths, self->places, self->cancellable, error);
}

/* Which files are tracked is known only once the commits are here. That seldom adds any. */
static gboolean
follow_head (DfsWork *self, GError **error)
{
  GHashTable *items = dfs_scratch_list_tree (self->scratch, self->head, self->cancellable, error);
  if (items == NULL)
    {
      g_prefix_error (error, "The sandbox's HEAD is refused: ");
      return FALSE;
    }
  g_hash_table_unref (self->head_items);
  self->head_items = items;
  if (!find_tracked (self, error))
    return FALSE;
  /* Of the untracked files, only those that were tracked at the push are still undecided. */
  gboolean has_untracked = FALSE;
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, self->base_items);
  for (gpointer path; !has_untracked && g_hash_table_iter_next (&iter, &path, NULL);)
    has_untracked =
        !is_tracked (self, path) && g_hash_table_contains (self->inventory->files, path);
  return (!has_untracked || find_ignored (self, error)) && fetch_changes (self, FALSE, error);
}

gboolean
dfs_work_fetch (DfsWork *self, GError **error)
{
  const char *head = NULL;
  self->manifest =
      dfs_manifest_load (self->repository, self->inventory->push, self->cancellable, error);
  if (self->manifest == NULL
      || (!self->repository->is_private
          && !dfs_inventory_resolve (self->inventory, "HEAD", &head, error)))
    return FALSE;
  const char *base = self->manifest->base;
  self->head = g_strdup (head ?: base);
  self->scratch = dfs_scratch_new (self->repository, error);
  if (self->scratch != NULL)
    self->base_items = dfs_scratch_list_tree (self->scratch, base, self->cancellable, error);
  if (self->base_items == NULL)
    return FALSE;
  self->head_items = g_hash_table_ref (self->base_items);
  self->ignored = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  self->places = dfs_path_table_new ();
  gboolean has_commits = !g_str_equal (self->head, base);
  return explore (self, error) && find_tracked (self, error)
         && fetch_changes (self, has_commits, error) && (!has_commits || follow_head (self, error));
}
