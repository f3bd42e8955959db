/* What a sandbox says of its files and its repository, for push and pull. */
#include "cli/project/inventory.h"
#include "cli/diff/path.h"
#include "fuzz.h"

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autoptr (GBytes) reply = fuzz_reply (data, size);
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsInventory) inventory = dfs_inventory_new ();
  gboolean parsed = dfs_inventory_parse (inventory, reply, &error);
  fuzz_check_outcome (parsed, error);
  if (!parsed)
    return 0;
  GHashTable *tables[] = { inventory->files, inventory->gitignores, inventory->staged };
  for (gsize i = 0; i < G_N_ELEMENTS (tables); i++)
    {
      g_autoptr (GPtrArray) paths = dfs_path_table_sort (tables[i]);
      for (guint j = 0; j < paths->len; j++)
        g_assert_true (dfs_diff_path_is_safe (paths->pdata[j]));
    }
  for (guint i = 0; i < inventory->objects->len; i++)
    g_assert_null (strstr (inventory->objects->pdata[i], ".."));
  const char *head;
  gboolean resolved = dfs_inventory_resolve (inventory, "HEAD", &head, &error);
  fuzz_check_outcome (resolved, error);
  g_assert_true (!resolved || head == NULL || dfs_is_object_id (head));
  return 0;
}
