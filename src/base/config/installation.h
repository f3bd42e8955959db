/* The default of the key installation. It is kept, so that it outlasts a change of host name. */
#pragma once

#include <glib.h>

gboolean dfs_installation_is_valid (const char *name);
/* Returns: (transfer full): the one that was kept, or else one from the login and host names */
char *dfs_installation_dup_default (void);
/* Keeps @name as the default, unless there is one. With no writable home it does nothing. */
void dfs_installation_keep_default (const char *name);
