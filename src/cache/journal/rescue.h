/* Keeps changes that cannot land as ordinary files under STATE_DIR/refused. */
#pragma once

#include "cache/journal/leftover.h"
#include "shell/write/change.h"

/* Returns: (transfer full): the path for one incident's folder, which is not made yet */
char *dfs_rescue_choose_dir (const char *state_dir, const char *pool, const char *sandbox);

/* Adds a line to the folder's changes.jsonl, and a file for the change's bytes. After a failure or
 * a crash, another call goes on where this one stopped. */
gboolean dfs_rescue_change (const char *dir, const DfsChange *change, GError **error);
/* Whether that frees the journal's copy as it goes, so that it needs no room for a second. */
gboolean dfs_rescue_moves_data (const DfsChange *change);

/* For a sandbox that has gone. Reports where @changes are, or why they could not be kept. */
gboolean dfs_rescue_all (const char *state_dir, const char *pool, const char *sandbox,
                         GPtrArray *changes);

/* Keeps the files of the journal in @dir as they are, and reports where. Returns that report. */
GError *dfs_rescue_damaged_journal (const char *state_dir, const DfsLeftover *owner,
                                    const char *dir);
