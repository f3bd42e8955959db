#include "fs/views.h"

#include <errno.h>
#include <fcntl.h>

#include "fs/handle.h"
#include "fs/inodes.h"

#define MEASURE_LIFETIME DFS_SECONDS (1)

/* The text is made at offset 0 and kept, so that a reader never gets halves of two versions. */
typedef struct
{
  DfsHandle handle;
  GBytes *text;
} View;

static GMutex lock; /* for each View's text, and each entry's measured */

static GBytes *
make_text (DfsTextFunc func, DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable,
           GError **error)
{
  char *text = func (fs, entry, cancellable, error);
  return text != NULL ? g_bytes_new_take (text, strlen (text)) : NULL;
}

static gboolean
was_just_measured (const DfsTreeEntry *entry)
{
  return entry->measured.text != NULL
         && dfs_monotonic_time () - entry->measured.time < MEASURE_LIFETIME;
}

/* Returns: (transfer full) (nullable): the text for a read at @offset, if it is made already */
static GBytes *
ref_kept_text (View *self, DfsTreeEntry *entry, off_t offset, gboolean grows)
{
  DFS_LOCK (&lock);
  if (offset > 0 && self->text != NULL)
    return grows && (guint64) offset >= g_bytes_get_size (self->text) ? NULL
                                                                      : g_bytes_ref (self->text);
  if (!was_just_measured (entry) || entry->measured.was_read)
    return NULL;
  entry->measured.was_read = TRUE;
  return g_bytes_ref (entry->measured.text);
}

static gboolean
read_made_text (DfsRequest *request, gboolean grows, GCancellable *cancellable, GError **error)
{
  View *self = dfs_handle_of (&request->file);
  DfsTreeEntry *entry = dfs_inodes_get_entry (request->ino);
  g_autoptr (GBytes) text = ref_kept_text (self, entry, request->offset, grows);
  if (text == NULL)
    text = make_text (entry->kind->text, request->fs, entry, cancellable, error);
  if (text == NULL)
    return FALSE;
  g_mutex_lock (&lock);
  g_bytes_unref (self->text);
  self->text = g_bytes_ref (text);
  g_mutex_unlock (&lock);
  return dfs_request_reply_range (request, g_bytes_get_data (text, NULL), g_bytes_get_size (text));
}

static gboolean
read_text (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  return read_made_text (request, FALSE, cancellable, error);
}

static gboolean
read_log (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  return read_made_text (request, TRUE, cancellable, error);
}

static gboolean
read_output (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  const DfsTreeEntry *entry = dfs_inodes_get_entry (request->ino);
  g_autoptr (DfsJob) job = dfs_sandbox_ref_last_job (entry->sandbox);
  if (job == NULL)
    return dfs_request_reply_data (request, NULL, 0);
  g_autoptr (GBytes) bytes = dfs_output_read (dfs_job_get_output (job, entry->kind->stream),
                                              (gsize) request->offset, request->size, error);
  return bytes != NULL
         && dfs_request_reply_data (request, g_bytes_get_data (bytes, NULL),
                                    g_bytes_get_size (bytes));
}

static void
view_release (DfsHandle *handle)
{
  g_autofree View *self = (View *) handle;
  g_bytes_unref (self->text);
}

static gboolean
open_view (DfsRequest *request, const DfsHandleType *type, GError **error)
{
  if ((request->file.flags & (O_ACCMODE | O_TRUNC)) != O_RDONLY)
    return dfs_request_refuse (error, EACCES);
  View *self = g_new0 (View, 1);
  request->file.direct_io = TRUE;
  return dfs_handle_reply_open (request, &self->handle, type);
}

gboolean
dfs_view_open_text (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  static const DfsHandleType type = { .read = read_text, .release = view_release };
  g_mutex_lock (&lock);
  dfs_inodes_get_entry (request->ino)->measured.is_open = TRUE;
  g_mutex_unlock (&lock);
  return open_view (request, &type, error);
}

static GBytes *
measure (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable, GError **error)
{
  g_mutex_lock (&lock);
  gboolean is_open = entry->measured.is_open;
  GBytes *text = was_just_measured (entry) ? g_bytes_ref (entry->measured.text) : NULL;
  g_mutex_unlock (&lock);
  if (text != NULL)
    return text;
  if (!is_open && entry->kind->known_text != NULL)
    return make_text (entry->kind->known_text, fs, entry, cancellable, error);

  text = make_text (entry->kind->text, fs, entry, cancellable, error);
  if (text == NULL)
    return NULL;
  DFS_LOCK (&lock);
  g_bytes_unref (entry->measured.text);
  entry->measured.text = g_bytes_ref (text);
  entry->measured.time = dfs_monotonic_time ();
  entry->measured.was_read = FALSE;
  return text;
}

gboolean
dfs_view_stat_text (DfsFs *fs, DfsTreeEntry *entry, struct stat *attr, GCancellable *cancellable,
                    GError **error)
{
  g_autoptr (GError) failure = NULL;
  g_autoptr (GBytes) text = measure (fs, entry, cancellable, &failure);
  if (dfs_error_is (failure, DFS_ERROR_WOULD_BLOCK) || dfs_error_is_cancelled (failure))
    return dfs_propagate (error, &failure);
  /* Any other failure is for the read to report. */
  attr->st_size = text != NULL ? (off_t) g_bytes_get_size (text) : 0;
  /* Or rsync would skip a new text that is as long as the old one. */
  if (entry->created == 0)
    clock_gettime (CLOCK_REALTIME, &attr->st_mtim);
  return TRUE;
}

gboolean
dfs_view_open_log (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  static const DfsHandleType type = { .read = read_log, .release = view_release };
  return open_view (request, &type, error);
}

gboolean
dfs_view_stat_log (DfsFs *fs, DfsTreeEntry *entry, struct stat *attr, GCancellable *cancellable,
                   GError **error)
{
  g_autofree char *text = entry->kind->text (fs, entry, cancellable, error);
  attr->st_size = (off_t) strlen (text);
  return TRUE;
}

/* @job: (nullable) */
static void
set_job_time (DfsJob *job, struct stat *attr)
{
  if (job == NULL)
    return;
  gint64 mtime = dfs_job_get_mtime (job);
  attr->st_mtim = (struct timespec){ mtime / G_USEC_PER_SEC, mtime % G_USEC_PER_SEC * 1000 };
  attr->st_ctim = attr->st_mtim;
}

gboolean
dfs_view_stat_job_log (DfsFs *fs, DfsTreeEntry *entry, struct stat *attr, GCancellable *cancellable,
                       GError **error)
{
  g_autoptr (DfsJob) job = dfs_sandbox_ref_last_job (entry->sandbox);
  set_job_time (job, attr);
  return dfs_view_stat_log (fs, entry, attr, cancellable, error);
}

gboolean
dfs_view_open_output (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  static const DfsHandleType type = { .read = read_output, .release = view_release };
  return open_view (request, &type, error);
}

gboolean
dfs_view_stat_output (DfsFs *fs G_GNUC_UNUSED, DfsTreeEntry *entry, struct stat *attr,
                      GCancellable *cancellable G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
  g_autoptr (DfsJob) job = dfs_sandbox_ref_last_job (entry->sandbox);
  set_job_time (job, attr);
  attr->st_size =
      job != NULL ? (off_t) dfs_output_get_size (dfs_job_get_output (job, entry->kind->stream)) : 0;
  return TRUE;
}
