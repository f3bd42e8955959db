/* The multiplexed connection to a host. sshd allows ten sessions on one, so a further connection is
 * made when all are full, and closed once it has been idle. Everything is thread-safe. */
#pragma once

#include "provider/lib/process/driver.h"

typedef struct DfsSshConnections DfsSshConnections;

/* Connects to nothing yet. Both arguments must outlive it. */
DfsSshConnections *dfs_ssh_connections_new (DfsDriver *driver, const char *host);
/* Ends every connection. */
void dfs_ssh_connections_free (DfsSshConnections *self);

/* Starts @script in sh, in the login's home, whatever the login's shell is. It waits for a
 * connection, and not for the script. */
DfsPipes *dfs_ssh_connections_open (DfsSshConnections *self, const char *script, gboolean terminal,
                                    GCancellable *cancellable, GError **error);

/* After a refused login, calls fail with its cause for a while. This lets the next one log in. */
void dfs_ssh_connections_allow_login (DfsSshConnections *self);

/* Whether a login has ever succeeded. */
gboolean dfs_ssh_connections_have_reached (DfsSshConnections *self);
