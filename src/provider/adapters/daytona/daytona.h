/* The adapter for Daytona. */
#pragma once

#include "provider/lib/hosted/hosted.h"

#define DFS_DAYTONA_SANDBOXES "/sandbox/"
#define DFS_DAYTONA_SNAPSHOTS "/snapshots/"

/* Each string is nullable. */
typedef struct
{
  DfsHosted hosted;
  char *image;
  char *template; /* one of Daytona's snapshots */
  char *target;
} DfsDaytona;

extern const DfsAdapter dfs_adapter_daytona;
