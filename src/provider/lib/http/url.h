/* Checking and building URLs. */
#pragma once

#include "base/config/config.h"

/* Fails with %DFS_ERROR_INVALID_REQUEST unless @url is https, or plain http to loopback. */
gboolean dfs_url_check (const char *url, GError **error);

/* Returns: (transfer full): @url, the value of @key, without final slashes; or %NULL with
 *   %DFS_ERROR_CONFIG if it fails dfs_url_check() or has a query */
char *dfs_url_dup_base (const DfsPoolConfig *config, const char *key, const char *url,
                        GError **error);

gboolean dfs_url_is_loopback (const char *url);
/* Returns: (transfer full): the scheme, host and port of a valid @url */
char *dfs_url_dup_origin (const char *url);

/* Returns: (transfer full): @text as data: one path segment, or one value of a query */
char *dfs_url_escape (const char *text);

/* Appends "NAME=VALUE", escaped, to a URL's query or to a form. A %NULL @value adds nothing. */
void dfs_url_add_query (GString *url, const char *name, const char *value);
void dfs_url_add_field (GString *form, const char *name, const char *value);
