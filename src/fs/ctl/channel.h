/* The commands of one ctl descriptor: it runs them and puts their results in its outbox. */
#pragma once

#include "ctl/line.h"
#include "fs/ctl/outbox.h"

typedef struct DfsChannel DfsChannel;

/* @sandbox: (nullable): %NULL for a pool's .ctl
 * @has_reader: whether the descriptor is open for reading; if not, no result is kept */
DfsChannel *dfs_channel_new (DfsFs *fs, const char *pool, DfsSandbox *sandbox, gboolean has_reader);
/* Releases the channel. As with a pipe, a job that streams to a reader ends; any other runs on. */
void dfs_channel_close (DfsChannel *self);

DfsOutbox *dfs_channel_get_outbox (DfsChannel *self);

/* Returns %FALSE if the write must fail. A JSON command that fails does not fail the write if its
 * result can be read. */
gboolean dfs_channel_run (DfsChannel *self, const DfsCtlLine *command, GCancellable *cancellable,
                          GError **error);
/* Reports a line that could not run at all, in errors and as a result. */
void dfs_channel_reject (DfsChannel *self, const GError *error);
/* Ends the streaming job, if there is one. */
void dfs_channel_interrupt (DfsChannel *self);
