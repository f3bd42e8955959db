#include "fs/ctl/ctl.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#include "base/wait.h"
#include "fs/ctl/channel.h"
#include "fs/handle.h"
#include "fs/inodes.h"

enum
{
  /* Buffers are at least this large, so a shorter write ends a line even with no newline. */
  SHORT_WRITE_BYTES = 1024
};

typedef struct
{
  DfsHandle handle;
  DfsCtlScope scope;
  DfsChannel *channel;

  GMutex lock; /* for the rest */
  gboolean has_written;
  GString *partial;       /* a line that has not ended yet */
  uint64_t partial_owner; /* the process that wrote it */
  int refusal;            /* if not 0, the errno of every further write */
} Ctl;

/* The lines that one write or close completes. */
typedef struct
{
  GString *text;
  gboolean is_self_contained; /* no line spans two writes */
} Batch;

static void
batch_clear (Batch *batch)
{
  if (batch->text != NULL)
    g_string_free (batch->text, TRUE);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Batch, batch_clear)

/* A buffered writer sends a failed write again, which would repeat a command or run the tail of a
 * line as one. Always fails, with @failure's errno. */
static gboolean
refuse_further_writes (Ctl *self, const GError *failure, GError **error)
{
  int number = dfs_error_to_errno (failure);
  DFS_LOCK (&self->lock);
  /* A program retries after EINTR, so later writes get ECANCELED instead. */
  self->refusal = number == EINTR ? ECANCELED : number;
  g_string_truncate (self->partial, 0);
  return dfs_request_refuse (error, number);
}

/* Parses every line before any runs. */
static GPtrArray *
parse_batch (Ctl *self, const Batch *batch, GError **error)
{
  g_autoptr (GPtrArray) commands =
      g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_ctl_line_free);
  const char *end = batch->text->str + batch->text->len;
  for (const char *line = batch->text->str; line < end;)
    {
      const char *newline = memchr (line, '\n', (gsize) (end - line));
      gsize length = (gsize) ((newline != NULL ? newline : end) - line);
      g_autoptr (GError) failure = NULL;
      g_autoptr (DfsCtlLine) command = dfs_ctl_line_parse (self->scope, line, length, &failure);
      if (command == NULL)
        {
          dfs_channel_reject (self->channel, failure);
          if (batch->is_self_contained && dfs_ctl_line_is_json (line, length))
            dfs_propagate (error, &failure);
          else
            refuse_further_writes (self, failure, error);
          return NULL;
        }
      if (command->op != DFS_CTL_BLANK)
        g_ptr_array_add (commands, g_steal_pointer (&command));
      line += length + 1;
    }
  return g_steal_pointer (&commands);
}

static gboolean
run_commands (Ctl *self, const Batch *batch, GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) commands = parse_batch (self, batch, error);
  g_autoptr (GError) failure = NULL;
  for (guint i = 0; commands != NULL && i < commands->len; i++)
    if (!dfs_channel_run (self->channel, commands->pdata[i], cancellable, &failure))
      return refuse_further_writes (self, failure, error);
  return commands != NULL;
}

/* Adds a write to the partial line, and moves the lines that have ended to @out_batch. */
static gboolean
take_lines (Ctl *self, const DfsRequest *request, Batch *out_batch, GError **error)
{
  gsize ended = request->size;
  if (request->size >= SHORT_WRITE_BYTES)
    {
      const char *newline = memrchr (request->data, '\n', request->size);
      ended = newline != NULL ? (gsize) (newline + 1 - request->data) : 0;
    }

  DFS_LOCK (&self->lock);
  self->has_written = TRUE;
  out_batch->is_self_contained = self->partial->len == 0 && ended == request->size;
  if (ended > 0)
    {
      out_batch->text = g_string_append_len (self->partial, request->data, (gssize) ended);
      self->partial = g_string_new (NULL);
    }
  g_string_append_len (self->partial, request->data + ended, (gssize) (request->size - ended));
  self->partial_owner = request->file.lock_owner;
  return dfs_ctl_line_check_length (self->partial->len, error);
}

static gboolean
check_not_refused (Ctl *self, GError **error)
{
  DFS_LOCK (&self->lock);
  return self->refusal == 0 || dfs_request_refuse (error, self->refusal);
}

static gboolean
write_lines (Ctl *self, const DfsRequest *request, GCancellable *cancellable, GError **error)
{
  g_auto (Batch) batch = { 0 };
  g_autoptr (GError) failure = NULL;
  if (take_lines (self, request, &batch, &failure))
    return batch.text == NULL || run_commands (self, &batch, cancellable, error);
  dfs_channel_reject (self->channel, failure);
  return refuse_further_writes (self, failure, error);
}

static gboolean
ctl_write (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  Ctl *self = dfs_handle_of (&request->file);
  if (!check_not_refused (self, error) || !dfs_may_wait (cancellable, error))
    return FALSE;
  DfsOutbox *outbox = dfs_channel_get_outbox (self->channel);
  dfs_outbox_begin (outbox);
  gboolean ok = write_lines (self, request, cancellable, error);
  dfs_outbox_end (outbox);
  if (ok)
    fuse_reply_write (request->req, request->size);
  return ok;
}

/* A child that closes its copy of the descriptor must not end its parent's line. */
static gboolean
take_last_line (Ctl *self, const DfsRequest *request, Batch *out_batch, GCancellable *cancellable,
                GError **error)
{
  DFS_LOCK (&self->lock);
  if (self->partial->len == 0 || self->partial_owner != request->file.lock_owner)
    return TRUE;
  if (!dfs_may_wait (cancellable, error))
    return FALSE;
  out_batch->text = self->partial;
  self->partial = g_string_new (NULL);
  return TRUE;
}

static gboolean
ctl_flush (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  Ctl *self = dfs_handle_of (&request->file);
  g_auto (Batch) batch = { 0 };
  if (!take_last_line (self, request, &batch, cancellable, error))
    return FALSE;
  if (batch.text == NULL)
    return dfs_request_reply_ok (request);
  DfsOutbox *outbox = dfs_channel_get_outbox (self->channel);
  dfs_outbox_begin (outbox);
  gboolean ok = run_commands (self, &batch, cancellable, error);
  dfs_outbox_end (outbox);
  return ok && dfs_request_reply_ok (request);
}

static gboolean
has_written (Ctl *self)
{
  DFS_LOCK (&self->lock);
  return self->has_written;
}

static gboolean
ctl_read (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  Ctl *self = dfs_handle_of (&request->file);
  if (!has_written (self))
    {
      g_autofree char *usage = dfs_ctl_usage (self->scope);
      return dfs_request_reply_range (request, usage, strlen (usage));
    }

  g_autoptr (GError) failure = NULL;
  g_autoptr (GBytes) part = dfs_outbox_read (dfs_channel_get_outbox (self->channel), request->size,
                                             cancellable, &failure);
  if (part != NULL)
    return dfs_request_reply_data (request, g_bytes_get_data (part, NULL), g_bytes_get_size (part));
  if (dfs_error_is_cancelled (failure))
    dfs_channel_interrupt (self->channel);
  else if ((request->file.flags & O_NONBLOCK) != 0)
    return dfs_request_refuse (error, EAGAIN);
  return dfs_propagate (error, &failure);
}

static unsigned
ctl_poll (DfsHandle *handle, struct fuse_pollhandle *waiter)
{
  Ctl *self = (Ctl *) handle;
  gboolean readable = dfs_outbox_poll (dfs_channel_get_outbox (self->channel), waiter);
  return POLLOUT | POLLWRNORM | (readable ? POLLIN | POLLRDNORM : 0);
}

static void
ctl_release (DfsHandle *handle)
{
  g_autofree Ctl *self = (Ctl *) handle;
  dfs_channel_close (self->channel);
  g_string_free (self->partial, TRUE);
  g_mutex_clear (&self->lock);
}

gboolean
dfs_ctl_open (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED,
              GError **error G_GNUC_UNUSED)
{
  static const DfsHandleType type = { .read = ctl_read,
                                      .write = ctl_write,
                                      .flush = ctl_flush,
                                      .poll = ctl_poll,
                                      .release = ctl_release };
  const DfsTreeEntry *entry = dfs_inodes_get_entry (request->ino);
  gboolean has_reader = (request->file.flags & O_ACCMODE) != O_WRONLY;
  Ctl *self = g_new (Ctl, 1);
  *self = (Ctl){ .scope = entry->sandbox != NULL ? DFS_CTL_OF_SANDBOX : DFS_CTL_OF_POOL,
                 .channel = dfs_channel_new (request->fs, entry->pool, entry->sandbox, has_reader),
                 .partial = g_string_new (NULL) };
  g_mutex_init (&self->lock);
  /* It stays seekable, which Python's open (…, "r+") demands, but offsets mean nothing. */
  request->file.direct_io = TRUE;
  return dfs_handle_reply_open (request, &self->handle, &type);
}
