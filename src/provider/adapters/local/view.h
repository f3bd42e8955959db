/* What a sandbox under bubblewrap sees of this machine, as arguments for bwrap. */
#pragma once

#include "provider/provider.h"

typedef struct
{
  GPtrArray *arguments;
  GPtrArray *mounts;  /* of differentlyfs, anywhere on this machine */
  GPtrArray *secrets; /* other paths to keep out of sight */
} DfsView;

/* The system, read-only, in new namespaces. Fails if bwrap is not installed. */
DfsView *dfs_view_new (DfsProvider *provider, gboolean network, GError **error);
void dfs_view_free (DfsView *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsView, dfs_view_free)

/* Shows the folder @host as @guest, less anything private inside it. */
void dfs_view_bind (DfsView *self, const char *host, const char *guest, gboolean writable);

/* Returns: (transfer none): the whole argv that runs @command. Call it once, last. */
const char *const *dfs_view_finish (DfsView *self, const char *const *command);

/* Returns: (transfer full): the mounts of differentlyfs that a view, with @working_dir (nullable)
 * in it, has to leave out */
GPtrArray *dfs_view_find_mounts (const char *working_dir);

/* The variables that name files with credentials, which a view hides. NULL-ended. */
extern const char *const dfs_view_secret_variables[];
