/* The TTLs that users have set, kept as notes so that any later mount enforces them too.
 *
 * A provider's list does not say whether an expiry is such a TTL or its own default, at which it
 * may only pause the sandbox. Thread-safe. Times are Unix seconds, by our own clock. */
#pragma once

#include "provider/provider.h"

typedef struct DfsTtls DfsTtls;

/* Touches no file. @provider must outlive the result. */
DfsTtls *dfs_ttls_new (DfsProvider *provider);
void dfs_ttls_free (DfsTtls *self);

/* Converts what older releases stored, and drops TTLs that ended long ago. */
void dfs_ttls_tidy (DfsTtls *self);

/* Reports a failure itself. */
void dfs_ttls_remember (DfsTtls *self, const char *id, guint ttl);
/* Only for a sandbox that is known to be gone. */
void dfs_ttls_forget (DfsTtls *self, const char *id);
/* Returns 0 if no user set one. */
gint64 dfs_ttls_get_end (DfsTtls *self, const char *id);
/* Returns: (transfer full): the ids of this pool's sandboxes that have one */
GStrv dfs_ttls_list (DfsTtls *self);
