#include "provider/adapters/kubernetes/archive.h"

#include "base/wait.h"
#include "provider/adapters/kubernetes/pack.sh.h"
#include "provider/adapters/kubernetes/stream.h"
#include "provider/adapters/kubernetes/unpack.sh.h"
#include "provider/lib/retry.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define SILENCE DFS_SECONDS (300) /* tar may be busy with small files, or with holes */

enum
{
  MARK_DIGITS = 32,
  MAX_PIECE_BYTES = 8 << 20, /* as in pack.sh */
  SEND_BYTES = 1 << 20,
  MAX_ERROR_BYTES = 65536,
};

/* In the order of the scripts. */
static const char *const parts[] = { "work.modes", "work.tar", "home.modes", "home.tar" };

typedef struct
{
  DfsProvider *provider;
  DfsPipes *pipes;
  char *mark;
  GCancellable *cancellable;
} Transfer;

static void
transfer_clear (Transfer *self)
{
  g_clear_pointer (&self->pipes, dfs_pipes_release);
  g_free (self->mark);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Transfer, transfer_clear)

/* Sends @size bytes. Unless @max_size is 0, it then reads up to the mark. */
static GBytes *
exchange (const Transfer *self, const void *data, gsize size, gsize max_size, GError **error)
{
  DfsWatchdog watchdog = dfs_watchdog_start (SILENCE, (DfsLiveness){ 0 });
  DfsExchange step = { data, size, max_size > 0 ? self->mark : NULL,
                       .max_size = max_size ?: MAX_ERROR_BYTES, .watchdog = &watchdog };
  g_autoptr (GError) failure = NULL;
  GBytes *reply = dfs_pipes_exchange (self->pipes, &step, self->cancellable, &failure);
  if (dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN))
    dfs_fail (error, DFS_ERROR_UNAVAILABLE, NULL, "The copy of the files was interrupted: %s",
              failure->message);
  else if (reply == NULL)
    dfs_propagate (error, &failure);
  self->provider->stats.bytes_sent += (gint64) size;
  self->provider->stats.bytes_received += reply != NULL ? (gint64) g_bytes_get_size (reply) : 0;
  return reply;
}

static gboolean
read_part_result (const Transfer *self, const char *word, GError **error)
{
  g_autoptr (GBytes) reply = exchange (self, word, strlen (word), MAX_ERROR_BYTES, error);
  if (reply == NULL || g_bytes_get_size (reply) == 0)
    return reply != NULL;
  g_autofree char *stderr_text = g_utf8_make_valid (g_bytes_get_data (reply, NULL), -1);
  return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                   "A copy needs tar, room, and a working directory whose files can all be read",
                   "Cannot copy the sandbox's files: %s",
                   g_strstrip (g_strdelimit (stderr_text, "\n", ' ')));
}

static gboolean
receive_part (const Transfer *self, const char *path, GError **error)
{
  g_auto (DfsFd) fd = open (path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (fd < 0)
    return dfs_fail_errno (error, errno, "Cannot make %s", path);
  for (gsize size = 1; size > 0;)
    {
      g_autoptr (GBytes) piece = exchange (self, NULL, 0, MAX_PIECE_BYTES, error);
      if (piece == NULL)
        return FALSE;
      const void *data = g_bytes_get_data (piece, &size);
      if (size > 0 ? !dfs_write_all (fd, data, size) : fsync (fd) != 0)
        return dfs_fail_errno (error, errno, "Cannot write %s", path);
    }
  return read_part_result (self, "", error);
}

static gboolean
send_part (const Transfer *self, const char *path, GError **error)
{
  g_auto (DfsFd) fd = open (path, O_RDONLY | O_CLOEXEC);
  g_autofree char *buffer = g_malloc (SEND_BYTES);
  gssize size = -1;
  while (fd >= 0 && (size = TEMP_FAILURE_RETRY (read (fd, buffer, SEND_BYTES))) > 0)
    {
      g_autoptr (GBytes) sent = exchange (self, buffer, size, 0, error);
      if (sent == NULL)
        return FALSE;
    }
  return size == 0 ? read_part_result (self, "", error)
                   : dfs_fail_errno (error, errno, "Cannot read %s", path);
}

static gboolean
begin (Transfer *self, const char *id, const char *script, const char *arguments, GError **error)
{
  self->mark = dfs_random_id (MARK_DIGITS);
  g_autofree char *whole = g_strdup_printf ("set -- %s%s\n%s", self->mark, arguments, script);
  DfsRetry retry = dfs_retry_begin (self->provider, FALSE);
  for (;;)
    {
      g_autoptr (GError) failure = NULL;
      self->provider->stats.requests++;
      self->pipes =
          dfs_script_open (self->provider, id, whole, dfs_kube_get_silence (self->provider),
                           self->cancellable, &failure);
      if (self->pipes != NULL || !dfs_retry_again (&retry, failure, self->cancellable, error))
        return self->pipes != NULL;
    }
}

static gboolean
move_parts (const Transfer *self, const DfsRecord *record,
            gboolean (*move) (const Transfer *, const char *, GError **), GError **error)
{
  for (gsize i = 0; i < G_N_ELEMENTS (parts); i++)
    {
      g_autofree char *path = dfs_record_path (record, parts[i]);
      if (!move (self, path, error))
        return FALSE;
    }
  return TRUE;
}

gboolean
dfs_kube_pack (DfsProvider *provider, const char *id, const DfsRecord *record,
               GCancellable *cancellable, GError **error)
{
  g_auto (Transfer) transfer = { provider, .cancellable = cancellable };
  return begin (&transfer, id, pack_sh, "", error)
         && move_parts (&transfer, record, receive_part, error);
}

gboolean
dfs_kube_unpack (DfsProvider *provider, const char *id, const DfsRecord *record,
                 GCancellable *cancellable, GError **error)
{
  g_autoptr (GString) sizes = g_string_new (NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (parts); i++)
    {
      g_autofree char *path = dfs_record_path (record, parts[i]);
      struct stat status;
      if (stat (path, &status) != 0)
        return dfs_fail_errno (error, errno, "Cannot read %s", path);
      g_string_append_printf (sizes, " %jd", (intmax_t) status.st_size);
    }
  g_auto (Transfer) transfer = { provider, .cancellable = cancellable };
  return begin (&transfer, id, unpack_sh, sizes->str, error)
         && move_parts (&transfer, record, send_part, error)
         && read_part_result (&transfer, "\n", error);
}
