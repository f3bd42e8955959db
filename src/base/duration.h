/* Lengths of time as people write them. */
#pragma once

#include <glib.h>

#define DFS_DURATION_EXAMPLES "90, 90s, 15m, 1h30m or 7d"

/* A number of seconds that is not negative, or numbers with ever smaller units, from weeks down to
 * milliseconds: 1h30m, 1.5h, "2 days 3 hours". */
gboolean dfs_duration_parse (const char *text, double *out_seconds);
/* Likewise, if that is a whole number of seconds, up to @most. */
gboolean dfs_duration_parse_whole (const char *text, guint most, guint *out_seconds);
