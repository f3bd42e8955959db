/* Turns what ssh, or one of our scripts on the host, wrote to stderr into an error. */
#pragma once

#include "provider/provider.h"

/* Returns whether @stderr_text holds a script's refusal, and then sets @error. */
gboolean dfs_ssh_read_refusal (const DfsPoolConfig *config, const char *stderr_text,
                               GError **error);

/* For an ssh that started no script. @reached: the host has answered before, so its name is right
 */
void dfs_ssh_judge (const DfsPoolConfig *config, const char *stderr_text, gboolean reached,
                    GError **error);

/* Returns: (transfer full): the command with which the user logs in as we do, for a remedy */
char *dfs_ssh_login_command (const DfsPoolConfig *config);
