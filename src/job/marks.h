/* A tied job signals its end inside its output, with marks. A mark is the byte 0xFF, the job's id,
 * and a line with "closed" or the exit code. This scanner removes the marks, and adds the other
 * bytes to the job's output. */
#pragma once

#include "job/job.h"

typedef struct
{
  DfsJob *job;
  GString *held;        /* what may be the start of a mark; it starts empty */
  gsize released;       /* how many held bytes were output after a timeout */
  gboolean mark_leaked; /* bytes that were released turned out to be a mark */
  gboolean exited;
  int exit_code;
} DfsMarks;

void dfs_marks_clear (DfsMarks *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsMarks, dfs_marks_clear)

void dfs_marks_scan (DfsMarks *self, const void *bytes, gsize size);
/* How long to wait for more bytes, before dfs_marks_release() should output the held ones. */
gint64 dfs_marks_get_timeout (const DfsMarks *self);
void dfs_marks_release (DfsMarks *self);
