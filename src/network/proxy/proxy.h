/* Serves a sandbox's connections to the one port that leads to its proxy and its gateways. CONNECT
 * and a request for an absolute URL go to the proxy, and /NAME/PATH goes to the gateway NAME. */
#pragma once

#include <gio/gio.h>

#include "base/config/gateways.h"
#include "network/proxy/hosts.h"

#define DFS_PROXY_USER "sandbox"

/* One connection or request, when its outcome is known. Any pointer may be %NULL. */
typedef struct
{
  const char *gateway;
  const DfsEndpoint *target; /* of the proxy */
  const char *method;
  const char *path; /* without its query */
  guint status;
  gboolean allowed;
  const GError *failure;
} DfsProxyEvent;

/* The functions are called on the serving thread, also again while a request lasts. */
typedef struct
{
  const char *sandbox;  /* POOL/NAME, for remedies */
  const char *password; /* nullable: what the proxy asks of DFS_PROXY_USER */
  guint port;           /* in the sandbox, or 0 if that is unknown */
  /* Returns: (transfer full): normalized rules */
  GStrv (*dup_hosts) (gpointer data);
  /* Returns: (transfer none): one that the sandbox may use. @out_placeholder is a new string. */
  const DfsGateway *(*find_gateway) (gpointer data, const char *name, char **out_placeholder,
                                     GError **error);
  void (*note) (gpointer data, const DfsProxyEvent *event);
  gpointer data;
} DfsProxyPolicy;

/* Blocks until the connection has ended. @fd is a stream socket, which the caller closes. */
void dfs_proxy_serve (const DfsProxyPolicy *policy, int fd, GCancellable *cancellable);
