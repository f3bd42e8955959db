/* The pool key idlePause. gate/waker.h is its other half. */
#pragma once

#include "pool/roster/roster.h"

/* Pauses idle sandboxes until the pool closes, if it has that key and its adapter can. */
gboolean dfs_idle_start (DfsRoster *roster, GError **error);
