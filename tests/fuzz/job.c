/* The reply to a request that starts or polls a job. */
#include "fuzz.h"
#include "job/news.h"

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autoptr (GBytes) reply = fuzz_reply (data, size);
  g_autoptr (GError) error = NULL;
  DfsNews news;
  gboolean ok = dfs_news_parse (reply, &news, &error);
  fuzz_check_outcome (ok, error);
  for (int stream = 0; ok && stream < DFS_N_STREAMS; stream++)
    fuzz_touch (news.streams[stream].bytes, news.streams[stream].size);
  return 0;
}
