#pragma once

/* Removes @path and all below it on this machine, as far as it can. It follows no symlink. */
void dfs_remove_tree (const char *path);
