/* The sandbox's end of one connection to the proxy, for one thread. */
#pragma once

#include <gio/gio.h>
#include <poll.h>

#include "network/proxy/request.h"

enum
{
  DFS_CLIENT_BUFFER_BYTES = 128 * 1024,
  DFS_CLIENT_HEAD_SECONDS = 30, /* to begin a request, and again to finish its head */
};

typedef struct
{
  int fd;
  GCancellable *cancellable;
  GPollFD cancelled;
  /* Nullable. Called while a request lasts, and fails if that is no longer allowed. */
  gboolean (*recheck) (gpointer data, GError **error);
  gpointer recheck_data;
  gint64 checked;

  gboolean at_end; /* the sandbox will send no more */
  gsize start;     /* the unused input is from here */
  gsize end;
  guint8 input[DFS_CLIENT_BUFFER_BYTES];
} DfsClient;

/* Does not own @fd. */
DfsClient *dfs_client_new (int fd, GCancellable *cancellable);
void dfs_client_free (DfsClient *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsClient, dfs_client_free)

/* Call it before passing bytes on. Fails if cancelled, or if the recheck does. */
gboolean dfs_client_check (DfsClient *self, GError **error);
/* Fails if the sandbox has closed both directions. */
gboolean dfs_client_check_connected (DfsClient *self, GError **error);
/* Waits at most a second for either, and then checks as above. Fails if @sandbox has hung up,
 * unless its last input is what the caller waits for. */
gboolean dfs_client_poll (DfsClient *self, struct pollfd sandbox, struct pollfd server,
                          GError **error);

/* Refills the input if it is used up. Never blocks. */
gboolean dfs_client_fill (DfsClient *self, GError **error);
/* Parses as much of @request as has arrived. Never blocks. */
gboolean dfs_client_advance (DfsClient *self, DfsRequest *request, GError **error);
/* Returns: (transfer full): the next request, once its head is there; or %NULL, with no error if
 *   the sandbox began none */
DfsRequest *dfs_client_read_head (DfsClient *self, GError **error);

/* Returns how many bytes went, which may be 0, or -1. Never blocks. */
gssize dfs_client_try_write (DfsClient *self, const void *bytes, gsize size, GError **error);
gboolean dfs_client_write (DfsClient *self, const void *bytes, gsize size, GError **error);
/* Ends the output and briefly discards input, so that no reset overtakes the last reply. */
void dfs_client_linger (DfsClient *self);
