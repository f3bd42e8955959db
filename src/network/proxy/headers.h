/* The header fields of an HTTP message, in their order. Names match in any letter case. */
#pragma once

#include <glib.h>

typedef struct
{
  GString *name;
  GString *value;
} DfsHeader;

/* Returns: (transfer full) (element-type DfsHeader) */
GPtrArray *dfs_headers_new (void);
/* Returns: (transfer none): the new field */
DfsHeader *dfs_headers_add (GPtrArray *self, const char *name, const char *value);
guint dfs_headers_count (GPtrArray *self, const char *name);
/* Returns: (transfer none) (nullable): the value, if exactly one field has @name */
const char *dfs_headers_get (GPtrArray *self, const char *name);
void dfs_headers_remove (GPtrArray *self, const char *name);
/* Removes the fields that are about one connection, and those that frame the body. */
void dfs_headers_remove_hop_by_hop (GPtrArray *self);
/* Trims the values. Returns %FALSE if a field has a byte that HTTP forbids. */
gboolean dfs_headers_tidy (GPtrArray *self);
