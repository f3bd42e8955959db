/* The output of a tied job has marks in it, which say what a byte stream cannot: the byte 0xFF, the
 * job's id, and a line that is "closed" or the exit code. This takes them out, and hands the rest
 * to the job. */
#pragma once

#include "job/job.h"

typedef struct
{
  DfsJob *job;
  GString *held;    /* what may be the start of a mark */
  gsize released;   /* so much of that has been handed on all the same */
  gboolean spoiled; /* and then it was a mark */
  gboolean exited;
  int exit_code;
} DfsMarks;

DfsMarks dfs_marks_start (DfsJob *job);
void dfs_marks_clear (DfsMarks *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsMarks, dfs_marks_clear)

void dfs_marks_scan (DfsMarks *self, const void *bytes, gsize size);
/* How long to wait for more, before dfs_marks_release() should hand on what is held. */
gint64 dfs_marks_get_patience (const DfsMarks *self);
void dfs_marks_release (DfsMarks *self);
