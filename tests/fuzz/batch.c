/* The reply that tells how far a batch of changes got. */
#include "shell/write/batch.h"
#include "fuzz.h"

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autoptr (GBytes) reply = fuzz_reply (data, size);
  g_autoptr (GError) error = NULL;
  g_auto (DfsBatchResult) result = { 0 };
  gboolean ok = dfs_batch_parse_result (reply, &result, &error);
  fuzz_check_outcome (ok, error);
  g_assert_true (!ok || (result.outcome <= DFS_BATCH_BUSY && result.no_room >= 0));
  return 0;
}
