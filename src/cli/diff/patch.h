/* Writes git's form of a unified diff to stdout. */
#pragma once

#include "cli/diff/side.h"

/* Prints @prefix and @path, in quotes if git or patch could misread them. */
void dfs_patch_print_name (const char *prefix, const char *path);
/* One of @old and @new may be %NULL. They need their content, unless they are files of one sum. */
gboolean dfs_patch_print (const char *path, const DfsDiffEntry *old, const DfsDiffEntry *new,
                          GError **error);
