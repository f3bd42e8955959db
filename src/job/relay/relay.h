/* Requests to the relay: the one process in a sandbox that carries all connections of its tunnel.
 * Each process on the host has a session with it, which is a byte stream in both directions.
 * doc/formats.md has the protocol. These requests are passive, and all of them block. */
#pragma once

#include "job/runner.h"

/* Commands get this variable, so that their connections go to the session that started them. */
#define DFS_RELAY_OWNER_VARIABLE "DIFFERENTLY_TUNNEL"

typedef struct
{
  DfsRunner *runner;
  const char *name;
  guint epoch;        /* a session replaces any earlier one of its name */
  gboolean preferred; /* for the connections that no session owns */
  gboolean guarded;   /* the sandbox shares its loopback, so the relay admits only our user */
} DfsRelaySession;

typedef enum
{
  DFS_RELAY_FIRST, /* begins the session, and starts the relay if necessary */
  DFS_RELAY_NEXT,
  DFS_RELAY_LEAVE,
} DfsRelayStep;

/* One request of a polled session. It is safe to repeat. */
typedef struct
{
  DfsRelayStep step;
  GBytes *input;    /* nullable */
  guint64 sent;     /* the offset of @input in the session's input */
  guint64 received; /* the offset from which to return output */
  gsize room;       /* the most output */
  guint wait;       /* seconds to wait for some */
} DfsRelayRequest;

/* Both fail with %DFS_ERROR_UNSUPPORTED if the sandbox cannot run a relay, and with
 * %DFS_ERROR_OUTCOME_UNKNOWN if the relay has lost the session. */

/* For a transport with streams. The session lasts as long as the result. */
DfsPipes *dfs_relay_open (const DfsRelaySession *session, GCancellable *cancellable,
                          GError **error);
/* For any other. Returns: (transfer full): the output */
GBytes *dfs_relay_exchange (const DfsRelaySession *session, const DfsRelayRequest *request,
                            GCancellable *cancellable, GError **error);

gboolean dfs_relay_is_polled (const DfsRelaySession *session);
DfsProvider *dfs_relay_get_provider (const DfsRelaySession *session);
/* The most input and output of one request. */
gsize dfs_relay_input_room (const DfsRelaySession *session);
gsize dfs_relay_output_room (const DfsRelaySession *session);
