/* The orders in which programs go through a directory, for g_ptr_array_sort() on DfsNames. */
#pragma once

#include <glib.h>

/* By inode number. That is readdir's order, and the one that cp sorts by. */
gint dfs_name_compare_numbers (gconstpointer a, gconstpointer b);
/* By the name's bytes, as git and rsync sort. */
gint dfs_name_compare_texts (gconstpointer a, gconstpointer b);
