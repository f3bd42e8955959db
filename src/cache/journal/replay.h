/* What an earlier mount left in a journal. */
#pragma once

#include "cache/journal/log.h"
#include "shell/write/batch.h"

typedef struct
{
  char *root;
  GPtrArray *changes;   /* of DfsChange, in order; those with kept_in are refused already */
  GHashTable *damaged;  /* those of them that must not be sent, to the reason */
  DfsTurn turn;         /* with a NULL session if no batch was under way */
  guint64 last_seq;     /* of that batch */
  GHashTable *refusals; /* path to GError */
  GArray *holed;        /* the guint32 numbers of data files that no checksum covers any more */
} DfsReplay;

/* @dir: where the data files are; with @keep false they go with their extents */
DfsReplay *dfs_replay_new (DfsLog *log, const char *dir, const gboolean *keep);
void dfs_replay_free (DfsReplay *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsReplay, dfs_replay_free)
