/* What was last seen of each sandbox. A service's list may be late, leave a sandbox out or go on
 * showing a deleted one, so it is checked against this. Thread-safe. */
#pragma once

#include "provider/provider.h"

typedef struct DfsSightings DfsSightings;

/* With @notes, which must outlive the result, sightings are kept there and so survive a remount.
 * With %NULL they are kept in memory. */
DfsSightings *dfs_sightings_new (DfsNotes *notes);
void dfs_sightings_free (DfsSightings *self);

void dfs_sightings_add (DfsSightings *self, const DfsSandboxInfo *info);
void dfs_sightings_add_gone (DfsSightings *self, const char *id);

/**
 * dfs_sightings_correct:
 * @infos: (element-type DfsSandboxInfo): the service's list
 *
 * Where the list disagrees with a sighting, takes the word of the adapter's get. The sandboxes that
 * were asked for come first. A sighting is dropped once it is old and a list agrees with it.
 */
gboolean dfs_sightings_correct (DfsSightings *self, DfsProvider *provider, GPtrArray *infos,
                                GCancellable *cancellable, GError **error);
