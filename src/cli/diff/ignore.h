/* What git ignores in one side. Its .gitignore files, indexes and lists of exclusions are copied to
 * scratch repositories, so that this machine's git never opens the side's own. */
#pragma once

#include "cli/diff/survey.h"

typedef struct DfsIgnoreRules DfsIgnoreRules;

/* Whether @findings has any rule or repository. If not, nothing is ignored and no git is needed. */
gboolean dfs_ignore_rules_exist (GPtrArray *findings);

/* @prefix: as for the survey. @excludes_file: (nullable): more rules, for each repository */
DfsIgnoreRules *dfs_ignore_rules_new (GPtrArray *findings, const char *prefix,
                                      const char *excludes_file, GCancellable *cancellable,
                                      GError **error);
/* For one repository that tracks nothing. @gitignores: each one's path to its text
 * @excludes: as in info/exclude */
DfsIgnoreRules *dfs_ignore_rules_new_from_texts (GHashTable *gitignores, const char *excludes,
                                                 GCancellable *cancellable, GError **error);
void dfs_ignore_rules_free (DfsIgnoreRules *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsIgnoreRules, dfs_ignore_rules_free)

/* These take paths from the side's root, and never select what is tracked or holds a tracked file.
 */

/* Returns: (transfer full): the set of those among @paths that are ignored. A folder's path ends
 * with
 * '/' in @paths, but not in the set. */
GHashTable *dfs_ignore_rules_select (DfsIgnoreRules *self, GPtrArray *paths, GError **error);
/* Returns: (transfer full): the topmost ignored folders that the survey's @findings name */
GPtrArray *dfs_ignore_rules_select_folders (DfsIgnoreRules *self, GPtrArray *findings,
                                            GError **error);
