/* The changes that wait to be sent, in order, and the journal that holds them. */
#pragma once

#include "cache/journal/journal.h"
#include "cache/writeback/pending.h"

typedef struct
{
  DfsTree *tree;
  DfsJournal *journal; /* NULL until dfs_writeback_open() */
  GQueue changes;      /* of DfsPending */
  GQueue moves;        /* those of them that change a node's path */
  GHashTable *dirty;   /* referenced nodes with writes that are not queued yet */
  guint64 bytes;
  guint64 last_seq;
  guint64
      taken_seq; /* the sender may be reading the changes up to this, so they stay as they are */
  gint64 last_added_at;
  void (*wake) (gpointer data); /* says that there is work */
  gpointer wake_data;
} DfsQueue;

DfsQueue *dfs_queue_new (DfsTree *tree, void (*wake) (gpointer data), gpointer wake_data);
/* It must be empty. Needs no lock. */
void dfs_queue_free (DfsQueue *self);

/* Journals the change and queues it. On success it takes it. */
gboolean dfs_queue_add (DfsQueue *self, DfsPending **inout_pending, GError **error);
/* Takes a change that the journal has already. */
void dfs_queue_push (DfsQueue *self, DfsPending *pending);
/* The caller frees @pending. */
void dfs_queue_remove (DfsQueue *self, DfsPending *pending);

/* Returns: (nullable): the first change, if its number is at most @seq */
DfsPending *dfs_queue_first_up_to (DfsQueue *self, guint64 seq);
gboolean dfs_queue_holds (DfsQueue *self, guint64 seq);
gboolean dfs_queue_is_full (DfsQueue *self);
/* Whether a change later than @after, and up to @last, renames a directory. */
gboolean dfs_queue_moves_dir (DfsQueue *self, guint64 after, guint64 last);
/* Returns: (transfer container): the names that the sandbox has in @dir now, as far as we know.
 * They last while the lock is held. */
GHashTable *dfs_queue_remote_names (DfsQueue *self, DfsNode *dir);
/* Returns: (nullable): where the sandbox has @node now, before the queued changes */
char *dfs_queue_remote_path (DfsQueue *self, DfsNode *node);
