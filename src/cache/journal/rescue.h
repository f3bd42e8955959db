/* Keeps changes that cannot land as ordinary files under STATE_DIR/refused. */
#pragma once

#include "cache/journal/leftover.h"
#include "shell/change.h"

/* Returns: (transfer full): a new, empty folder for one incident */
char *dfs_rescue_make_dir (const char *state_dir, const char *pool, const char *sandbox,
                           GError **error);

/* Adds a line to the folder's changes.jsonl, and a file for the change's bytes. */
gboolean dfs_rescue_change (const char *dir, const DfsChange *change, GError **error);

/* For a sandbox that has gone. Reports where @changes are, or why they could not be kept. */
gboolean dfs_rescue_all (const char *state_dir, const char *pool, const char *sandbox,
                         GPtrArray *changes);

/* Keeps the files of the journal in @dir as they are, and reports where. */
void dfs_rescue_damaged_journal (const char *state_dir, const DfsLeftover *owner, const char *dir);
