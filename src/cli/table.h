/* Columns of text for people. */
#pragma once

#include "base/json.h"

typedef struct DfsTable DfsTable;

/* @headings: %NULL-ended */
DfsTable *dfs_table_new (const char *const *headings);
void dfs_table_free (DfsTable *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsTable, dfs_table_free)

/* Copies one cell for each heading. %NULL is an empty cell. */
void dfs_table_add (DfsTable *self, const char *const *cells);
void dfs_table_print (DfsTable *self);

/* Prints a row for each object of @array, and a column for each of the %NULL-ended @keys. */
void dfs_table_print_objects (json_object *array, const char *const *keys);
