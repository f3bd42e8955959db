/* The journals that earlier mounts left behind. */
#pragma once

#include <glib.h>

/* Whose a journal is. */
typedef struct
{
  char *pool;
  char *sandbox;
  char *id;
} DfsLeftover;

void dfs_leftover_free (DfsLeftover *self);

/* Returns: (transfer full) (element-type DfsLeftover). Call it before making any cache. */
GPtrArray *dfs_cache_find_leftovers (const char *state_dir);
/* For a sandbox that has gone: keeps the journal's changes as files, and reports where. */
void dfs_cache_rescue_leftover (const char *state_dir, const DfsLeftover *leftover);
