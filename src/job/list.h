/* Reads the list of jobs that control.sh prints. */
#pragma once

#include "job/runner.h"

gboolean dfs_job_id_is_valid (const char *text);
/* Reads a spool's meta file.
 * Returns: (transfer full) (nullable): the command, truncated if it is long */
char *dfs_job_meta_parse (const char *line, gint64 *out_started);

/* Skips the lines that name no job. Returns: (transfer full) (element-type DfsJobInfo) */
GPtrArray *dfs_job_list_parse (const char *text);

/* Returns: (transfer full): what @parse makes of each line of @text, where that is not %NULL */
GPtrArray *dfs_job_lines_parse (const char *text, gpointer (*parse) (const char *line),
                                GDestroyNotify free_job);
