#include "cli/project/survey.h"

#include "cli/mount-link.h"
#include "cli/project/survey.sh.h"
#include "pool/pool.h"

enum
{
  MAX_REPLY_BYTES = 512 << 20,
  MAX_NAMES_BYTES = 32 << 10, /* in one request */
  MAX_SINGLE_PATHS = 200,     /* with more in one folder, listing all of it takes fewer requests */
};

/* @call: a function of survey.sh, and its quoted arguments */
static gboolean
ask (DfsInventory *inventory, DfsSandbox *sandbox, const char *call, GCancellable *cancellable,
     GError **error)
{
  DfsRemote *remote = dfs_sandbox_get_remote (sandbox);
  g_autoptr (DfsProbe) probe = dfs_remote_probe (remote, cancellable, error);
  if (probe == NULL)
    return FALSE;
  g_autoptr (GString) body = g_string_new ("dfs_survey");
  dfs_shell_append (body, probe->root);
  g_string_append_printf (body, " %s", call);
  DfsCall request = {
    .script = survey_sh, .body = body->str, .compress = TRUE, .max_size = MAX_REPLY_BYTES
  };
  g_autoptr (GBytes) reply = dfs_remote_call (remote, probe, &request, cancellable, error);
  return reply != NULL && dfs_inventory_parse (inventory, reply, error);
}

static gboolean
ask_about (DfsInventory *inventory, DfsSandbox *sandbox, const char *function, GPtrArray *paths,
           GCancellable *cancellable, GError **error)
{
  gsize room = dfs_remote_body_room (dfs_sandbox_get_remote (sandbox), survey_sh) / 2;
  for (guint next = 0; next < paths->len;)
    {
      g_autoptr (GString) call = g_string_new (function);
      do
        {
          g_autofree char *path = g_strconcat ("./", paths->pdata[next++], NULL);
          if (g_str_has_suffix (path, "/"))
            path[strlen (path) - 1] = '\0';
          dfs_shell_append (call, path);
        }
      while (next < paths->len && call->len < MIN (room, MAX_NAMES_BYTES));
      if (!ask (inventory, sandbox, call->str, cancellable, error))
        return FALSE;
    }
  return TRUE;
}

DfsInventory *
dfs_survey (DfsSandbox *sandbox, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsInventory) inventory = dfs_inventory_new ();
  return dfs_sandbox_wait_ready (sandbox, cancellable, error)
                 && dfs_mount_link_sync (sandbox, cancellable, error)
                 && ask (inventory, sandbox, "dfs_put_everything", cancellable, error)
             ? g_steal_pointer (&inventory)
             : NULL;
}

gboolean
dfs_survey_enter (DfsInventory *inventory, DfsSandbox *sandbox, GPtrArray *skipped, gboolean guess,
                  GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) folders = g_ptr_array_new_with_free_func (g_free);
  g_autoptr (GPtrArray) files = g_ptr_array_new_with_free_func (g_free);
  for (guint i = 0; i < skipped->len; i++)
    {
      char *path = g_strdup (skipped->pdata[i]);
      g_ptr_array_add (g_str_has_suffix (path, "/") ? folders : files, path);
      g_hash_table_remove (inventory->skipped, path);
    }
  return ask_about (inventory, sandbox, guess ? "dfs_walk yes" : "dfs_walk no", folders,
                    cancellable, error)
         && ask_about (inventory, sandbox, "dfs_put_paths", files, cancellable, error);
}

/* Returns: (transfer none) (nullable): the skipped entry that is @path or holds it */
static char *
find_skipped (const DfsInventory *inventory, const char *path)
{
  g_autofree char *start = g_strdup (path);
  char *found = g_hash_table_lookup (inventory->skipped, path);
  for (char *slash; found == NULL && (slash = strrchr (start, '/')) != NULL; *slash = '\0')
    {
      slash[1] = '\0';
      found = g_hash_table_lookup (inventory->skipped, start);
    }
  return found;
}

gboolean
dfs_survey_has_skipped (const DfsInventory *inventory, const char *path)
{
  return find_skipped (inventory, path) != NULL;
}

gboolean
dfs_survey_find (DfsInventory *inventory, DfsSandbox *sandbox, GHashTable *paths,
                 GCancellable *cancellable, GError **error)
{
  if (g_hash_table_size (inventory->skipped) == 0)
    return TRUE;
  g_autoptr (GHashTable) hidden =
      g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) g_ptr_array_unref);
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, paths);
  for (gpointer path; g_hash_table_iter_next (&iter, &path, NULL);)
    {
      char *skipped =
          g_hash_table_contains (inventory->files, path) ? NULL : find_skipped (inventory, path);
      if (skipped != NULL && !g_hash_table_contains (hidden, skipped))
        g_hash_table_insert (hidden, skipped, g_ptr_array_new ());
      if (skipped != NULL)
        g_ptr_array_add (g_hash_table_lookup (hidden, skipped), path);
    }

  g_autoptr (GPtrArray) whole = g_ptr_array_new ();
  /* Copies, since @paths may be a table of the inventory, which a reply changes. */
  g_autoptr (GPtrArray) single = g_ptr_array_new_with_free_func (g_free);
  g_hash_table_iter_init (&iter, hidden);
  for (gpointer skipped, within; g_hash_table_iter_next (&iter, &skipped, &within);)
    if (!g_str_has_suffix (skipped, "/") || ((GPtrArray *) within)->len > MAX_SINGLE_PATHS)
      g_ptr_array_add (whole, skipped);
    else
      for (guint i = 0; i < ((GPtrArray *) within)->len; i++)
        g_ptr_array_add (single, g_strdup (((GPtrArray *) within)->pdata[i]));
  return dfs_survey_enter (inventory, sandbox, whole, FALSE, cancellable, error)
         && ask_about (inventory, sandbox, "dfs_put_paths", single, cancellable, error);
}

char *
dfs_label_sandbox (DfsSandbox *sandbox)
{
  return g_strconcat (dfs_pool_get_name (dfs_sandbox_get_pool (sandbox)), "/",
                      dfs_sandbox_get_name (sandbox), NULL);
}
