/* Listings, from GNU find and from BusyBox. */
#include "shell/read/listing.h"
#include "fuzz.h"

static void
check_names (gpointer path G_GNUC_UNUSED, gpointer value, gpointer data G_GNUC_UNUSED)
{
  const DfsDirListing *dir = value;
  g_autoptr (GList) names = g_hash_table_get_keys (dir->entries);
  for (const GList *link = names; link != NULL; link = link->next)
    {
      const char *name = link->data;
      g_assert_true (*name != '\0' && strchr (name, '/') == NULL);
      g_assert_true (!g_str_equal (name, ".") && !g_str_equal (name, ".."));
    }
}

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autoptr (GBytes) reply = fuzz_reply (data, size);
  g_autoptr (GPtrArray) paths = g_ptr_array_new ();
  g_ptr_array_add (paths, "./a");
  g_ptr_array_add (paths, "./b");
  for (gboolean changes = FALSE; changes <= TRUE; changes++)
    {
      g_autoptr (GError) error = NULL;
      g_autoptr (DfsListing) listing = dfs_listing_parse (reply, paths, changes, &error);
      fuzz_check_outcome (listing != NULL, error);
      if (listing != NULL)
        g_hash_table_foreach (listing->dirs, check_names, NULL);
    }
  return 0;
}
