/* What a sandbox says of itself. */
#include "shell/probe.h"
#include "fuzz.h"

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autoptr (GBytes) reply = fuzz_reply (data, size);
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsProbe) probe = dfs_probe_parse (reply, "session", &error);
  fuzz_check_outcome (probe != NULL, error);
  g_assert_true (probe == NULL || (*probe->root == '/' && *probe->scratch == '/'));
  return 0;
}
