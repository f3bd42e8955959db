/* Reads the list of jobs that control.sh prints. */
#pragma once

#include "shell/job/runner.h"

gboolean dfs_job_id_is_valid (const char *text);

/* Skips the lines that name no job. Returns: (transfer full) (element-type DfsJobInfo) */
GPtrArray *dfs_job_list_parse (const char *text);
