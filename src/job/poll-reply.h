/* The reply to a request that starts or polls a job. */
#pragma once

#include "job/job.h"

typedef struct
{
  char word[16]; /* "running" and "ended" come with all below; any other word is a refusal */
  gboolean refused;
  gboolean ended;
  int exit_code;
  gboolean timed_out;
  struct
  {
    guint64 total; /* in the spool */
    gboolean cut;  /* the spool did not take all that the job wrote */
    const char *bytes;
    gsize size;
  } streams[DFS_N_STREAMS];
} DfsPollReply;

/* The result points into @reply, which may be hostile. */
gboolean dfs_poll_reply_parse (GBytes *reply, DfsPollReply *out_parsed, GError **error);
