#pragma once

#include <stddef.h>

/* Keeps threads from reserving and hoarding memory. Call it first in main(). */
void dfs_limit_footprint (void);

/* After much has been freed. A thread that uses another arena could not take that memory over. */
void dfs_return_free_memory (void);

/* For a buffer that is about to be filled. A large one is new from the kernel each time, and would
 * cost a fault for each small page. */
void dfs_prefer_huge_pages (char *buffer, size_t size);
