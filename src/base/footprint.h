#pragma once

/* Keeps threads from reserving and hoarding memory. Call it first in main(). */
void dfs_limit_footprint (void);
