/* Makes a recursive removal of a sandbox's folder do what rmdir does. Such a program works in the
 * order of the listing, which starts with a control file. A process that has unlinked one is shown
 * an empty files/ and jobs/, so that it finds nothing to delete on its way to the rmdir. */
#pragma once

#include "fs/entry.h"

/* What one process is doing in one sandbox's folder. */
typedef struct DfsVisit DfsVisit;

DfsRemovals *dfs_removals_new (void);
void dfs_removals_free (DfsRemovals *self);

/* For an opendir of the sandbox's @folder, and its release. A removal does not time out meanwhile,
 * so it may be stopped, or wait at a prompt. */
DfsVisit *dfs_removals_open_folder (DfsRemovals *self, pid_t thread, const DfsTreeEntry *folder);
void dfs_removals_close_folder (DfsVisit *visit);

/* For the unlink of a control file in the sandbox's @folder. */
void dfs_removals_begin (DfsRemovals *self, pid_t thread, const DfsTreeEntry *folder);
/* Whether @entry, which is nullable, is a directory that must look empty to @thread. */
gboolean dfs_removals_hide (DfsRemovals *self, pid_t thread, const DfsTreeEntry *entry);
