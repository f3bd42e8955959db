/* Detects programs that walk a tree, and decides how much to list for them. It makes no request. */
#pragma once

#include "cache/tree/tree.h"

typedef struct DfsWalks DfsWalks;

typedef struct
{
  gsize budget; /* bytes of records that nobody has asked for yet */
  guint64 top;  /* if not 0: also list the unlisted directories below the one with this ino */
} DfsListingPlan;

DfsWalks *dfs_walks_new (void);
void dfs_walks_free (DfsWalks *self);

/* Whether @dir lies below the first of the recent readdirs. */
gboolean dfs_walks_is_within (const DfsWalks *self, DfsNode *dir);
/* Whether those were also enough to count as a walk. */
gboolean dfs_walks_is_reading (const DfsWalks *self, DfsNode *dir);

/* Call once for each request for unlisted directories. @dir is where the program is. */
DfsListingPlan dfs_walks_plan (DfsWalks *self, DfsNode *dir);
void dfs_walks_note_listed (DfsWalks *self, guint64 entries);
/* Call after a program has waited for a reply: that time is no pause in its walk.
 * @was_within: what dfs_walks_is_within() said before the wait */
void dfs_walks_note_wait (DfsWalks *self, gboolean was_miss, gboolean was_within);
/* Returns whether to list ahead of the program now. */
gboolean dfs_walks_note_readdir (DfsWalks *self, DfsNode *dir);
/* Prefetch has come to the unlisted @dir. Returns whether it is worth listing for this walk. */
gboolean dfs_walks_note_prefetch (DfsWalks *self, DfsNode *dir);
void dfs_walks_note_download (DfsWalks *self, DfsNode *file);
/* A walk that reads files outlasts its listings. Returns whether to check them for changes now, so
 * that it need not wait when they expire. @timeout: how long a listing stays fresh */
gboolean dfs_walks_should_renew (const DfsWalks *self, gint64 fresh_until, gint64 timeout);
gboolean dfs_walks_may_list_ahead (const DfsWalks *self);
/* Nothing is listed ahead until the next dfs_walks_note_listed(), or the next walk. */
void dfs_walks_stop_ahead (DfsWalks *self);
