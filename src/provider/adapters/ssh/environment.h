/* Keeping this machine's variables from the host. */
#pragma once

#include "provider/lib/process/driver.h"

/* No option overrides SendEnv, so this asks ssh what the configuration would send to @host. It
 * makes no connection. Returns: (transfer full): the driver's environment without those variables
 */
GStrv dfs_ssh_dup_unsent_environment (DfsDriver *driver, const char *host,
                                      GCancellable *cancellable, GError **error);
