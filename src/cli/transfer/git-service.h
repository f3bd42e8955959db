/* Connects this process's stdin and stdout to git's server side in a sandbox. */
#pragma once

#include "pool/sandbox.h"

/* @service: "upload-pack" or "receive-pack". @path: the repository's, absolute or from the root */
gboolean dfs_git_serve (DfsSandbox *sandbox, const char *service, const char *path,
                        GCancellable *cancellable, GError **error);
