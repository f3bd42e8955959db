/* The JSON lines that wait to be read from one ctl descriptor. Thread-safe. */
#pragma once

#include "fs/request.h"

#include "ctl/reply.h"

typedef struct DfsOutbox DfsOutbox;

DfsOutbox *dfs_outbox_new (void);
void dfs_outbox_free (DfsOutbox *self);

/* Between these two, a reader that finds nothing waits instead of getting the end of the file. */
void dfs_outbox_begin (DfsOutbox *self);
void dfs_outbox_end (DfsOutbox *self);

/* Takes ownership of @line. */
void dfs_outbox_push (DfsOutbox *self, DfsReply *line);
/* Fails while so much is unread that no further command should run. */
gboolean dfs_outbox_check_room (DfsOutbox *self, GError **error);
/* Pushes a job's output, and first waits while over @window is unread. One thread at a time.
 * @bytes is %NULL at the end of the stream. */
void dfs_outbox_push_output (DfsOutbox *self, DfsStream stream, const void *bytes, gsize size,
                             gsize window, GCancellable *cancellable);

/* Returns: (transfer full): up to @size bytes of one line, so that a shell's `read` takes no more
 *   than its own; nothing at the end of the file */
GBytes *dfs_outbox_read (DfsOutbox *self, gsize size, GCancellable *cancellable, GError **error);
/* Whether a read would not wait. Takes @waiter, which is nullable, and tells it of a change. */
gboolean dfs_outbox_poll (DfsOutbox *self, struct fuse_pollhandle *waiter);
