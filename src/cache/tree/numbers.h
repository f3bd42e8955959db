/* Inode numbers that follow from the sandbox's own, and so are the same in every mount. All
 * sandboxes share them, as they share the mount's device. Thread-safe. */
#pragma once

#include <glib.h>

/* Returns 0 if another node shows that number. */
guint64 dfs_numbers_claim (const char *pool, const char *sandbox, guint64 ino);
void dfs_numbers_release (guint64 number);
