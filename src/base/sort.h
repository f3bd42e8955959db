#pragma once

#include <glib.h>

/* Sorts an array of strings by their bytes. */
void dfs_sort_strings (GPtrArray *strings);
