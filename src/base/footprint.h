#pragma once

#include <stddef.h>

/* Limits the size of thread stacks and the number of malloc arenas. Call it first in main(). */
void dfs_limit_footprint (void);

/* Returns free memory to the system, since threads on other malloc arenas cannot reuse it. Call it
 * after freeing much. */
void dfs_return_free_memory (void);

/* For a buffer that is about to be filled. A large one is new from the kernel each time, and would
 * cost a fault for each small page. */
void dfs_prefer_huge_pages (char *buffer, size_t size);

/* Each exec and each connection costs a few descriptors. */
void dfs_raise_file_limit (void);
