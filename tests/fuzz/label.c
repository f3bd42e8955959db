/* The names that snapshots have at E2B and Daytona, which anyone with the key can choose. */
#include "provider/lib/hosted/label.h"
#include "base/config/config.h"
#include "fuzz.h"

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autofree char *text = g_strndup ((const char *) data, size);
  g_auto (GStrv) fields = dfs_label_parse (text, "home", 2);
  g_assert_true (fields == NULL || g_strv_length (fields) == 2);
  if (!dfs_name_is_valid (text))
    return 0;

  g_autofree char *label = dfs_label_new ("home", "first", text, NULL);
  g_auto (GStrv) again = dfs_label_parse (label, "home", 2);
  g_assert_true (again != NULL && g_str_equal (again[1], text));
  return 0;
}
