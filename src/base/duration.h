/* Lengths of time as people write them. */
#pragma once

#include <glib.h>

#define DFS_DURATION_EXAMPLES "90, 90s, 15m, 2h or 7d"

/* A number that is not negative, with or without one of the units s, m, h and d. */
gboolean dfs_duration_parse (const char *text, double *out_seconds);
/* Likewise, if that is a whole number of seconds, up to @most. */
gboolean dfs_duration_parse_whole (const char *text, guint most, guint *out_seconds);
