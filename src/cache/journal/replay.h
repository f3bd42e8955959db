/* What an earlier mount left in a journal. */
#pragma once

#include "cache/journal/log.h"
#include "shell/write/batch.h"

/* What the sandbox lacks at a path because of refusals. The journal stores these numbers. */
typedef enum
{
  DFS_REFUSED_CONTENT = 1 << 0, /* the file itself, or any of its bytes */
  DFS_REFUSED_REMOVAL = 1 << 1,
  DFS_REFUSED_MODE = 1 << 2,
  DFS_REFUSED_MTIME = 1 << 3,
} DfsRefusedParts;

typedef struct
{
  GError *error;
  guint64 seq; /* of the latest refused change, or 0 if that is not known */
  DfsRefusedParts parts;
} DfsStoredRefusal;

typedef struct
{
  char *root;
  GPtrArray *changes;   /* of DfsChange, in order; those with kept_in are refused already */
  GHashTable *damaged;  /* those of them that must not be sent, to the reason */
  DfsTurn turn;         /* with a NULL session if no batch was under way */
  guint64 last_seq;     /* of that batch */
  GHashTable *refusals; /* path to DfsStoredRefusal */
  GArray *holed;        /* the guint32 numbers of data files that no checksum covers any more */
} DfsReplay;

/* @dir: where the data files are; with @keep false they go with their extents */
DfsReplay *dfs_replay_new (DfsLog *log, const char *dir, const gboolean *keep);
/* Takes @error. Returns: (transfer none): the refusal, as one of unknown content */
DfsStoredRefusal *dfs_replay_add_refusal (DfsReplay *self, const char *path, GError *error);
void dfs_replay_free (DfsReplay *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsReplay, dfs_replay_free)
