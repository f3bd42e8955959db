/* The frames in which E2B's agent answers a command. */
#include "fuzz.h"
#include "provider/adapters/e2b/envd.h"

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autoptr (GBytes) reply = g_bytes_new (data, size);
  g_autoptr (GError) error = NULL;
  g_autoptr (GBytes) output = dfs_envd_parse_stream (reply, &error);
  fuzz_check_outcome (output != NULL, error);
  g_assert_true (output == NULL || g_bytes_get_size (output) <= size);
  return 0;
}
