#include "fs/views.h"

#include <errno.h>
#include <fcntl.h>

#include "base/report.h"
#include "base/wait.h"
#include "fs/handle.h"

/* The text is made at offset 0 and kept, so that a reader never gets halves of two versions. */
typedef struct
{
  DfsHandle handle;
  GMutex lock;
  GBytes *text;
} View;

/* Takes @value, which is %NULL after a failure. */
static char *
json_file (json_object *value)
{
  g_autoptr (json_object) owned = value;
  if (owned == NULL)
    return NULL;
  int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
  return g_strconcat (json_object_to_json_string_ext (owned, style), "\n", NULL);
}

static gint64
sum_over_pools (json_object *pools, const char *key)
{
  gint64 sum = 0;
  json_object_iter pool;
  json_object_object_foreachC (pools, pool) sum += dfs_json_get_int (pool.val, key, 0);
  return sum;
}

static json_object *
describe_stats (DfsFs *fs)
{
  static const char *const totals[] = { "pending_bytes", "pending_changes", "refused_changes" };
  json_object *pools = dfs_pools_describe_stats (fs->pools);
  json_object *stats = json_object_new_object ();
  dfs_json_set_string (stats, "version", PACKAGE_VERSION);
  dfs_json_set_int (stats, "pid", getpid ());
  dfs_json_set_string (stats, "mountpoint", fs->mountpoint);
  dfs_json_set_string (stats, "state_dir", fs->state_dir);
  for (gsize i = 0; i < G_N_ELEMENTS (totals); i++)
    dfs_json_set_int (stats, totals[i], sum_over_pools (pools, totals[i]));
  json_object_object_add (stats, "pools", pools);
  return stats;
}

static char *
errors_text (const DfsTreeEntry *entry)
{
  return dfs_report_dup_lines (entry->pool,
                               entry->sandbox ? dfs_sandbox_get_name (entry->sandbox) : NULL);
}

static char *
exit_code_text (DfsJob *job)
{
  DfsJobResult result;
  if (job == NULL || !dfs_job_get_result (job, &result))
    return g_strdup ("");
  return g_strdup_printf ("%d\n", result.exit_code);
}

static char *
status_text (DfsSandbox *sandbox, GCancellable *cancellable, GError **error)
{
  DfsState state;
  if (!dfs_sandbox_get_state (sandbox, &state, cancellable, error))
    return NULL;
  if (state != DFS_STATE_GONE)
    return g_strconcat (dfs_state_name (state), "\n", NULL);
  dfs_request_refuse (error, ESTALE);
  return NULL;
}

static char *
pool_text (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsPool) pool = dfs_pools_lookup (fs->pools, entry->pool, error);
  if (pool == NULL)
    return NULL;
  if (entry->kind == DFS_KIND_POOL_INFO)
    return json_file (dfs_pool_describe (pool));
  return json_file (dfs_pool_describe_snapshot (pool, entry->name, cancellable, error));
}

static char *
make_text (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable, GError **error)
{
  switch (entry->kind)
    {
    case DFS_KIND_STATS:
      return json_file (describe_stats (fs));
    case DFS_KIND_ERRORS:
      return errors_text (entry);
    case DFS_KIND_STATUS:
      return status_text (entry->sandbox, cancellable, error);
    case DFS_KIND_INFO:
      return json_file (dfs_sandbox_describe (entry->sandbox, cancellable, error));
    case DFS_KIND_EXIT_CODE:
      {
        g_autoptr (DfsJob) job = dfs_sandbox_ref_last_job (entry->sandbox);
        return exit_code_text (job);
      }
    default:
      return pool_text (fs, entry, cancellable, error);
    }
}

/* Returns: (transfer full) (nullable): the text, if a read at @offset goes on in it */
static GBytes *
ref_kept_text (View *self, const DfsTreeEntry *entry, off_t offset)
{
  DFS_LOCK (&self->lock);
  if (self->text == NULL || offset == 0)
    return NULL;
  if (entry->kind == DFS_KIND_ERRORS && (guint64) offset >= g_bytes_get_size (self->text))
    return NULL;
  return g_bytes_ref (self->text);
}

static gboolean
text_read (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  View *self = dfs_handle_of (&request->file);
  const DfsTreeEntry *entry = dfs_inodes_get_entry (request->ino);
  g_autoptr (GBytes) text = ref_kept_text (self, entry, request->offset);
  if (text == NULL)
    {
      char *made = make_text (request->fs, entry, cancellable, error);
      if (made == NULL)
        return FALSE;
      text = g_bytes_new_take (made, strlen (made));
      DFS_LOCK (&self->lock);
      g_bytes_unref (self->text);
      self->text = g_bytes_ref (text);
    }
  return dfs_request_reply_range (request, g_bytes_get_data (text, NULL), g_bytes_get_size (text));
}

static gboolean
is_output (const DfsTreeEntry *entry)
{
  return entry->kind == DFS_KIND_STDOUT || entry->kind == DFS_KIND_STDERR;
}

static DfsStream
stream_of (const DfsTreeEntry *entry)
{
  return entry->kind == DFS_KIND_STDOUT ? DFS_STDOUT : DFS_STDERR;
}

static gboolean
view_read (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  const DfsTreeEntry *entry = dfs_inodes_get_entry (request->ino);
  if (!is_output (entry))
    return text_read (request, cancellable, error);
  g_autoptr (DfsJob) job = dfs_sandbox_ref_last_job (entry->sandbox);
  if (job == NULL)
    return dfs_request_reply_data (request, NULL, 0);
  g_autoptr (GBytes) bytes =
      dfs_job_read_output (job, stream_of (entry), (gsize) request->offset, request->size);
  return dfs_request_reply_data (request, g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes));
}

static void
view_release (DfsHandle *handle)
{
  g_autofree View *self = (View *) handle;
  g_bytes_unref (self->text);
  g_mutex_clear (&self->lock);
}

gboolean
dfs_view_open (DfsRequest *request, GError **error)
{
  static const DfsHandleType type = { .read = view_read, .release = view_release };
  if ((request->file.flags & (O_ACCMODE | O_TRUNC)) != O_RDONLY)
    return dfs_request_refuse (error, EACCES);
  View *self = g_new0 (View, 1);
  g_mutex_init (&self->lock);
  request->file.direct_io = TRUE;
  return dfs_handle_reply_open (request, &self->handle, &type);
}

static off_t
take_length (char *text)
{
  g_autofree char *owned = text;
  return (off_t) strlen (owned);
}

void
dfs_view_stat (const DfsTreeEntry *entry, struct stat *attr)
{
  if (entry->kind == DFS_KIND_ERRORS)
    attr->st_size = take_length (errors_text (entry));
  if (!is_output (entry) && entry->kind != DFS_KIND_EXIT_CODE)
    return;
  g_autoptr (DfsJob) job = dfs_sandbox_ref_last_job (entry->sandbox);
  if (job == NULL)
    return;
  attr->st_size = is_output (entry) ? (off_t) dfs_job_get_output_size (job, stream_of (entry))
                                    : take_length (exit_code_text (job));
  gint64 mtime = dfs_job_get_mtime (job);
  attr->st_mtim = (struct timespec){ mtime / G_USEC_PER_SEC, mtime % G_USEC_PER_SEC * 1000 };
  attr->st_ctim = attr->st_mtim;
}
