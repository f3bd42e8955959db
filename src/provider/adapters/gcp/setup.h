/* Prepares a Google Cloud project for sandboxes. */
#pragma once

#include "provider/provider.h"

/* Called on the caller's thread with one line for people, at each step and during long waits. */
typedef void (*DfsGcpProgressFunc) (const char *message, gpointer data);

/**
 * dfs_gcp_setup:
 * @provider: of the gcp-sandboxes adapter. Its pool needs project, location and credentials, and
 *   may have apiURL; reasoningEngine and template are not read.
 * @internet: whether the template's sandboxes reach the internet
 * @out_engine: (transfer full): the ID for the key reasoningEngine
 * @out_template: (transfer full): the ID for the key template
 *
 * Finds or makes the engine and the shell template, and waits until that is active, which can take
 * minutes. Safe to repeat, also after it was interrupted.
 */
gboolean dfs_gcp_setup (DfsProvider *provider, gboolean internet, DfsGcpProgressFunc progress,
                        gpointer progress_data, char **out_engine, char **out_template,
                        GCancellable *cancellable, GError **error);
