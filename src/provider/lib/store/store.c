#include "provider/lib/store/store.h"

#include "base/json.h"
#include "base/report.h"
#include "base/wait.h"
#include "provider/lib/process/child.h"
#include "provider/lib/store/remove.sh.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#define RECORD_FILE "record.json"

enum
{
  FORMAT_VERSION = 1,
  SERIAL_LENGTH = 12,
  REMOVE_SECONDS = 600,
  START_SECONDS = 600,
};

static void
remove_folder (const char *path)
{
  const char *argv[] = { "/bin/sh", "-c", remove_sh, "sh", path, NULL };
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsChild) child =
      dfs_child_run (&(DfsSpawn){ .argv = argv, .timeout = REMOVE_SECONDS }, NULL, &error);
  if (child != NULL && !dfs_child_succeeded (child))
    dfs_fail (&error, DFS_ERROR_SANDBOX_FAILED, "Remove it by hand", "Cannot remove %s: %s", path,
              dfs_child_get_complaint (child));
  if (error != NULL)
    dfs_report (NULL, NULL, error);
}

void
dfs_record_free (DfsRecord *self)
{
  if (self->draft >= 0)
    remove_folder (self->folder);
  dfs_fd_clear (&self->draft);
  g_free (self->folder);
  g_free (self->source);
  g_free (self->working_dir);
  dfs_sandbox_info_free (&self->info);
}

/* An id is a name, a dash and a serial. Returns: (transfer full) (nullable): the name */
static char *
name_of (const char *id)
{
  const char *dash = strrchr (id, '-');
  if (dash == NULL || strlen (dash + 1) != SERIAL_LENGTH
      || strspn (dash + 1, "0123456789abcdef") != SERIAL_LENGTH)
    return NULL;
  g_autofree char *name = g_strndup (id, dash - id);
  return dfs_name_is_valid (name) ? g_steal_pointer (&name) : NULL;
}

static DfsRecord *
record_new (const char *parent, const char *id)
{
  DfsRecord *self = g_new0 (DfsRecord, 1);
  self->info.id = g_strdup (id);
  self->info.name = name_of (id);
  self->folder = g_build_filename (parent, id, NULL);
  self->draft = -1;
  return self;
}

char *
dfs_record_path (const DfsRecord *self, const char *name)
{
  return g_build_filename (self->folder, name, NULL);
}

const char *
dfs_record_serial (const DfsRecord *self)
{
  return strrchr (self->info.id, '-') + 1;
}

gboolean
dfs_record_save (const DfsRecord *self, GError **error)
{
  g_autoptr (json_object) json = json_object_new_object ();
  dfs_json_set_int (json, "version", FORMAT_VERSION);
  dfs_json_set_string (json, "state", dfs_state_name (self->info.state));
  dfs_json_set_string (json, "reason", self->info.reason);
  dfs_json_set_time (json, "created", self->info.created);
  dfs_json_set_time (json, "expires", self->info.expires);
  dfs_json_set_string (json, "source", self->source);
  dfs_json_set_string (json, "working_dir", self->working_dir);
  g_autofree char *path = dfs_record_path (self, RECORD_FILE);
  const char *text = dfs_json_text (json);
  return dfs_replace_file (path, text, strlen (text), 0600, error);
}

gboolean
dfs_record_is_in_place (const DfsRecord *self)
{
  g_autofree char *path = dfs_record_path (self, RECORD_FILE);
  return access (path, F_OK) == 0;
}

gboolean
dfs_record_check_running (const DfsRecord *self, GError **error)
{
  const char *name = self->info.name;
  if (self->info.state == DFS_STATE_PAUSED)
    return dfs_fail (error, DFS_ERROR_PAUSED, NULL, "Sandbox %s is paused", name);
  if (self->info.state == DFS_STATE_PROVISIONING)
    return dfs_fail (error, DFS_ERROR_NOT_RUN, "Try again", "Sandbox %s is starting", name);
  return self->info.state == DFS_STATE_RUNNING
         || dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Delete it and make a new one",
                      "%s has failed: %s", name, self->info.reason ?: "no reason is known");
}

static void
record_fill (DfsRecord *self, json_object *json)
{
  gint64 version = dfs_json_get_int (json, "version", 0);
  self->info.state = DFS_STATE_ERROR;
  self->is_newer = version > FORMAT_VERSION;
  if (version != FORMAT_VERSION)
    {
      self->info.reason = g_strdup_printf (
          "%s/" RECORD_FILE " %s", self->folder,
          self->is_newer ? "was written by a newer release of differentlyfs" : "is damaged");
      return;
    }
  for (DfsState state = 0; state < DFS_STATE_ERROR; state++)
    if (g_strcmp0 (dfs_json_get_string (json, "state"), dfs_state_name (state)) == 0)
      self->info.state = state;
  self->info.reason = g_strdup (dfs_json_get_string (json, "reason"));
  self->info.created = dfs_json_get_time (json, "created");
  self->info.expires = dfs_json_get_time (json, "expires");
  self->source = g_strdup (dfs_json_get_string (json, "source"));
  self->working_dir = g_strdup (dfs_json_get_string (json, "working_dir"));
  if (self->info.state == DFS_STATE_PROVISIONING
      && dfs_real_time () / G_USEC_PER_SEC > self->info.created + START_SECONDS)
    {
      self->info.state = DFS_STATE_ERROR;
      g_free (self->info.reason);
      self->info.reason = g_strdup ("its start was interrupted");
    }
}

/* A removal moves an entry to limbo and then ends its processes. In between, they can make its old
 * folder again, as with `mkdir -p "$HOME"`. That folder is no entry. */
static gboolean
is_there (DfsStore *self, const char *id)
{
  g_autofree char *folder = g_build_filename (self->folder, id, NULL);
  g_autofree char *moved = g_build_filename (self->limbo, id, NULL);
  /* In this order, since a removal clears the old folder before the one in limbo. */
  return access (moved, F_OK) != 0 && access (folder, F_OK) == 0;
}

static DfsRecord *
load (DfsStore *self, const char *id, GError **error)
{
  g_autoptr (DfsRecord) record = record_new (self->folder, id);
  g_autofree char *path = dfs_record_path (record, RECORD_FILE);
  g_autofree char *text = NULL;
  gsize length = 0;
  g_autoptr (GError) failure = NULL;
  if (record->info.name != NULL && !g_file_get_contents (path, &text, &length, &failure)
      && !g_error_matches (failure, G_FILE_ERROR, G_FILE_ERROR_NOENT))
    {
      dfs_fail (error, DFS_ERROR_NOT_RUN, "Check the state directory", "%s", failure->message);
      return NULL;
    }
  if (record->info.name == NULL || (text == NULL && !is_there (self, id)))
    {
      dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "The %s %s has been deleted", self->noun,
                record->info.name ?: id);
      return NULL;
    }
  g_autoptr (json_object) json = text != NULL ? dfs_json_parse (text, length) : NULL;
  record_fill (record, json);
  return g_steal_pointer (&record);
}

DfsRecord *
dfs_store_get (DfsStore *self, const char *id, GError **error)
{
  g_autoptr (DfsRecord) record = load (self, id, error);
  if (record == NULL || !record->is_newer)
    return g_steal_pointer (&record);
  dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Upgrade differentlyfs", "%s", record->info.reason);
  return NULL;
}

DfsRecord *
dfs_store_lock (DfsStore *self, const char *id, DfsFd *out_lock, GCancellable *cancellable,
                GError **error)
{
  g_autoptr (DfsRecord) before = dfs_store_get (self, id, error);
  if (before == NULL)
    return NULL;
  g_autoptr (GError) failure = NULL;
  *out_lock = dfs_lock_folder (before->folder, cancellable, &failure);
  g_autoptr (DfsRecord) record = dfs_store_get (self, id, error);
  if (record == NULL || *out_lock >= 0)
    return g_steal_pointer (&record);
  dfs_propagate (error, &failure);
  return NULL;
}

/* Returns: (transfer full) (element-type utf8): the ids in @folder, which need not exist */
static GPtrArray *
list_ids (const char *folder, GError **error)
{
  g_autoptr (GError) failure = NULL;
  g_autoptr (GDir) dir = g_dir_open (folder, 0, &failure);
  if (dir == NULL && !g_error_matches (failure, G_FILE_ERROR, G_FILE_ERROR_NOENT))
    {
      dfs_fail (error, DFS_ERROR_UNAVAILABLE, "Check the state directory", "%s", failure->message);
      return NULL;
    }
  GPtrArray *ids = g_ptr_array_new_with_free_func (g_free);
  for (const char *id; dir != NULL && (id = g_dir_read_name (dir)) != NULL;)
    {
      g_autofree char *name = name_of (id);
      if (name != NULL)
        g_ptr_array_add (ids, g_strdup (id));
    }
  return ids;
}

GPtrArray *
dfs_store_list (DfsStore *self, GError **error)
{
  g_autoptr (GPtrArray) ids = list_ids (self->folder, error);
  if (ids == NULL)
    return NULL;
  g_autoptr (GPtrArray) records = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_record_free);
  for (guint i = 0; i < ids->len; i++)
    {
      g_autoptr (GError) failure = NULL;
      DfsRecord *record = load (self, ids->pdata[i], &failure);
      if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
        continue;
      if (record == NULL)
        {
          record = record_new (self->folder, ids->pdata[i]);
          record->info.state = DFS_STATE_ERROR;
          record->info.reason = g_strdup (failure->message);
        }
      g_ptr_array_add (records, record);
    }
  return g_steal_pointer (&records);
}

static gboolean
check_name_is_free (DfsStore *self, const char *name, GError **error)
{
  g_autoptr (GPtrArray) ids = list_ids (self->folder, error);
  for (guint i = 0; ids != NULL && i < ids->len; i++)
    {
      g_autofree char *taken = name_of (ids->pdata[i]);
      if (g_strcmp0 (taken, name) == 0 && is_there (self, ids->pdata[i]))
        return dfs_fail (error, DFS_ERROR_EXISTS, NULL, "A %s named %s exists already", self->noun,
                         name);
    }
  return ids != NULL;
}

DfsRecord *
dfs_store_draft (DfsStore *self, const char *name, guint ttl, GCancellable *cancellable,
                 GError **error)
{
  if (!dfs_name_is_valid (name))
    {
      dfs_fail (error, DFS_ERROR_INVALID_REQUEST, NULL, "'%s' is not a valid name", name);
      return NULL;
    }
  if (!dfs_make_folder (self->folder, error) || !dfs_make_folder (self->limbo, error)
      || !check_name_is_free (self, name, error))
    return NULL;

  g_autofree char *serial = dfs_random_id (SERIAL_LENGTH);
  g_autofree char *id = g_strconcat (name, "-", serial, NULL);
  g_autoptr (DfsRecord) record = record_new (self->limbo, id);
  record->info.state = DFS_STATE_RUNNING;
  record->info.created = dfs_real_time () / G_USEC_PER_SEC;
  record->info.expires = ttl != 0 ? record->info.created + ttl : 0;

  /* Keeps the sweeper away until the new folder has its own lock. */
  g_auto (DfsFd) lock = dfs_lock_folder (self->limbo, cancellable, error);
  if (lock < 0 || !dfs_make_folder (record->folder, error))
    return NULL;
  record->draft = dfs_lock_folder (record->folder, cancellable, error);
  return record->draft >= 0 ? g_steal_pointer (&record) : NULL;
}

static gboolean
move_to (DfsRecord *record, const char *parent, GError **error)
{
  g_autofree char *target = g_build_filename (parent, record->info.id, NULL);
  if (rename (record->folder, target) != 0)
    return dfs_fail_errno (error, errno, "Cannot move %s", record->folder);
  g_free (record->folder);
  record->folder = g_steal_pointer (&target);
  return TRUE;
}

gboolean
dfs_store_publish (DfsStore *self, DfsRecord *draft, GCancellable *cancellable, GError **error)
{
  if (!dfs_record_save (draft, error))
    return FALSE;
  g_auto (DfsFd) lock = dfs_lock_folder (self->limbo, cancellable, error);
  if (lock < 0 || !check_name_is_free (self, draft->info.name, error)
      || !move_to (draft, self->folder, error))
    return FALSE;
  dfs_fd_clear (&draft->draft);
  return TRUE;
}

/* Returns: (transfer full) (nullable): an entry in limbo that its process has left behind */
static DfsRecord *
claim_leftover (DfsStore *self, const char *id)
{
  g_auto (DfsFd) lock = dfs_lock_folder (self->limbo, NULL, NULL);
  g_autoptr (DfsRecord) record = record_new (self->limbo, id);
  g_auto (DfsFd) fd = open (record->folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (lock < 0 || fd < 0 || flock (fd, LOCK_EX | LOCK_NB) != 0)
    return NULL;
  record->draft = g_steal_fd (&fd);
  return g_steal_pointer (&record);
}

/* For an entry in limbo. Freeing @record then removes the rest. */
static void
end_entry (DfsStore *self, const DfsRecord *record, DfsEndFunc end, gpointer data)
{
  if (end != NULL)
    end (record, data);
  g_autofree char *old_folder = g_build_filename (self->folder, record->info.id, NULL);
  if (access (old_folder, F_OK) == 0)
    remove_folder (old_folder);
}

static void
sweep (DfsStore *self, DfsEndFunc end, gpointer data)
{
  g_autoptr (GPtrArray) ids = list_ids (self->limbo, NULL);
  for (guint i = 0; ids != NULL && i < ids->len; i++)
    {
      g_autoptr (DfsRecord) record = claim_leftover (self, ids->pdata[i]);
      if (record != NULL)
        end_entry (self, record, end, data);
    }
}

gboolean
dfs_store_remove (DfsStore *self, const char *id, DfsEndFunc end, gpointer data,
                  GCancellable *cancellable, GError **error)
{
  g_auto (DfsFd) lock = -1;
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsRecord) record = dfs_store_lock (self, id, &lock, cancellable, &failure);
  if (record == NULL)
    return dfs_error_is (failure, DFS_ERROR_NOT_FOUND) || dfs_propagate (error, &failure);
  if (!dfs_make_folder (self->limbo, error) || !move_to (record, self->limbo, error))
    return FALSE;
  record->draft = g_steal_fd (&lock);
  end_entry (self, record, end, data);
  sweep (self, end, data);
  return TRUE;
}
