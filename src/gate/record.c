#include "gate/record.h"

#include "gate/locks.h"

#define EDIT_TIMEOUT DFS_SECONDS (30)

enum
{
  MAX_EARLIER_IDS = 16,
};

typedef enum
{
  KEPT_BY_RESTORE = 1 << 0,
  KEPT_BY_FORK = 1 << 1,
  KEPT_WITH_NAME = 1 << 2, /* it is not about one id, so it outlives the sandbox */
} Rule;

/* A member with no rule ends with the id. A sandbox that is made from a snapshot inherits none. */
static const struct
{
  const char *key;
  json_type type;
  Rule rules;
} members[] = {
  [DFS_MEMBER_ID] = { "id", json_type_string, 0 },
  [DFS_MEMBER_EARLIER_IDS] = { "earlier_ids", json_type_array, KEPT_BY_RESTORE },
  [DFS_MEMBER_LAST_CHANGE] = { "last_change", json_type_object, KEPT_BY_RESTORE },
  [DFS_MEMBER_TTL_END] = { "ttl_end", json_type_int, KEPT_BY_RESTORE },
  [DFS_MEMBER_ORIGIN] = { "origin", json_type_string, 0 },
  [DFS_MEMBER_IDLE] = { "idle", json_type_boolean, 0 },
  [DFS_MEMBER_RESTORING] = { "restoring", json_type_string, 0 },
  [DFS_MEMBER_ATTACHED] = { "attached", json_type_object, 0 },
  [DFS_MEMBER_DETACHED_IDS] = { "detached_ids", json_type_array, KEPT_WITH_NAME },
  [DFS_MEMBER_STAND_INS] = { "stand_ins", json_type_object, KEPT_WITH_NAME },
  [DFS_MEMBER_DELETING] = { "deleting", json_type_boolean, 0 },
  [DFS_MEMBER_LOST] = { "lost", json_type_object, KEPT_WITH_NAME },
  [DFS_MEMBER_REPORTED_STOP] = { "reported_stop", json_type_int, 0 },
  [DFS_MEMBER_INHERITED] = { "inherited", json_type_object, KEPT_WITH_NAME },
  [DFS_MEMBER_REVERSES] = { "reverses", json_type_array, KEPT_BY_RESTORE },
  [DFS_MEMBER_PROXY_PORT] = { "proxy_port", json_type_int, KEPT_BY_RESTORE },
  [DFS_MEMBER_PULLED] = { "pulled", json_type_object, KEPT_BY_RESTORE },
  [DFS_MEMBER_TRUST_GIT] = { "trust_git", json_type_boolean, KEPT_BY_RESTORE },
  [DFS_MEMBER_GIT_SETTINGS] = { "git_settings", json_type_object, KEPT_BY_RESTORE | KEPT_BY_FORK },
  [DFS_MEMBER_NETWORK] = { "network", json_type_string, 0 },
  [DFS_MEMBER_ALLOWED_HOSTS] = { "allowed_hosts", json_type_array, KEPT_BY_RESTORE | KEPT_BY_FORK },
  [DFS_MEMBER_DISALLOWED_HOSTS] = { "disallowed_hosts", json_type_array,
                                    KEPT_BY_RESTORE | KEPT_BY_FORK },
  [DFS_MEMBER_GATEWAYS] = { "gateways", json_type_array, KEPT_BY_RESTORE | KEPT_BY_FORK },
  [DFS_MEMBER_PROXY_SEED] = { "proxy_seed", json_type_string, KEPT_BY_RESTORE },
  [DFS_MEMBER_PROBE] = { "probe", json_type_object, 0 },
};

struct DfsSandboxRecord
{
  DfsNotes *folder;
  char *name;
  json_object *json;
  DfsFileLock lock;
  GError *lock_failure;
};

static DfsNotes *
open_folder (DfsProvider *provider, const char *pool)
{
  g_autofree char *subject = g_build_filename ("sandboxes", provider->adapter->name,
                                               provider->config->installation, pool, NULL);
  return dfs_notes_new (provider->state_dir, subject);
}

static DfsSandboxRecord *
read_in_pool (DfsProvider *provider, const char *pool, const char *name)
{
  DfsSandboxRecord *self = g_new (DfsSandboxRecord, 1);
  *self = (DfsSandboxRecord){ open_folder (provider, pool), g_strdup (name), .lock = DFS_NO_LOCK };
  self->json = dfs_name_is_valid (name) ? dfs_notes_read (self->folder, name) : NULL;
  if (self->json == NULL)
    self->json = json_object_new_object ();
  json_object_object_del (self->json, "version");
  return self;
}

DfsSandboxRecord *
dfs_sandbox_record_read (DfsProvider *provider, const char *name)
{
  return read_in_pool (provider, provider->config->name, name);
}

DfsSandboxRecord *
dfs_sandbox_record_edit (DfsProvider *provider, const char *name)
{
  DfsFileLock lock = DFS_NO_LOCK;
  GError *failure = NULL;
  dfs_file_lock_take (&lock, provider, name, DFS_LOCK_RECORD, LOCK_EX, EDIT_TIMEOUT, NULL,
                      &failure);
  DfsSandboxRecord *self = dfs_sandbox_record_read (provider, name);
  self->lock = lock;
  self->lock_failure = failure;
  return self;
}

gboolean
dfs_sandbox_record_save (DfsSandboxRecord *self, GError **error)
{
  g_autoptr (GError) failure = self->lock_failure ? g_error_copy (self->lock_failure) : NULL;
  if (failure == NULL && dfs_notes_check_version (self->folder, self->name, &failure))
    {
      if (json_object_object_length (self->json) == 0)
        dfs_notes_remove (self->folder, self->name);
      else
        dfs_notes_write (self->folder, self->name, self->json, &failure);
    }
  return failure == NULL
         || dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Check the state directory",
                      "Cannot write the record of %s: %s", self->name, failure->message);
}

void
dfs_sandbox_record_free (DfsSandboxRecord *self)
{
  dfs_fd_clear (&self->lock);
  dfs_notes_free (self->folder);
  json_object_put (self->json);
  g_clear_error (&self->lock_failure);
  g_free (self->name);
  g_free (self);
}

GPtrArray *
dfs_sandbox_records_read (DfsProvider *provider)
{
  GPtrArray *all = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_record_free);
  g_autoptr (DfsNotes) folder = open_folder (provider, provider->config->name);
  g_auto (GStrv) names = dfs_notes_list (folder);
  for (char **name = names; *name != NULL; name++)
    g_ptr_array_add (all, dfs_sandbox_record_read (provider, *name));
  return all;
}

const char *
dfs_sandbox_record_get_name (DfsSandboxRecord *self)
{
  return self->name;
}

json_object *
dfs_sandbox_record_get (DfsSandboxRecord *self, DfsMember member)
{
  return dfs_json_get (self->json, members[member].key, members[member].type);
}

const char *
dfs_sandbox_record_get_string (DfsSandboxRecord *self, DfsMember member)
{
  return dfs_json_get_string (self->json, members[member].key);
}

gboolean
dfs_sandbox_record_lists (DfsSandboxRecord *self, DfsMember member, const char *text)
{
  json_object *array = dfs_sandbox_record_get (self, member);
  for (gsize i = 0; text != NULL && i < dfs_json_length (array); i++)
    if (g_strcmp0 (json_object_get_string (json_object_array_get_idx (array, i)), text) == 0)
      return TRUE;
  return FALSE;
}

void
dfs_sandbox_record_set (DfsSandboxRecord *self, DfsMember member, json_object *value)
{
  g_assert (value == NULL || json_object_is_type (value, members[member].type));
  if (value != NULL)
    json_object_object_add (self->json, members[member].key, value);
  else
    json_object_object_del (self->json, members[member].key);
}

void
dfs_sandbox_record_append (DfsSandboxRecord *self, DfsMember member, const char *text)
{
  if (dfs_sandbox_record_get (self, member) == NULL)
    dfs_sandbox_record_set (self, member, json_object_new_array ());
  if (!dfs_sandbox_record_lists (self, member, text))
    json_object_array_add (dfs_sandbox_record_get (self, member), json_object_new_string (text));
}

gboolean
dfs_sandbox_record_is_about (DfsSandboxRecord *self, const char *id)
{
  return id != NULL && g_strcmp0 (dfs_sandbox_record_get_string (self, DFS_MEMBER_ID), id) == 0;
}

static void
copy_members (json_object *from, json_object *to, Rule rules)
{
  for (gsize i = 0; i < G_N_ELEMENTS (members); i++)
    {
      json_object *value = dfs_json_get (from, members[i].key, members[i].type);
      if (value != NULL && (members[i].rules & rules) != 0)
        json_object_object_add (to, members[i].key, json_object_get (value));
    }
}

static void
change_id (DfsSandboxRecord *self, const char *id, Rule kept)
{
  g_autoptr (json_object) old = self->json;
  self->json = json_object_new_object ();
  if (id != NULL)
    dfs_sandbox_record_set (self, DFS_MEMBER_ID, json_object_new_string (id));
  copy_members (old, self->json, kept);
}

void
dfs_sandbox_record_assign (DfsSandboxRecord *self, const char *id)
{
  if (!dfs_sandbox_record_is_about (self, id))
    change_id (self, id, KEPT_WITH_NAME);
}

void
dfs_sandbox_record_end (DfsSandboxRecord *self)
{
  const char *id = dfs_sandbox_record_get_string (self, DFS_MEMBER_ID);
  if (id != NULL && dfs_sandbox_record_get (self, DFS_MEMBER_DELETING) == NULL
      && dfs_sandbox_record_get (self, DFS_MEMBER_ATTACHED) == NULL)
    {
      gint64 now = dfs_real_time () / G_USEC_PER_SEC;
      gint64 ttl_end = json_object_get_int64 (dfs_sandbox_record_get (self, DFS_MEMBER_TTL_END));
      json_object *lost = json_object_new_object ();
      dfs_json_set_string (lost, "id", id);
      dfs_json_set_int (lost, "time", now);
      dfs_json_set_bool (lost, "expired",
                         ttl_end != 0 && ttl_end <= now + DFS_EXPIRY_SLACK_SECONDS);
      dfs_sandbox_record_set (self, DFS_MEMBER_LOST, lost);
    }
  dfs_sandbox_record_assign (self, NULL);
}

void
dfs_sandbox_record_restore (DfsSandboxRecord *self, const char *id)
{
  const char *old_id = dfs_sandbox_record_get_string (self, DFS_MEMBER_ID);
  if (old_id != NULL && !g_str_equal (old_id, id))
    dfs_sandbox_record_append (self, DFS_MEMBER_EARLIER_IDS, old_id);
  json_object *earlier = dfs_sandbox_record_get (self, DFS_MEMBER_EARLIER_IDS);
  if (dfs_json_length (earlier) > MAX_EARLIER_IDS)
    json_object_array_del_idx (earlier, 0, 1);
  json_object *snapshot = json_object_get (dfs_sandbox_record_get (self, DFS_MEMBER_RESTORING));
  change_id (self, id, KEPT_WITH_NAME | KEPT_BY_RESTORE);
  dfs_sandbox_record_set (self, DFS_MEMBER_ORIGIN, snapshot);
}

void
dfs_sandbox_record_fork (DfsSandboxRecord *self, DfsSandboxRecord *source)
{
  copy_members (source->json, self->json, KEPT_BY_FORK);
}

void
dfs_sandbox_record_note_change (DfsSandboxRecord *self, const DfsSandboxInfo *info)
{
  json_object *change = json_object_new_object ();
  dfs_json_set_int (change, "time",
                    MAX (dfs_real_time (), dfs_sandbox_record_get_change_time (self) + 1));
  dfs_json_set_string (change, "state", dfs_state_name (info->state));
  dfs_json_set_int (change, "expires", info->expires);
  dfs_sandbox_record_set (self, DFS_MEMBER_LAST_CHANGE, change);
}

gint64
dfs_sandbox_record_get_change_time (DfsSandboxRecord *self)
{
  return dfs_json_get_int (dfs_sandbox_record_get (self, DFS_MEMBER_LAST_CHANGE), "time", 0);
}

gboolean
dfs_sandbox_record_agrees (DfsSandboxRecord *self, const DfsSandboxInfo *info)
{
  json_object *change = dfs_sandbox_record_get (self, DFS_MEMBER_LAST_CHANGE);
  gint64 expires = dfs_json_get_int (change, "expires", 0);
  return dfs_sandbox_record_is_about (self, info->id)
         && g_strcmp0 (dfs_json_get_string (change, "state"), dfs_state_name (info->state)) == 0
         && expires >= info->expires - DFS_EXPIRY_SLACK_SECONDS
         && expires <= info->expires + DFS_EXPIRY_SLACK_SECONDS;
}

static json_object *
load_in_pool (DfsProvider *provider, const char *pool, const char *name, const char *id,
              DfsMember member)
{
  g_autoptr (DfsSandboxRecord) self = read_in_pool (provider, pool, name);
  return dfs_sandbox_record_is_about (self, id)
             ? json_object_get (dfs_sandbox_record_get (self, member))
             : NULL;
}

json_object *
dfs_member_load (DfsProvider *provider, const char *name, const char *id, DfsMember member)
{
  return load_in_pool (provider, provider->config->name, name, id, member);
}

gboolean
dfs_member_store (DfsProvider *provider, const char *name, const char *id, DfsMember member,
                  json_object *value, GError **error)
{
  g_autoptr (DfsSandboxRecord) self = dfs_sandbox_record_edit (provider, name);
  if (dfs_sandbox_record_get (self, DFS_MEMBER_ID) == NULL)
    dfs_sandbox_record_assign (self, id);
  dfs_sandbox_record_set (self, member, value);
  if (!dfs_sandbox_record_is_about (self, id))
    return dfs_fail (error, DFS_ERROR_INVALID_STATE, "Try again",
                     "Sandbox %s is being created, or was replaced", name);
  return dfs_sandbox_record_save (self, error);
}

gint64
dfs_member_load_ttl_end (DfsProvider *provider, const char *name, const char *id)
{
  g_autoptr (json_object) end = dfs_member_load (provider, name, id, DFS_MEMBER_TTL_END);
  g_autoptr (DfsNotes) parent = open_folder (provider, NULL);
  g_autoptr (GDir) pools = end == NULL ? g_dir_open (dfs_notes_get_path (parent), 0, NULL) : NULL;
  for (const char *pool; end == NULL && pools != NULL && (pool = g_dir_read_name (pools)) != NULL;)
    end = load_in_pool (provider, pool, name, id, DFS_MEMBER_TTL_END);
  return json_object_get_int64 (end);
}

/* A restore saves the new id before it releases its lock, so look at the lock first. */
gboolean
dfs_sandbox_record_is_replaced (DfsProvider *provider, const char *name, const char *id)
{
  if (dfs_file_lock_is_held (provider, name, DFS_LOCK_RESTORE))
    return TRUE;
  g_autoptr (DfsSandboxRecord) self = dfs_sandbox_record_read (provider, name);
  return dfs_sandbox_record_lists (self, DFS_MEMBER_EARLIER_IDS, id);
}

void
dfs_sandbox_record_forget (DfsProvider *provider, const char *name, const char *id)
{
  g_autoptr (DfsSandboxRecord) self = dfs_sandbox_record_edit (provider, name);
  if (dfs_sandbox_record_get (self, DFS_MEMBER_ID) != NULL
      && (!dfs_sandbox_record_is_about (self, id)
          || dfs_sandbox_record_get (self, DFS_MEMBER_RESTORING) != NULL))
    return;
  dfs_sandbox_record_end (self);
  dfs_sandbox_record_save (self, NULL);
  dfs_fd_clear (&self->lock);
  dfs_file_locks_remove (provider, name);
}
