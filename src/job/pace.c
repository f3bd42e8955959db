#include "job/pace.h"

#include "base/wait.h"

#define EMPTY_POLL_PAUSE DFS_MILLISECONDS (200)

/* In ticks. */
enum
{
  FIRST_LINGER = 300, /* so that a short job takes one request, although it prints early */
  FIRST_STREAMED_LINGER = 20,
  LINGER_STEP = 2,
  LONGEST_LINGER = 100,
  LONGEST_STREAM_LINGER = 10, /* where a request costs next to nothing */
  SHORT_QUOTA_LINGER = 300,
  FIRST_TIED_WAIT = 50,
  SHORTEST_WAIT = 500,
  LONGEST_WAIT = DFS_LONGEST_POLL_SECONDS * DFS_TICKS,
};

static guint
choose_linger (const DfsPaceFacts *facts)
{
  if (!facts->starting && !facts->traits->tied && facts->quota_is_short)
    return SHORT_QUOTA_LINGER;
  if (facts->has_reader && (facts->on_stream || facts->traits->tied))
    return 0;
  if (facts->starting)
    return facts->has_reader && !facts->is_internal ? FIRST_STREAMED_LINGER : FIRST_LINGER;
  /* A job that prints all the time must not use up the quota. */
  return MIN (facts->quick_polls * LINGER_STEP,
              facts->on_stream ? LONGEST_STREAM_LINGER : LONGEST_LINGER);
}

static guint
choose_max_wait (const DfsPaceFacts *facts)
{
  if (facts->has_backlog || facts->traits->detached)
    return 0;
  if (facts->traits->tied)
    return facts->starting ? FIRST_TIED_WAIT : LONGEST_WAIT;
  /* More input can follow only once the start has returned. */
  if (facts->starting)
    return facts->whole_input ? SHORTEST_WAIT : 0;
  return CLAMP (facts->retry_timeout / 3 / (G_USEC_PER_SEC / DFS_TICKS), SHORTEST_WAIT,
                LONGEST_WAIT);
}

DfsPace
dfs_pace_choose (const DfsPaceFacts *facts)
{
  guint max_wait = MIN (choose_max_wait (facts), facts->command_seconds * DFS_TICKS / 2);
  /* A tied job's feeder limits its rate. */
  gboolean spins =
      facts->was_empty && facts->quick_polls > 0 && !facts->has_backlog && !facts->traits->tied;
  return (DfsPace){ spins ? EMPTY_POLL_PAUSE : 0, MIN (choose_linger (facts), max_wait), max_wait };
}
