/* The pool key idlePause. gate/waker.h notices the use that resumes a sandbox. */
#pragma once

#include "pool/roster/roster.h"

/* Resumes @sandbox, unless another process has done so by now. The caller holds its use lock. */
gboolean dfs_idle_resume (DfsSandbox *sandbox, GCancellable *cancellable, GError **error);

/* Pauses idle sandboxes until the pool closes, if it has that key and its adapter can. */
gboolean dfs_idle_start (DfsRoster *roster, GError **error);
