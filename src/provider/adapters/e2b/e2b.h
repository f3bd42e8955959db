/* The adapter for E2B. */
#pragma once

#include "provider/lib/hosted/hosted.h"

#define DFS_E2B_SANDBOXES "/sandboxes/"
#define DFS_E2B_LIST "/v2/sandboxes?limit=100&state=running,paused"

typedef struct
{
  DfsHosted hosted;
  char *template;
  char *domain;
  char *sandbox_url; /* nullable: where every sandbox's envd is */
  gboolean public_ports;
  gint lacks_v2; /* atomic: it creates and resumes only at the addresses of version 1 */
  gint plan;     /* atomic: how many of the longer plans' time limits E2B has refused */
} DfsE2b;

extern const DfsAdapter dfs_adapter_e2b;
