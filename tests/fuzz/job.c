/* The reply to a request that starts or polls a job. */
#include "fuzz.h"
#include "job/poll-reply.h"

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autoptr (GBytes) reply = fuzz_reply (data, size);
  g_autoptr (GError) error = NULL;
  DfsPollReply parsed;
  gboolean ok = dfs_poll_reply_parse (reply, &parsed, &error);
  fuzz_check_outcome (ok, error);
  for (int stream = 0; ok && stream < DFS_N_STREAMS; stream++)
    fuzz_touch (parsed.streams[stream].bytes, parsed.streams[stream].size);
  return 0;
}
