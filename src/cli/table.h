/* Columns of text for people. */
#pragma once

#include <glib.h>

typedef struct DfsTable DfsTable;

/* @headings: %NULL-ended */
DfsTable *dfs_table_new (const char *const *headings);
void dfs_table_free (DfsTable *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsTable, dfs_table_free)

/* Copies one cell for each heading. %NULL is an empty cell. */
void dfs_table_add (DfsTable *self, const char *const *cells);
void dfs_table_print (DfsTable *self);
