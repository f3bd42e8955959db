#include "cli/transfer/duplex.h"

#include "base/linked-cancellable.h"
#include "base/report.h"
#include "base/thread.h"
#include "cli/transfer/link.h"

enum
{
  ID_DIGITS = 32,
  MARK_BYTES = 1 + ID_DIGITS, /* 0xFF and the id; a letter follows */
  MAX_TRAILER_BYTES = 4096,
  MAX_NOISE_BYTES = 1 << 20,
};

struct DfsDuplex
{
  const DfsDuplexCall *call;
  DfsLink *link;
  GCancellable *stop; /* fires when either direction has failed, or the function has ended */
  char *mark;

  /* The feeding thread's. */
  gboolean input_refused;
  GError *feed_failure;

  /* The draining thread's. */
  GBytes *unread;
  char letter;
};

gboolean
dfs_duplex_write (gpointer data, const void *bytes, gsize size, GError **error)
{
  DfsDuplex *self = data;
  self->input_refused |= size > 0 && !self->link->send (self->link, bytes, size, self->stop);
  return !self->input_refused
         || dfs_fail (error, DFS_ERROR_UNAVAILABLE, NULL, "The sandbox takes no more input");
}

GCancellable *
dfs_duplex_get_cancellable (DfsDuplex *self)
{
  return self->stop;
}

/* If the sandbox refuses input, the output says why. */
static gpointer
feed (gpointer data)
{
  DfsDuplex *self = data;
  g_autoptr (GError) failure = NULL;
  if (self->call->feed == NULL || self->call->feed (self, self->call->data, &failure))
    self->link->end_input (self->link, self->stop);
  else if (!self->input_refused && !g_cancellable_is_cancelled (self->stop))
    {
      self->feed_failure = g_steal_pointer (&failure);
      g_cancellable_cancel (self->stop);
    }
  return NULL;
}

static GBytes *
take (DfsDuplex *self, gsize size)
{
  g_autoptr (GBytes) all = self->unread;
  self->unread = g_bytes_new_from_bytes (all, size, g_bytes_get_size (all) - size);
  return g_bytes_new_from_bytes (all, 0, size);
}

static gboolean
receive_more (DfsDuplex *self, GError **error)
{
  GBytes *more = self->link->receive (self->link, self->stop, error);
  if (more == NULL)
    return FALSE;
  if (g_bytes_get_size (self->unread) == 0)
    {
      g_bytes_unref (self->unread);
      self->unread = more;
      return TRUE;
    }
  GByteArray *joined = g_bytes_unref_to_array (self->unread);
  g_byte_array_append (joined, g_bytes_get_data (more, NULL), g_bytes_get_size (more));
  g_bytes_unref (more);
  self->unread = g_byte_array_free_to_bytes (joined);
  return TRUE;
}

/* Returns how many bytes come before a mark, or before what may be the start of one. */
static gsize
count_data (DfsDuplex *self, const char *bytes, gsize size)
{
  const char *found = size > 0 ? memmem (bytes, size, self->mark, MARK_BYTES) : NULL;
  if (found != NULL)
    return found - bytes;
  for (gsize at = size - MIN (size, MARK_BYTES); at < size; at++)
    if (memcmp (bytes + at, self->mark, size - at) == 0)
      return at;
  return size;
}

GBytes *
dfs_duplex_read (gpointer data, GError **error)
{
  DfsDuplex *self = data;
  while (self->letter != DFS_MARK_END)
    {
      gsize size;
      const char *bytes = g_bytes_get_data (self->unread, &size);
      gsize count = count_data (self, bytes, size);
      if (count > 0)
        return take (self, count);
      if (size > MARK_BYTES)
        {
          self->letter = bytes[MARK_BYTES];
          g_bytes_unref (take (self, MARK_BYTES + 1));
          break;
        }
      if (!receive_more (self, error))
        return NULL;
    }
  return g_bytes_new (NULL, 0);
}

char
dfs_duplex_get_mark (DfsDuplex *self)
{
  return self->letter;
}

static gboolean
fail_garbled (GError **error)
{
  return dfs_fail (error, DFS_ERROR_PROTOCOL, "Check that its sh and printf are the real ones",
                   "The sandbox's output is garbled");
}

/* A start-up file of the sandbox's shell may print something. */
static gboolean
skip_noise (DfsDuplex *self, GError **error)
{
  for (gsize skipped = 0; self->letter == '\0';)
    {
      g_autoptr (GBytes) noise = dfs_duplex_read (self, error);
      if (noise == NULL)
        return FALSE;
      skipped += g_bytes_get_size (noise) + 1;
      if (skipped > MAX_NOISE_BYTES)
        return fail_garbled (error);
    }
  return TRUE;
}

/* Returns: (transfer full): "CODE STDERR" */
static char *
read_trailer (DfsDuplex *self, GError **error)
{
  for (;;)
    {
      gsize size;
      const char *bytes = g_bytes_get_data (self->unread, &size);
      if (size > 0 && memchr (bytes, '\0', size) != NULL)
        return g_strndup (bytes, MIN (size, MAX_TRAILER_BYTES));
      if (size > MAX_TRAILER_BYTES ? !fail_garbled (error) : !receive_more (self, error))
        return NULL;
    }
}

/* A function that has failed may have left its output cut short, and its stderr says why. */
static char *
drain (DfsDuplex *self, GError **error)
{
  g_autoptr (GError) failure = NULL;
  if (skip_noise (self, &failure) && self->call->drain (self, self->call->data, &failure))
    return read_trailer (self, error);
  if (self->letter == DFS_MARK_END)
    {
      g_autofree char *trailer = read_trailer (self, NULL);
      if (trailer != NULL && *trailer != '0')
        return g_steal_pointer (&trailer);
    }
  dfs_propagate (error, &failure);
  return NULL;
}

static char *
exchange (DfsDuplex *self, GError **error)
{
  GThread *feeder = dfs_thread_new ("feed", feed, self, error);
  if (feeder == NULL)
    return NULL;
  g_autoptr (GError) failure = NULL;
  g_autofree char *trailer = drain (self, &failure);
  g_cancellable_cancel (self->stop);
  g_thread_join (feeder);
  if (self->feed_failure == NULL && trailer != NULL)
    return g_steal_pointer (&trailer);
  dfs_propagate (error, self->feed_failure != NULL ? &self->feed_failure : &failure);
  return NULL;
}

static DfsLink *
open_link (const DfsDuplexCall *call, DfsSandbox *sandbox, const char *id,
           GCancellable *cancellable, GError **error)
{
  DfsRemote *remote = dfs_sandbox_get_remote (sandbox);
  g_autoptr (DfsProbe) probe = dfs_sandbox_wait_ready (sandbox, cancellable, error)
                                   ? dfs_remote_probe (remote, cancellable, error)
                                   : NULL;
  if (probe == NULL)
    return NULL;
  /* A job's input and output are compressed by its requests. */
  gboolean streams = dfs_remote_get_transport (remote)->kind->open != NULL;
  DfsCompression compression = streams && !call->interactive
                                   ? dfs_remote_get_compression (remote, probe)
                                   : DFS_COMPRESSION_NONE;
  g_autoptr (GString) script = g_string_new (call->script);
  g_string_append (script, "dfs_serve");
  if (compression != DFS_COMPRESSION_NONE)
    g_string_append_printf (script, "_compressed %s", dfs_compression_get_command (compression));
  dfs_shell_append (script, id);
  dfs_shell_append (script, probe->root);
  dfs_shell_append (script, probe->scratch);
  for (const char *const *word = call->argv; *word != NULL; word++)
    dfs_shell_append (script, *word);
  if (streams)
    return dfs_stream_link_open (sandbox, script->str, compression, cancellable, error);
  g_autoptr (GError) failure = NULL;
  DfsLink *link = call->repeatable_input != NULL ? dfs_call_link_open (
                      remote, probe, script->str, call->repeatable_input, cancellable, &failure)
                                                 : NULL;
  if (failure != NULL)
    {
      dfs_propagate (error, &failure);
      return NULL;
    }
  return link ?: dfs_job_link_open (sandbox, script->str, call->interactive, error);
}

static char *
dup_complaints (const char *trailer)
{
  g_auto (GStrv) lines = g_strsplit (trailer + strspn (trailer, "0123456789 "), "\n", -1);
  g_autofree char *joined = g_strjoinv ("; ", lines);
  return dfs_printable (joined);
}

gboolean
dfs_duplex_run (const DfsDuplexCall *call, DfsSandbox *sandbox, char **out_complaints,
                GCancellable *cancellable, GError **error)
{
  g_autofree char *id = dfs_random_id (ID_DIGITS);
  DfsLink *link = open_link (call, sandbox, id, cancellable, error);
  if (link == NULL)
    return FALSE;
  g_autofree char *mark = g_strconcat ("\377", id, NULL);
  g_autoptr (DfsLinkedCancellable) stop =
      dfs_linked_cancellable_new (cancellable, NULL, DFS_FOREVER);
  DfsDuplex self = { call, link, dfs_linked_cancellable_get (stop), mark,
                     .unread = g_bytes_new (NULL, 0) };
  g_autofree char *trailer = exchange (&self, error);
  link->close (link, trailer != NULL);
  g_bytes_unref (self.unread);
  if (trailer == NULL)
    return FALSE;

  g_autofree char *complaints = dup_complaints (trailer);
  if (*trailer != '0')
    return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "", "In the sandbox %s: %s",
                     dfs_sandbox_get_name (sandbox),
                     *complaints != '\0' ? complaints : "a program failed, and did not say why");
  *out_complaints = g_steal_pointer (&complaints);
  return TRUE;
}
