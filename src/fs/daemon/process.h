/* Being a daemon: the fork, the log, and telling the caller or systemd that the mount is ready. */
#pragma once

#include <glib.h>

/* Sends GLib's and libfuse's messages to stderr, and to syslog once the caller has returned. */
void dfs_process_start_log (gboolean debug);

/* Call it before any thread starts. Unless @foreground, only a child returns: the parent exits at
 * dfs_process_ready(), or with the child's status if that ends first. */
gboolean dfs_process_start (gboolean foreground, GError **error);
void dfs_process_ready (void);

/* Sends a line of sd_notify(3), if systemd listens. */
void dfs_process_notify (const char *state);
