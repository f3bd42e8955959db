/* How long a job's request waits in the sandbox, and the pause before it. */
#pragma once

#include "job/job.h"

enum
{
  DFS_TICKS = 100, /* in a second */
  DFS_LONGEST_POLL_SECONDS = 20,
};

typedef struct
{
  const DfsJobTraits *traits;
  gboolean starting;
  gboolean whole_input; /* it all goes with the start */
  gboolean has_reader;  /* a callback consumes the output as it arrives */
  gboolean is_internal; /* so nobody watches its first output arrive */
  gboolean on_stream;
  gboolean has_backlog; /* output waits in the spool */
  gboolean quota_is_short;
  gboolean was_empty; /* the last reply brought nothing new */
  guint quick_polls;  /* how many in a row have returned quickly */
  gint64 retry_timeout;
  guint command_seconds; /* the provider's limit */
} DfsPaceFacts;

typedef struct
{
  gint64 pause;   /* microseconds */
  guint linger;   /* ticks before new output ends the wait */
  guint max_wait; /* ticks */
} DfsPace;

DfsPace dfs_pace_choose (const DfsPaceFacts *facts);
