/* differently check --live: tries all that a pool claims, on a real sandbox. */
#pragma once

#include <glib.h>

/* Prints a line for each step as it ends, or one JSON object at the end. Returns the exit code. */
int dfs_check_live (const char *pool, gboolean as_json);
