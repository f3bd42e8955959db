/* The gcp-sandboxes adapter: shell sandboxes of Google Cloud Agent Platform. */
#pragma once

#include "provider/adapters/gcp/token.h"
#include "provider/lib/limiter.h"

typedef struct
{
  DfsProvider parent;

  /* Resource names, each NULL while a key that it needs is missing. */
  char *location_name; /* projects/P/locations/L */
  char *engine_name;
  char *template_name;

  char *api_url; /* up to and including /v1 */
  char *prefix;  /* of this installation's display names */
  DfsHttp *http;
  DfsGcpCredentials credentials;
  DfsGcpTokens *tokens;
  DfsLimiter *writes;

  GMutex mutex;                 /* guards the rest */
  GHashTable *maybe_duplicated; /* IDs that may get a duplicate from an unanswered create */
  GHashTable *names;            /* nullable: ID to name, of the sandboxes in the latest list */
  gint64 listed;                /* when that list came */
} DfsGcp;

extern const DfsAdapter dfs_adapter_gcp;
