#include "gate/history.h"

#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/config/files.h"

enum
{
  KEPT_SECONDS = 30 * 24 * 3600,
};

static char *
key_of (const char *id)
{
  return g_compute_checksum_for_string (G_CHECKSUM_SHA256, id, -1);
}

static DfsNotes *
open_notes (DfsProvider *provider, const char *subject)
{
  g_autofree char *folder =
      g_build_filename (subject, provider->adapter->name, provider->config->name, NULL);
  return dfs_notes_new (provider->state_dir, folder);
}

/* With no @key it is the folder's. */
static char *
path_of (DfsProvider *provider, DfsHistoryFile file, const char *key)
{
  return g_build_filename (provider->state_dir, "locks", "v1",
                           file == DFS_HISTORY_USE ? "use" : "wake", provider->adapter->name,
                           provider->config->name, key, NULL);
}

int
dfs_history_open (DfsProvider *provider, const char *id, DfsHistoryFile file)
{
  g_autofree char *key = key_of (id);
  g_autofree char *folder = path_of (provider, file, NULL);
  g_autofree char *path = path_of (provider, file, key);
  return dfs_make_folder (folder, NULL) ? open (path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
}

void
dfs_use_end (DfsUse *use)
{
  if (*use >= 0)
    futimens (*use, NULL);
  dfs_fd_clear (use);
}

gint64
dfs_history_get_last_use (DfsProvider *provider, const char *id)
{
  g_autofree char *key = key_of (id);
  g_autofree char *path = path_of (provider, DFS_HISTORY_USE, key);
  g_auto (DfsFd) fd = open (path, O_RDWR | O_CLOEXEC);
  struct stat status;
  if (fd < 0 || fstat (fd, &status) != 0)
    return 0;
  return flock (fd, LOCK_EX | LOCK_NB) == 0 ? status.st_mtime : dfs_real_time () / G_USEC_PER_SEC;
}

gint64
dfs_history_get_stamp (DfsProvider *provider)
{
  g_autofree char *folder = path_of (provider, DFS_HISTORY_USE, NULL);
  struct stat status;
  return stat (folder, &status) == 0
             ? status.st_mtim.tv_sec * G_USEC_PER_SEC + status.st_mtim.tv_nsec / 1000
             : 0;
}

static json_object *
read_note (DfsProvider *provider, const char *subject, const char *id)
{
  g_autoptr (DfsNotes) notes = open_notes (provider, subject);
  g_autofree char *key = key_of (id);
  return dfs_notes_read (notes, key);
}

static gboolean
write_note (DfsProvider *provider, const char *subject, const char *id, json_object *note,
            GError **error)
{
  g_autoptr (DfsNotes) notes = open_notes (provider, subject);
  g_autofree char *key = key_of (id);
  return dfs_notes_write (notes, key, note, error);
}

void
dfs_history_set_origin (DfsProvider *provider, const char *id, const char *snapshot)
{
  g_autoptr (json_object) note = json_object_new_object ();
  dfs_json_set_string (note, "snapshot", snapshot);
  write_note (provider, "origin", id, note, NULL);
}

char *
dfs_history_dup_origin (DfsProvider *provider, const char *id)
{
  g_autoptr (json_object) note = read_note (provider, "origin", id);
  return g_strdup (dfs_json_get_string (note, "snapshot"));
}

gint64
dfs_history_get_waking (DfsProvider *provider, const char *id)
{
  g_autoptr (json_object) note = read_note (provider, "idle", id);
  return dfs_json_get_int (note, "woken", 0);
}

gboolean
dfs_history_set_waking (DfsProvider *provider, const char *id, gint64 waking, GError **error)
{
  g_autoptr (json_object) note = json_object_new_object ();
  dfs_json_set_int (note, "woken", waking);
  return write_note (provider, "idle", id, note, error);
}

static void
forget_key (DfsProvider *provider, const char *key)
{
  g_autoptr (DfsNotes) origins = open_notes (provider, "origin");
  g_autoptr (DfsNotes) pauses = open_notes (provider, "idle");
  g_autofree char *use = path_of (provider, DFS_HISTORY_USE, key);
  g_autofree char *wake = path_of (provider, DFS_HISTORY_WAKE, key);
  dfs_notes_remove (origins, key);
  dfs_notes_remove (pauses, key);
  (void) g_unlink (wake);
  (void) g_unlink (use);
}

void
dfs_history_forget (DfsProvider *provider, const char *id)
{
  g_autofree char *key = key_of (id);
  forget_key (provider, key);
}

void
dfs_history_tidy (DfsProvider *provider, GPtrArray *living)
{
  g_autoptr (GHashTable) spared = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  for (guint i = 0; i < living->len; i++)
    g_hash_table_add (spared, key_of (((DfsSandboxInfo *) living->pdata[i])->id));
  g_autofree char *folder = path_of (provider, DFS_HISTORY_USE, NULL);
  g_autoptr (GDir) dir = g_dir_open (folder, 0, NULL);
  for (const char *key; dir != NULL && (key = g_dir_read_name (dir)) != NULL;)
    {
      g_autofree char *path = g_build_filename (folder, key, NULL);
      struct stat status;
      if (!g_hash_table_contains (spared, key) && stat (path, &status) == 0
          && status.st_mtime < dfs_real_time () / G_USEC_PER_SEC - KEPT_SECONDS)
        forget_key (provider, key);
    }
}
