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
#include <sys/stat.h>

#define RECORD_FILE "record.json"
/* In an entry's folder: the draft of a committed restore. In that: the files that it replaced. */
#define RESTORE_FOLDER ".restore"
#define REPLACED_FOLDER ".replaced"

enum
{
  FIRST_VERSION = 1,
  RESTORED_VERSION = 2, /* adds the generation; earlier releases can still use all other entries */
  SERIAL_LENGTH = 12,
  REMOVE_SECONDS = 600,
  START_SECONDS = 600,
};

static void
store_init (DfsStore *self, const DfsProvider *provider, const char *noun, const char *subfolder)
{
  g_autofree char *state_dir = g_canonicalize_filename (provider->state_dir, NULL);
  char *folder =
      g_build_filename (state_dir, provider->adapter->name, provider->config->installation,
                        provider->config->name, subfolder, NULL);
  *self = (DfsStore){ noun, folder, .staging = g_build_filename (folder, ".limbo", NULL) };
}

void
dfs_store_init_sandboxes (DfsStore *self, const DfsProvider *provider)
{
  store_init (self, provider, "sandbox", NULL);
}

void
dfs_store_init_snapshots (DfsStore *self, const DfsProvider *provider)
{
  store_init (self, provider, "snapshot", ".snapshots");
}

void
dfs_store_clear (DfsStore *self)
{
  g_free (self->folder);
  g_free (self->staging);
}

static void
remove_folder (const char *path)
{
  const char *argv[] = { "/bin/sh", "-c", remove_sh, "sh", path, NULL };
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsChild) child =
      dfs_child_run (&(DfsSpawn){ .argv = argv, .timeout = REMOVE_SECONDS }, NULL, &error);
  if (child != NULL && !dfs_child_succeeded (child))
    dfs_fail (&error, DFS_ERROR_SANDBOX_FAILED, "Remove it by hand", "Cannot remove %s: %s", path,
              dfs_child_get_stderr (child));
  if (error != NULL)
    dfs_report (NULL, NULL, error);
}

void
dfs_record_free (DfsRecord *self)
{
  if (self->staging_lock >= 0)
    remove_folder (self->folder);
  dfs_fd_clear (&self->staging_lock);
  g_free (self->folder);
  g_free (self->source);
  g_free (self->working_dir);
  dfs_sandbox_info_free (&self->info);
}

static gboolean
is_serial (const char *text)
{
  return strlen (text) == SERIAL_LENGTH && strspn (text, "0123456789abcdef") == SERIAL_LENGTH;
}

/* Returns: (transfer full) (nullable): the NAME of a folder NAME-SERIAL */
static char *
name_of (const char *folder_name)
{
  const char *dash = strrchr (folder_name, '-');
  if (dash == NULL || !is_serial (dash + 1))
    return NULL;
  g_autofree char *name = g_strndup (folder_name, dash - folder_name);
  return dfs_name_is_valid (name) ? g_steal_pointer (&name) : NULL;
}

/* Returns: (nullable): the dot before the generation in @id */
static const char *
find_generation (const char *id)
{
  const char *dash = strrchr (id, '-');
  return dash != NULL ? strchr (dash, '.') : NULL;
}

static DfsRecord *
record_new (DfsStore *store, const char *parent, const char *folder_name)
{
  DfsRecord *self = g_new0 (DfsRecord, 1);
  self->info.id = g_strdup (folder_name);
  self->info.name = name_of (folder_name);
  self->store = store;
  self->folder = g_build_filename (parent, folder_name, NULL);
  self->staging_lock = -1;
  return self;
}

static const char *
folder_name_of (const DfsRecord *self)
{
  return strrchr (self->folder, '/') + 1;
}

char *
dfs_record_path (const DfsRecord *self, const char *name)
{
  return g_build_filename (self->folder, name, NULL);
}

const char *
dfs_record_serial (const DfsRecord *self)
{
  return strrchr (self->folder, '-') + 1;
}

gboolean
dfs_record_save (const DfsRecord *self, GError **error)
{
  g_autoptr (json_object) json = json_object_new_object ();
  const char *dot = find_generation (self->info.id);
  dfs_json_set_int (json, "version", dot != NULL ? RESTORED_VERSION : FIRST_VERSION);
  if (dot != NULL)
    dfs_json_set_string (json, "generation", dot + 1);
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
  self->is_newer = version > RESTORED_VERSION;
  const char *generation = dfs_json_get_string (json, "generation") ?: "";
  if (version == RESTORED_VERSION && is_serial (generation))
    {
      g_free (self->info.id);
      self->info.id = g_strjoin (".", folder_name_of (self), generation, NULL);
    }
  else if (version != FIRST_VERSION)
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

/* A removal moves an entry to staging and then ends its processes. In between, they can make its
 * old folder again, as with `mkdir -p "$HOME"`. That folder does not count as an entry. */
static gboolean
entry_exists (DfsStore *self, const char *folder_name)
{
  g_autofree char *folder = g_build_filename (self->folder, folder_name, NULL);
  g_autofree char *moved = g_build_filename (self->staging, folder_name, NULL);
  /* In this order, since a removal clears the old folder before the one in staging. */
  return access (moved, F_OK) != 0 && access (folder, F_OK) == 0;
}

static DfsRecord *
fail_deleted (DfsStore *self, const char *name, GError **error)
{
  dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "The %s %s has been deleted", self->noun, name);
  return NULL;
}

static DfsRecord *
load (DfsStore *self, const char *folder_name, GError **error)
{
  g_autoptr (DfsRecord) record = record_new (self, self->folder, folder_name);
  if (record->info.name == NULL)
    return fail_deleted (self, folder_name, error);
  g_autofree char *restore = dfs_record_path (record, RESTORE_FOLDER);
  g_autofree char *committed = g_build_filename (restore, RECORD_FILE, NULL);
  g_autofree char *path = dfs_record_path (record, RECORD_FILE);
  g_autofree char *text = NULL;
  gsize length = 0;
  g_autoptr (GError) failure = NULL;
  record->is_restoring = access (restore, F_OK) == 0;
  if (!(record->is_restoring && g_file_get_contents (committed, &text, &length, NULL))
      && !g_file_get_contents (path, &text, &length, &failure)
      && !g_error_matches (failure, G_FILE_ERROR, G_FILE_ERROR_NOENT))
    {
      dfs_fail (error, DFS_ERROR_NOT_RUN, "Check the state directory", "%s", failure->message);
      return NULL;
    }
  if (text == NULL && !entry_exists (self, folder_name))
    return fail_deleted (self, record->info.name, error);
  /* A restore may have been committed, and have moved its record, since the first look. */
  record->is_restoring |= access (restore, F_OK) == 0;
  g_autoptr (json_object) json = text != NULL ? dfs_json_parse (text, length) : NULL;
  record_fill (record, json);
  return g_steal_pointer (&record);
}

static DfsRecord *
load_by_id (DfsStore *self, const char *id, GError **error)
{
  const char *dot = find_generation (id);
  g_autofree char *folder_name = dot != NULL ? g_strndup (id, dot - id) : g_strdup (id);
  g_autoptr (DfsRecord) record = load (self, folder_name, error);
  if (record == NULL)
    return NULL;
  if (record->is_newer)
    dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Upgrade differentlyfs", "%s", record->info.reason);
  else if (!g_str_equal (record->info.id, id))
    dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "The %s %s has been replaced by a restore",
              self->noun, record->info.name);
  else
    return g_steal_pointer (&record);
  return NULL;
}

static DfsRecord *
load_locked (DfsStore *self, const char *id, DfsFd *out_lock, GCancellable *cancellable,
             GError **error)
{
  g_autoptr (DfsRecord) before = load_by_id (self, id, error);
  if (before == NULL)
    return NULL;
  g_autoptr (GError) failure = NULL;
  *out_lock = dfs_lock_folder (before->folder, cancellable, &failure);
  g_autoptr (DfsRecord) record = load_by_id (self, id, error);
  if (record == NULL || *out_lock >= 0)
    return g_steal_pointer (&record);
  dfs_propagate (error, &failure);
  return NULL;
}

/* Moving a folder to another parent needs write permission on it, so a read-only one gets that for
 * the moment. A missing @from is a success. */
static gboolean
move_if_present (const char *from, const char *to, GError **error)
{
  struct stat status;
  if (lstat (from, &status) != 0)
    return errno == ENOENT || dfs_fail_errno (error, errno, "Cannot move %s", from);
  mode_t mode = status.st_mode & ALLPERMS;
  gboolean opened =
      S_ISDIR (status.st_mode) && !(mode & S_IWUSR) && chmod (from, mode | S_IWUSR) == 0;
  gboolean moved = rename (from, to) == 0 || dfs_fail_errno (error, errno, "Cannot move %s", from);
  if (opened)
    (void) chmod (moved ? to : from, mode);
  return moved;
}

/* Returns: (transfer full): a path in @parent that is not in use, and is named like an entry */
static char *
unused_path (const char *parent)
{
  g_autofree char *serial = dfs_random_id (SERIAL_LENGTH);
  return g_strconcat (parent, "/replaced-", serial, NULL);
}

/* Returns: (transfer full) (element-type utf8): the names in @folder, which need not exist */
static GPtrArray *
list_folder (const char *folder, GError **error)
{
  g_autoptr (GError) failure = NULL;
  g_autoptr (GDir) dir = g_dir_open (folder, 0, &failure);
  if (dir == NULL && !g_error_matches (failure, G_FILE_ERROR, G_FILE_ERROR_NOENT))
    {
      dfs_fail (error, DFS_ERROR_UNAVAILABLE, "Check the state directory", "%s", failure->message);
      return NULL;
    }
  GPtrArray *names = g_ptr_array_new_with_free_func (g_free);
  for (const char *name; dir != NULL && (name = g_dir_read_name (dir)) != NULL;)
    g_ptr_array_add (names, g_strdup (name));
  return names;
}

/* The caller holds the entry's lock. Every step is safe to repeat after a crash. The old processes
 * end first, since they could write to the new files by path. */
static gboolean
finish_restore (const DfsRecord *record, GError **error)
{
  DfsStore *store = record->store;
  if (store->stop != NULL)
    store->stop (record, store->stop_data);
  g_autofree char *restore = dfs_record_path (record, RESTORE_FOLDER);
  g_autofree char *replaced = g_build_filename (restore, REPLACED_FOLDER, NULL);
  g_autoptr (GPtrArray) names = list_folder (restore, error);
  for (guint i = 0; names != NULL && i < names->len; i++)
    {
      const char *name = names->pdata[i];
      if (g_str_equal (name, REPLACED_FOLDER))
        continue;
      g_autofree char *from = g_build_filename (restore, name, NULL);
      g_autofree char *to = dfs_record_path (record, name);
      g_autofree char *aside = unused_path (replaced);
      /* The record is renamed over the old one, so that readers always find one. */
      if ((!g_str_equal (name, RECORD_FILE) && !move_if_present (to, aside, error))
          || !move_if_present (from, to, error))
        return FALSE;
    }
  g_autofree char *leftover = unused_path (store->staging);
  return names != NULL && dfs_make_folder (store->staging, error)
         && move_if_present (restore, leftover, error);
}

DfsRecord *
dfs_store_lock (DfsStore *self, const char *id, DfsFd *out_lock, GCancellable *cancellable,
                GError **error)
{
  g_autoptr (DfsRecord) record = load_locked (self, id, out_lock, cancellable, error);
  if (record == NULL || (record->is_restoring && !finish_restore (record, error)))
    return NULL;
  return g_steal_pointer (&record);
}

DfsRecord *
dfs_store_get (DfsStore *self, const char *id, GError **error)
{
  g_autoptr (DfsRecord) record = load_by_id (self, id, error);
  if (record == NULL || !record->is_restoring)
    return g_steal_pointer (&record);
  g_auto (DfsFd) lock = -1;
  return dfs_store_lock (self, id, &lock, NULL, error);
}

GPtrArray *
dfs_store_list (DfsStore *self, GError **error)
{
  g_autoptr (GPtrArray) names = list_folder (self->folder, error);
  if (names == NULL)
    return NULL;
  GPtrArray *records = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_record_free);
  for (guint i = 0; i < names->len; i++)
    {
      g_autoptr (GError) failure = NULL;
      DfsRecord *record = load (self, names->pdata[i], &failure);
      if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
        continue;
      if (record == NULL)
        {
          record = record_new (self, self->folder, names->pdata[i]);
          record->info.state = DFS_STATE_ERROR;
          record->info.reason = g_strdup (failure->message);
        }
      /* After a crash, the old processes should not run on until the sandbox's next use. */
      g_autoptr (DfsRecord) finished =
          record->is_restoring ? dfs_store_get (self, record->info.id, NULL) : NULL;
      g_ptr_array_add (records, record);
    }
  return records;
}

static gboolean
check_name_is_free (DfsStore *self, const char *name, GError **error)
{
  g_autoptr (GPtrArray) folders = list_folder (self->folder, error);
  for (guint i = 0; folders != NULL && i < folders->len; i++)
    {
      g_autofree char *taken = name_of (folders->pdata[i]);
      if (g_strcmp0 (taken, name) == 0 && entry_exists (self, folders->pdata[i]))
        return dfs_fail (error, DFS_ERROR_EXISTS, NULL, "A %s named %s exists already", self->noun,
                         name);
    }
  return folders != NULL;
}

static DfsRecord *
draft_new (DfsStore *self, const char *name, guint ttl, GCancellable *cancellable, GError **error)
{
  if (!dfs_make_folder (self->staging, error))
    return NULL;
  g_autofree char *serial = dfs_random_id (SERIAL_LENGTH);
  g_autofree char *id = g_strconcat (name, "-", serial, NULL);
  g_autoptr (DfsRecord) record = record_new (self, self->staging, id);
  record->info.state = DFS_STATE_RUNNING;
  record->info.created = dfs_real_time () / G_USEC_PER_SEC;
  record->info.expires = ttl != 0 ? record->info.created + ttl : 0;

  /* Keeps remove_leftovers() away until the new folder has its own lock. */
  g_auto (DfsFd) lock = dfs_lock_folder (self->staging, cancellable, error);
  if (lock < 0 || !dfs_make_folder (record->folder, error))
    return NULL;
  record->staging_lock = dfs_lock_folder (record->folder, cancellable, error);
  return record->staging_lock >= 0 ? g_steal_pointer (&record) : NULL;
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
  return dfs_make_folder (self->folder, error) && check_name_is_free (self, name, error)
             ? draft_new (self, name, ttl, cancellable, error)
             : NULL;
}

DfsRecord *
dfs_store_draft_replacement (const DfsRecord *old, guint ttl, GCancellable *cancellable,
                             GError **error)
{
  DfsRecord *draft = draft_new (old->store, old->info.name, ttl, cancellable, error);
  if (draft == NULL)
    return NULL;
  g_free (draft->info.id);
  draft->info.id = g_strjoin (".", folder_name_of (old), dfs_record_serial (draft), NULL);
  return draft;
}

static gboolean
move_to (DfsRecord *record, const char *parent, const char *name, GError **error)
{
  g_autofree char *target = g_build_filename (parent, name, NULL);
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
  g_auto (DfsFd) lock = dfs_lock_folder (self->staging, cancellable, error);
  if (lock < 0 || !check_name_is_free (self, draft->info.name, error)
      || !move_to (draft, self->folder, draft->info.id, error))
    return FALSE;
  dfs_fd_clear (&draft->staging_lock);
  return TRUE;
}

/* Returns: (transfer full) (nullable): an entry in staging that no process is working on */
static DfsRecord *
claim_leftover (DfsStore *self, const char *folder_name)
{
  g_auto (DfsFd) lock = dfs_lock_folder (self->staging, NULL, NULL);
  g_autoptr (DfsRecord) record = record_new (self, self->staging, folder_name);
  g_auto (DfsFd) fd = open (record->folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (record->info.name == NULL || lock < 0 || fd < 0 || flock (fd, LOCK_EX | LOCK_NB) != 0)
    return NULL;
  record->staging_lock = g_steal_fd (&fd);
  return g_steal_pointer (&record);
}

/* Ends the processes of an entry in staging, and removes its old folder if they have made that
 * again. Freeing @record then removes the rest. */
static void
stop_entry (DfsStore *self, const DfsRecord *record)
{
  if (self->stop != NULL)
    self->stop (record, self->stop_data);
  g_autofree char *old_folder = g_build_filename (self->folder, folder_name_of (record), NULL);
  if (access (old_folder, F_OK) == 0)
    remove_folder (old_folder);
}

static void
remove_leftovers (DfsStore *self)
{
  g_autoptr (GPtrArray) names = list_folder (self->staging, NULL);
  for (guint i = 0; names != NULL && i < names->len; i++)
    {
      g_autoptr (DfsRecord) record = claim_leftover (self, names->pdata[i]);
      if (record != NULL)
        stop_entry (self, record);
    }
}

gboolean
dfs_store_replace (const DfsRecord *old, DfsRecord *draft, GCancellable *cancellable,
                   GError **error)
{
  g_autofree char *replaced = dfs_record_path (draft, REPLACED_FOLDER);
  if (!dfs_make_folder (replaced, error) || !dfs_record_save (draft, error))
    return FALSE;
  g_auto (DfsFd) lock = -1;
  g_autoptr (DfsRecord) record =
      dfs_store_lock (old->store, old->info.id, &lock, cancellable, error);
  if (record == NULL || !move_to (draft, record->folder, RESTORE_FOLDER, error))
    return FALSE;
  dfs_fd_clear (&draft->staging_lock);
  if (!finish_restore (record, error))
    return FALSE;
  dfs_fd_clear (&lock);
  remove_leftovers (old->store);
  return TRUE;
}

gboolean
dfs_store_remove (DfsStore *self, const char *id, GCancellable *cancellable, GError **error)
{
  g_auto (DfsFd) lock = -1;
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsRecord) record = load_locked (self, id, &lock, cancellable, &failure);
  if (record == NULL)
    return dfs_error_is (failure, DFS_ERROR_NOT_FOUND) || dfs_propagate (error, &failure);
  if (!dfs_make_folder (self->staging, error)
      || !move_to (record, self->staging, folder_name_of (record), error))
    return FALSE;
  record->staging_lock = g_steal_fd (&lock);
  stop_entry (self, record);
  remove_leftovers (self);
  return TRUE;
}
