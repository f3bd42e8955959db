/* For --json: keeps a job's output, and prints it with the job's result as ctl would. */
#pragma once

#include "base/json.h"
#include "job/job.h"

typedef struct DfsCapture DfsCapture;

DfsCapture *dfs_capture_new (void);
void dfs_capture_free (DfsCapture *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsCapture, dfs_capture_free)

/* A #DfsOutputFunc. It keeps as much as a job of ctl does. */
void dfs_capture_append (DfsStream stream, const void *bytes, gsize size, gpointer self);
/* Adds the output to @result if that is "ok". Returns %FALSE, having said why, if it cannot print.
 */
gboolean dfs_capture_print (DfsCapture *self, json_object *result);
