/* The reply to a read of one file and its neighbours. */
#include "shell/read/read.h"
#include "fuzz.h"

static void
check_content (gpointer path G_GNUC_UNUSED, gpointer value, gpointer data G_GNUC_UNUSED)
{
  const DfsContent *content = value;
  g_assert_cmpuint (g_bytes_get_size (content->data), <=, content->attrs.size);
  fuzz_touch (g_bytes_get_data (content->data, NULL), g_bytes_get_size (content->data));
}

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autoptr (GBytes) reply = fuzz_reply (data, size);
  g_autoptr (GPtrArray) neighbours = g_ptr_array_new ();
  g_ptr_array_add (neighbours, "./b");
  g_ptr_array_add (neighbours, "./c");
  DfsReadRequest request = { .path = "./a", .chunks = 1, .neighbours = neighbours };
  g_autoptr (GError) error = NULL;
  g_autoptr (GHashTable) contents = dfs_read_parse (reply, "MARK", &request, &error);
  fuzz_check_outcome (contents != NULL, error);
  if (contents != NULL)
    g_hash_table_foreach (contents, check_content, NULL);
  return 0;
}
