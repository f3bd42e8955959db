/* Keeps a patch or a pulled branch out of every folder that git would take for a repository, since
 * git runs what such a folder's configuration and hooks say. It goes by names alone, in any case of
 * letters: a later patch, or a file elsewhere, could make any content valid. */
#pragma once

#include "cli/diff/survey.h"

/* What brings the changes, which the message names. */
typedef enum
{
  DFS_CARRIER_PATCH,
  DFS_CARRIER_BRANCH,
} DfsCarrier;

/* Fails if the patch would add or change such a folder, or what a link or a pointer in one leads
 * to.
 * @findings: the old side's repositories. @paths: what differs. @after: the new side's entries */
gboolean dfs_diff_check_repositories (GPtrArray *findings, GPtrArray *paths, GHashTable *after,
                                      DfsCarrier carrier, GError **error);
