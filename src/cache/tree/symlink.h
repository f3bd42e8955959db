/* The host's kernel follows links, so it is shown none that leads out of files/. */
#pragma once

#include <glib.h>

/* @depth: how many directories lie between the link and @root, the sandbox's path for files/ */
char *dfs_symlink_show (const char *target, guint depth, const char *root);
/* Undoes what dfs_symlink_show() does to a link that leads out. */
const char *dfs_symlink_strip (const char *shown);
