#include "base/backoff.h"

#define JITTER 0.25

gint64
dfs_backoff (guint failures, gint64 first, gint64 longest)
{
  gint64 wait = failures > 0 ? first : 0;
  for (guint i = 1; i < failures && wait < longest; i++)
    wait *= 2;
  return MIN (wait, longest);
}

gint64
dfs_jitter (gint64 wait)
{
  return (gint64) ((double) wait * g_random_double_range (1 - JITTER, 1 + JITTER));
}
