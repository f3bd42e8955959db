#pragma once

/* Keeps threads from reserving and hoarding memory. Call it first in main(). */
void dfs_limit_footprint (void);

/* After much has been freed. A thread that uses another arena could not take that memory over. */
void dfs_return_free_memory (void);
