/* The ports on which one session has the relay listen, and how they come to match the plan. Only
 * one thread at a time may use it. */
#pragma once

#include "network/tunnel.h"

/* Each port that should listen. A 0 among them stands for a free one. */
typedef GArray DfsPortList;

typedef struct DfsPorts DfsPorts;

DfsPorts *dfs_ports_new (void);
void dfs_ports_free (DfsPorts *self);

/* The relay may have lost them, so ask again. */
void dfs_ports_doubt (DfsPorts *self);
/* For a port that another session may have left listening. */
void dfs_ports_add_leftover (DfsPorts *self, guint port);

/* Whether there is nothing to ask for. With @retry, a port that could not be used counts. */
gboolean dfs_ports_match (DfsPorts *self, const DfsPortList *wanted, gboolean retry);
/* Queues the requests for that. */
void dfs_ports_ask (DfsPorts *self, DfsTunnel *tunnel, const DfsPortList *wanted);
/* Waits for their answers. A port that cannot be used is no failure. */
gboolean dfs_ports_wait (DfsPorts *self, DfsTunnel *tunnel, gint64 timeout,
                         GCancellable *cancellable, GError **error);

/* Returns the port that listens for @port, which differs only for 0; or 0 and why it does not. */
guint dfs_ports_get (DfsPorts *self, guint port, GError **error);
/* From now on the free port that was asked for goes by its number. */
void dfs_ports_settle (DfsPorts *self);
