/* Sets the times of many directories, each to its own, with few processes. */
#pragma once

#include "shell/write/plan.h"

typedef struct
{
  char *path;
  gint64 mtime;
  guint32 mode; /* that it is expected to have, with the type; or 0 */
} DfsStamp;

/* Appends commands that each start with "&&". They succeed, but set $unstamped if a time was not
 * set.
 * @may_add_data: whether the plan may come to need scratch space for this */
void dfs_stamps_add (DfsPlan *plan, GArray *stamps, gboolean may_add_data);
