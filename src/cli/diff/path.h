#pragma once

#include <glib.h>

/* The sandbox can forge a name, and a patch or a commit must stay in its folder and out of .git. */
gboolean dfs_diff_path_is_safe (const char *path);
