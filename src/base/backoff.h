/* How long to wait before trying again. Times are in microseconds. */
#pragma once

#include <glib.h>

/* The wait after @failures in a row: 0 after none, @first after one, and then twice as long each
 * time, up to @longest. */
gint64 dfs_backoff (guint failures, gint64 first, gint64 longest);

/* Moves @wait by up to a quarter either way, so that callers who failed together do not all come
 * back together. */
gint64 dfs_jitter (gint64 wait);
