/* The recent failures that the errors files show. */
#pragma once

#include <glib.h>

/**
 * dfs_report:
 * @pool: (nullable)
 * @sandbox: (nullable)
 *
 * Keeps one line (time, pool/sandbox, class, cause and remedy, between tabs) and logs it. A repeat
 * of the same failure within a few seconds is dropped, and so is a cancelled wait.
 */
void dfs_report (const char *pool, const char *sandbox, const GError *error);

/* Returns: (transfer full): the lines of one sandbox, or all of them if @pool is %NULL */
char *dfs_report_dup_lines (const char *pool, const char *sandbox);

/* Returns: (transfer full): @text on one line, with control and non-UTF-8 bytes as \xNN */
char *dfs_printable (const char *text);
