/* A provider in memory, whose calls a test can hold, fail and count. A program that links this
 * file has no other adapter: every pool that it makes uses the one current Backend.
 *
 * Like E2B, it gives each sandbox an expiry of its own, and leaves it to us to enforce a TTL. */
#pragma once

#include "provider/provider.h"

#include "guest.h"

typedef struct Backend Backend;

typedef struct
{
  gboolean has_restore;   /* the adapter has the optional member */
  const char *guests_dir; /* nullable: the guests are real, and live below this directory */
} BackendOptions;

Backend *backend_new (const BackendOptions *options);
void backend_free (Backend *self);

/* Changes that someone makes at the provider. */
void backend_add_sandbox (Backend *self, const char *name, guint lifetime);
void backend_delete_sandbox (Backend *self, const char *name);
void backend_add_snapshot (Backend *self, const char *name, const char *disk);
void backend_set_running_job (Backend *self, const char *name, GuestJob job);

/* The state is %DFS_STATE_GONE if no sandbox has that name. */
DfsState backend_get_state (Backend *self, const char *name);
/* Returns: (transfer full) (element-type DfsSandboxInfo): sorted by name */
GPtrArray *backend_list (Backend *self);
/* Returns: (transfer full): the disks of all sandboxes and snapshots, on one line */
char *backend_describe_disks (Backend *self);

/* A call is named after the adapter's member, except that the exec which starts a job is "job". */

guint backend_count (Backend *self, const char *call);
/* Each such call fails as in an outage, with no effect. %NULL ends that. */
void backend_fail (Backend *self, const char *call);
/* The next list lags, and lacks this sandbox. */
void backend_omit_from_next_list (Backend *self, const char *name);

/* A call can be held at these points: "CALL request", before its effect; "CALL reply", after it;
 * and for one that makes a sandbox, "CALL accepted", while that is provisioning. Only one thread is
 * held, until backend_release() or until its call is cancelled. */

void backend_hold_at (Backend *self, const char *point);
/* Holds at the @nth point from now, counting from 1. */
void backend_hold_nth (Backend *self, guint nth);
/* Returns: (nullable): the point at which a thread was held since the last backend_hold_*() */
const char *backend_get_held (Backend *self);
/* Also withdraws a hold that no call has reached. */
void backend_release (Backend *self);
