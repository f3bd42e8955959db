#include "cli/transfer/transfer.h"

#include "cli/transfer/duplex.h"
#include "pool/pool.h"

#define MARK_ARCHIVE 'A'

enum
{
  DEFAULT_MAX_REPLY = 64 << 20,
  PIECE_BYTES = 256 << 10,
};

void
dfs_transfer_clear (DfsTransfer *self)
{
  g_clear_pointer (&self->reply, g_bytes_unref);
  g_clear_pointer (&self->complaints, g_free);
}

static gboolean
send_tree (DfsDuplex *duplex, gpointer data, GError **error)
{
  DfsTransfer *self = data;
  g_autoptr (DfsPacker) packer = dfs_packer_new (dfs_duplex_write, duplex);
  return self->send (packer, self->data, error) && dfs_packer_finish (packer, error);
}

static gboolean
send_input (DfsDuplex *duplex, gpointer data, GError **error)
{
  gsize size;
  const char *bytes = g_bytes_get_data (((DfsTransfer *) data)->input, &size);
  for (gsize at = 0; at < size; at += PIECE_BYTES)
    if (!dfs_duplex_write (duplex, bytes + at, MIN (size - at, PIECE_BYTES), error))
      return FALSE;
  return TRUE;
}

static gboolean
receive_tree (DfsTransfer *self, DfsDuplex *duplex, GError **error)
{
  if (self->receive == NULL)
    return dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "The sandbox sent files, unasked");
  return dfs_tree_read (dfs_duplex_read, duplex, self->receive, self->data, error);
}

static gboolean
receive_all (DfsDuplex *duplex, gpointer data, GError **error)
{
  DfsTransfer *self = data;
  gsize max_reply = self->max_reply ?: DEFAULT_MAX_REPLY;
  g_autoptr (GString) reply = g_string_new (NULL);
  while (dfs_duplex_get_mark (duplex) != DFS_MARK_END)
    {
      if (dfs_duplex_get_mark (duplex) == MARK_ARCHIVE && !receive_tree (self, duplex, error))
        return FALSE;
      g_autoptr (GBytes) bytes = dfs_duplex_read (duplex, error);
      if (bytes == NULL)
        return FALSE;
      gsize size = g_bytes_get_size (bytes);
      if (size > max_reply - reply->len)
        return dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "A reply exceeds its limit of %zu bytes",
                         max_reply);
      if (size > 0)
        g_string_append_len (reply, g_bytes_get_data (bytes, NULL), (gssize) size);
    }
  self->reply = g_string_free_to_bytes (g_steal_pointer (&reply));
  return TRUE;
}

gboolean
dfs_transfer_run (DfsTransfer *self, DfsSandbox *sandbox, GCancellable *cancellable, GError **error)
{
  const DfsDuplexCall call = {
    .script = self->script,
    .argv = self->argv,
    .feed = self->send != NULL    ? send_tree
            : self->input != NULL ? send_input
                                  : NULL,
    .drain = receive_all,
    .data = self,
    .repeatable_input = self->repeatable ? self->input : NULL,
  };
  DfsRetry retry = dfs_retry_begin_command (dfs_sandbox_get_provider (sandbox));
  for (;;)
    {
      g_autoptr (GError) failure = NULL;
      dfs_transfer_clear (self);
      if (dfs_duplex_run (&call, sandbox, &self->complaints, cancellable, &failure))
        return TRUE;
      if (!dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN))
        return dfs_propagate (error, &failure);
      if (!self->repeatable)
        return dfs_fail (error, DFS_ERROR_UNAVAILABLE, "Try again",
                         "The connection to the sandbox %s was lost. %s",
                         dfs_sandbox_get_name (sandbox), failure->message);
      if (!dfs_retry_after_bad_reply (&retry, failure->message, cancellable, error))
        return FALSE;
    }
}
