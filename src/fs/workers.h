/* The threads that read and answer the kernel's requests.
 *
 * libfuse's own loop keeps several threads waiting, and the kernel wakes them in turn. A program
 * that makes one call after another is served a fifth faster by one thread that stays awake. So one
 * worker reads, and others join it only while every worker is busy. */
#pragma once

#include <glib.h>

struct fuse_session;
typedef struct DfsWorkers DfsWorkers;

DfsWorkers *dfs_workers_new (void);
void dfs_workers_free (DfsWorkers *self);

/* Serves @session until it is unmounted, or until dfs_workers_stop(). No worker is left then. */
gboolean dfs_workers_run (DfsWorkers *self, struct fuse_session *session, GError **error);
/* Never waits. It may come before dfs_workers_run(). */
void dfs_workers_stop (DfsWorkers *self);
