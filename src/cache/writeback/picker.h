/* Picks the changes for the next batch, and adapts the batch size to each outcome. */
#pragma once

#include "cache/writeback/queue.h"

enum
{
  /* More data than this is sent without waiting for further changes. */
  DFS_EAGER_BYTES = 8 * 1024 * 1024,
};

typedef struct DfsPicker DfsPicker;

typedef struct
{
  DfsBatchSpec spec;
  guint64 last_seq;
  gboolean has_data;
  gboolean repeatable; /* all of them */
} DfsPick;

/* Free it with g_free(). */
DfsPicker *dfs_picker_new (DfsQueue *queue);

/**
 * dfs_picker_pick:
 * @only_repeatable: end before a change that is not, unless it is the first
 *
 * The first change must not be rejected. The pick's changes belong to the queue.
 */
DfsPick dfs_picker_pick (DfsPicker *self, gboolean only_repeatable);
/* A guess at the batch after the one that ends with @last_seq, for its data only. It is empty
 * unless that is likely to be a large batch of several changes. */
DfsPick dfs_picker_peek (DfsPicker *self, guint64 last_seq);
void dfs_pick_clear (DfsPick *self);

/* The scratch space did not take the batch. This rejects changes once neither a smaller batch
 * nor another place could help. */
void dfs_picker_note_no_room (DfsPicker *self, const DfsPick *pick, int number);
/* Call it once what has landed has left the queue. @decided: how many landed or failed */
void dfs_picker_note_outcome (DfsPicker *self, const DfsPick *pick, guint decided);
