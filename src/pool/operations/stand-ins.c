#include "pool/operations/stand-ins.h"

enum
{
  NAME_DIGITS = 12,
  LATE_SECONDS = 900, /* for which a request may still take effect, or show in a list */
};

static const char *const stage_names[] = { "spare", "replacing", "promoted", "discarded" };

static gboolean
is_at (json_object *entry, DfsStandInStage stage)
{
  return g_strcmp0 (dfs_json_get_string (entry, "stage"), stage_names[stage]) == 0;
}

char *
dfs_stand_ins_add (DfsProvider *provider, const DfsSandboxInfo *old, GError **error)
{
  g_autofree char *digits = dfs_random_id (NAME_DIGITS);
  g_autofree char *stand_in = g_strdup_printf ("%.18s-restore-%s", old->name, digits);
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_edit (provider, old->name);
  if (dfs_sandbox_record_get (record, DFS_MEMBER_STAND_INS) == NULL)
    dfs_sandbox_record_set (record, DFS_MEMBER_STAND_INS, json_object_new_object ());
  json_object *entry =
      dfs_json_add_object (dfs_sandbox_record_get (record, DFS_MEMBER_STAND_INS), stand_in);
  dfs_json_set_string (entry, "old", old->id);
  dfs_json_set_int (entry, "begun", dfs_real_time () / G_USEC_PER_SEC);
  dfs_json_set_string (entry, "stage", stage_names[DFS_STAND_IN_SPARE]);
  return dfs_sandbox_record_save (record, error) ? g_steal_pointer (&stand_in) : NULL;
}

/* With no @stand_in it sets all of them, and ends the restore too. */
void
dfs_stand_ins_set_stage (DfsProvider *provider, const char *name, const char *stand_in,
                         DfsStandInStage stage)
{
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_edit (provider, name);
  json_object *entries = dfs_sandbox_record_get (record, DFS_MEMBER_STAND_INS);
  if (entries == NULL && dfs_sandbox_record_get (record, DFS_MEMBER_RESTORING) == NULL)
    return;
  if (entries != NULL)
    {
      json_object_object_foreach (entries, key, entry)
      {
        if (json_object_is_type (entry, json_type_object)
            && (stand_in == NULL || g_str_equal (key, stand_in)))
          dfs_json_set_string (entry, "stage", stage_names[stage]);
      }
    }
  if (stand_in == NULL)
    dfs_sandbox_record_set (record, DFS_MEMBER_RESTORING, NULL);
  dfs_sandbox_record_save (record, NULL);
}

void
dfs_stand_ins_discard_all (DfsProvider *provider, const char *name)
{
  dfs_stand_ins_set_stage (provider, name, NULL, DFS_STAND_IN_DISCARDED);
}

char *
dfs_stand_ins_find_promoted (DfsProvider *provider, const char *name)
{
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_read (provider, name);
  json_object *entries = dfs_sandbox_record_get (record, DFS_MEMBER_STAND_INS);
  if (entries == NULL)
    return NULL;
  json_object_object_foreach (entries, key, entry)
  {
    if (is_at (entry, DFS_STAND_IN_PROMOTED))
      return g_strdup (key);
  }
  return NULL;
}

static void
remove_entry (DfsProvider *provider, const char *name, const char *stand_in)
{
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_edit (provider, name);
  json_object *entries = dfs_sandbox_record_get (record, DFS_MEMBER_STAND_INS);
  if (entries == NULL)
    return;
  json_object_object_del (entries, stand_in);
  if (json_object_object_length (entries) == 0)
    dfs_sandbox_record_set (record, DFS_MEMBER_STAND_INS, NULL);
  dfs_sandbox_record_save (record, NULL);
}

void
dfs_stand_ins_forget_promoted (DfsProvider *provider, const char *name)
{
  g_autofree char *stand_in = dfs_stand_ins_find_promoted (provider, name);
  if (stand_in != NULL)
    remove_entry (provider, name, stand_in);
}

static gboolean
is_recent (json_object *entry)
{
  return dfs_json_get_int (entry, "begun", 0) >= dfs_real_time () / G_USEC_PER_SEC - LATE_SECONDS;
}

/* One pass over a list. */
typedef struct
{
  const DfsPoolContext *context;
  GHashTable *listed; /* name to DfsSandboxInfo */
  DfsDeleteFunc delete;
  GCancellable *cancellable;
} Pass;

/* A list may lag, so ask before deleting anything. With no answer, the state counts as unsettled.
 */
static DfsState
ask_state (const Pass *pass, const char *id)
{
  g_autoptr (DfsSandboxInfo) info =
      dfs_provider_ask (pass->context->provider, id, pass->cancellable, NULL);
  return info != NULL ? info->state : DFS_STATE_PROVISIONING;
}

static DfsState
try_to_delete (const Pass *pass, const char *id)
{
  return pass->delete (pass->context, id, pass->cancellable, NULL) ? DFS_STATE_GONE
                                                                   : DFS_STATE_PROVISIONING;
}

/* Keeps the old sandbox if it is there, else the new one if that was finished, else the stand-in.
 * Returns whether it keeps the stand-in. */
static gboolean
finish_restore (const Pass *pass, const char *name, json_object *entry,
                const DfsSandboxInfo *stand_in, DfsSandboxInfo *namesake)
{
  const char *old = dfs_json_get_string (entry, "old");
  DfsState state = ask_state (pass, old);
  /* Its delete may still arrive, and must not leave us with neither sandbox. */
  if (state != DFS_STATE_GONE && is_at (entry, DFS_STAND_IN_REPLACING) && is_recent (entry))
    state = try_to_delete (pass, old);
  if (state == DFS_STATE_GONE && namesake != NULL)
    {
      state = g_str_equal (namesake->id, old) ? DFS_STATE_GONE : ask_state (pass, namesake->id);
      if (state == DFS_STATE_ERROR)
        state = try_to_delete (pass, namesake->id);
      if (state == DFS_STATE_GONE)
        namesake->state = DFS_STATE_GONE;
    }
  DfsProvider *provider = pass->context->provider;
  if (state == DFS_STATE_GONE)
    dfs_stand_ins_set_stage (provider, name, stand_in->name, DFS_STAND_IN_PROMOTED);
  else if (state != DFS_STATE_PROVISIONING && try_to_delete (pass, stand_in->id) == DFS_STATE_GONE)
    dfs_stand_ins_set_stage (provider, name, stand_in->name, DFS_STAND_IN_DISCARDED);
  return state == DFS_STATE_GONE;
}

static void
rename_listed (DfsSandboxInfo *info, const char *name)
{
  g_free (info->name);
  info->name = g_strdup (name);
}

static void
resolve_one (const Pass *pass, const char *name, const char *key, json_object *entry)
{
  DfsProvider *provider = pass->context->provider;
  DfsSandboxInfo *stand_in = g_hash_table_lookup (pass->listed, key);
  DfsSandboxInfo *namesake = g_hash_table_lookup (pass->listed, name);
  gboolean promoted = is_at (entry, DFS_STAND_IN_PROMOTED);
  g_auto (DfsFileLock) lock = DFS_NO_LOCK;
  if (!promoted && (stand_in != NULL || !is_recent (entry))
      && dfs_file_lock_take (&lock, provider, name, DFS_LOCK_OPERATION, LOCK_EX, 0, NULL, NULL))
    {
      /* Its restore may have ended since the record was read. */
      g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_read (provider, name);
      json_object *now = dfs_json_get (dfs_sandbox_record_get (record, DFS_MEMBER_STAND_INS), key,
                                       json_type_object);
      if (is_at (now, DFS_STAND_IN_PROMOTED))
        promoted = TRUE;
      else if (stand_in == NULL)
        remove_entry (provider, name, key);
      else if (is_at (now, DFS_STAND_IN_DISCARDED))
        try_to_delete (pass, stand_in->id);
      else if (dfs_json_get_string (now, "old") != NULL)
        promoted = finish_restore (pass, name, now, stand_in, namesake);
    }
  if (stand_in != NULL && !promoted)
    stand_in->state = DFS_STATE_GONE;
  else if (stand_in != NULL)
    {
      /* One that was made elsewhere since must not be hidden, or nobody would delete it. */
      if (namesake != NULL)
        rename_listed (namesake, key);
      rename_listed (stand_in, name);
    }
}

void
dfs_stand_ins_resolve (const DfsPoolContext *context, GPtrArray *infos, DfsDeleteFunc delete,
                       GCancellable *cancellable)
{
  g_autoptr (GHashTable) listed = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  for (guint i = 0; i < infos->len; i++)
    {
      DfsSandboxInfo *info = infos->pdata[i];
      if (info->state != DFS_STATE_GONE)
        g_hash_table_insert (listed, g_strdup (info->name), info);
    }
  const Pass pass = { context, listed, delete, cancellable };
  g_autoptr (GPtrArray) records = dfs_sandbox_records_read (context->provider);
  for (guint i = 0; i < records->len; i++)
    {
      json_object *entries = dfs_sandbox_record_get (records->pdata[i], DFS_MEMBER_STAND_INS);
      if (entries == NULL)
        continue;
      json_object_object_foreach (entries, key, entry)
      {
        resolve_one (&pass, dfs_sandbox_record_get_name (records->pdata[i]), key, entry);
      }
    }
}
