#include "fs/ctl/outbox.h"

#include <errno.h>

#include "base/wait.h"

enum
{
  MAX_UNREAD_BYTES = 256 << 20,
  MAX_CHARACTER_BYTES = 4,
};

struct DfsOutbox
{
  GString *partial[DFS_N_STREAMS]; /* the start of a character whose rest has not come yet */

  GMutex lock; /* for the rest */
  GCond changed;
  GQueue lines; /* of DfsReply */
  gsize unread; /* the sum of their costs */
  guint producers;
  struct fuse_pollhandle *waiter;
};

DfsOutbox *
dfs_outbox_new (void)
{
  DfsOutbox *self = g_new0 (DfsOutbox, 1);
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  for (DfsStream stream = 0; stream < DFS_N_STREAMS; stream++)
    self->partial[stream] = g_string_new (NULL);
  return self;
}

void
dfs_outbox_free (DfsOutbox *self)
{
  for (DfsStream stream = 0; stream < DFS_N_STREAMS; stream++)
    g_string_free (self->partial[stream], TRUE);
  g_queue_clear_full (&self->lines, (GDestroyNotify) dfs_reply_free);
  g_clear_pointer (&self->waiter, fuse_pollhandle_destroy);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->changed);
  g_free (self);
}

static void
wake_readers (DfsOutbox *self)
{
  g_cond_broadcast (&self->changed);
  if (self->waiter != NULL)
    fuse_lowlevel_notify_poll (self->waiter);
}

static gboolean
is_readable (const DfsOutbox *self)
{
  return self->unread > 0 || self->producers == 0;
}

void
dfs_outbox_begin (DfsOutbox *self)
{
  DFS_LOCK (&self->lock);
  self->producers++;
}

void
dfs_outbox_end (DfsOutbox *self)
{
  DFS_LOCK (&self->lock);
  if (--self->producers == 0)
    wake_readers (self);
}

void
dfs_outbox_push (DfsOutbox *self, DfsReply *line)
{
  DFS_LOCK (&self->lock);
  g_queue_push_tail (&self->lines, line);
  self->unread += dfs_reply_get_cost (line);
  wake_readers (self);
}

gboolean
dfs_outbox_check_room (DfsOutbox *self, GError **error)
{
  DFS_LOCK (&self->lock);
  return self->unread <= MAX_UNREAD_BYTES
         || dfs_fail (error, DFS_ERROR_CAPACITY, "Read them, or open the file only for writing",
                      "More than %d MiB of results are unread", MAX_UNREAD_BYTES >> 20);
}

/* Returns the length of @text without an incomplete UTF-8 character at its end. */
static gsize
whole_characters (const GString *text)
{
  for (gsize tail = 1; tail < MAX_CHARACTER_BYTES && tail <= text->len; tail++)
    {
      guchar byte = (guchar) text->str[text->len - tail];
      gboolean is_continuation = (byte & 0xc0) == 0x80;
      if (!is_continuation)
        return (gsize) g_utf8_skip[byte] > tail ? text->len - tail : text->len;
    }
  return text->len;
}

static gboolean
wait_for_reader (DfsOutbox *self, gsize window, GCancellable *cancellable)
{
  DFS_LOCK (&self->lock);
  while (self->unread > window)
    if (!dfs_cond_wait (&self->changed, &self->lock, DFS_FOREVER, cancellable, NULL))
      return FALSE;
  return TRUE;
}

void
dfs_outbox_push_output (DfsOutbox *self, DfsStream stream, const void *bytes, gsize size,
                        gsize window, GCancellable *cancellable)
{
  if (bytes != NULL && !wait_for_reader (self, window, cancellable))
    return;
  GString *partial = g_string_append_len (self->partial[stream], bytes, (gssize) size);
  gsize ready = bytes != NULL ? whole_characters (partial) : partial->len;
  if (ready == 0)
    return;
  g_autoptr (DfsOutput) part = dfs_output_new (NULL);
  dfs_output_append (part, partial->str, ready);
  dfs_output_end (part);
  g_string_erase (partial, 0, (gssize) ready);
  DfsOutput *output[DFS_N_STREAMS] = { NULL };
  output[stream] = part;
  g_autoptr (json_object) nothing_else = json_object_new_object ();
  dfs_outbox_push (self, dfs_reply_new (nothing_else, output));
}

GBytes *
dfs_outbox_read (DfsOutbox *self, gsize size, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  while (!is_readable (self))
    if (!dfs_may_wait (cancellable, error)
        || !dfs_cond_wait (&self->changed, &self->lock, DFS_FOREVER, cancellable, error))
      return NULL;
  if (self->unread == 0)
    return g_bytes_new (NULL, 0);

  DfsReply *line = g_queue_peek_head (&self->lines);
  GBytes *part = dfs_reply_read (line, size, error);
  if (dfs_reply_is_read (line))
    {
      self->unread -= dfs_reply_get_cost (line);
      dfs_reply_free (g_queue_pop_head (&self->lines));
      g_cond_broadcast (&self->changed);
    }
  return part;
}

gboolean
dfs_outbox_poll (DfsOutbox *self, struct fuse_pollhandle *waiter)
{
  DFS_LOCK (&self->lock);
  if (waiter != NULL)
    {
      g_clear_pointer (&self->waiter, fuse_pollhandle_destroy);
      self->waiter = waiter;
    }
  return is_readable (self);
}
