/* A provider's API key, from the pool's credentials or from the environment. */
#pragma once

#include "provider/provider.h"

typedef struct
{
  char *value;     /* NULL if there is no usable key */
  char *source;    /* where it came from, for messages: "file PATH" or "variable NAME" */
  GError *problem; /* DFS_ERROR_CONFIG, if value is NULL */
} DfsApiKey;

/**
 * dfs_api_key_load:
 * @variable: read only if the pool names no credentials
 * @issuer: where a user gets a key, such as "the E2B dashboard"
 *
 * Never fails: the two functions below report a missing key.
 */
void dfs_api_key_load (DfsApiKey *self, const DfsPoolConfig *config, const char *variable,
                       const char *issuer);
void dfs_api_key_clear (DfsApiKey *self);

/* Whether @text is one word of printable ASCII. */
gboolean dfs_api_key_is_valid (const char *text);

/* Returns: (transfer none): the key, or %NULL with the reason that there is none */
const char *dfs_api_key_get (const DfsApiKey *self, GError **error);
/* Adds the requirement "credentials". */
void dfs_api_key_check (const DfsApiKey *self, GPtrArray *requirements);

/* Returns: (transfer full): the text of a small regular file, without a BOM or white space around
 *   it; or %NULL with %DFS_ERROR_CONFIG and @remedy */
char *dfs_credentials_read_file (const char *path, const char *remedy, GError **error);
