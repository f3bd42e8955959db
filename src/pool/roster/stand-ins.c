#include "pool/roster/stand-ins.h"

#include <sys/file.h>

enum
{
  NAME_DIGITS = 12,
  LATE_SECONDS = 900, /* for which a request may still take effect, or show in a list */
};

static DfsNotes *
open_notes (const DfsPoolContext *context)
{
  g_autofree char *subject =
      g_build_filename ("stand-in", context->adapter->name, context->name, NULL);
  return dfs_notes_new (context->provider->state_dir, subject);
}

static DfsFd
take_lock (const DfsPoolContext *context, int kind, gint64 deadline, GCancellable *cancellable,
           GError **error)
{
  g_autofree char *folder =
      g_build_filename (context->provider->state_dir, "locks", "v1", "restore",
                        context->adapter->name, context->name, NULL);
  return dfs_make_folder (folder, error)
             ? dfs_lock_folder_until (folder, kind, deadline, cancellable, error)
             : -1;
}

DfsFd
dfs_stand_ins_lock (const DfsPoolContext *context, GCancellable *cancellable, GError **error)
{
  return take_lock (context, LOCK_SH, DFS_FOREVER, cancellable, error);
}

char *
dfs_stand_ins_announce (const DfsPoolContext *context, const DfsSandboxInfo *old, GError **error)
{
  g_autoptr (DfsNotes) notes = open_notes (context);
  g_autofree char *digits = dfs_random_id (NAME_DIGITS);
  g_autofree char *stand_in = g_strdup_printf ("%.18s-restore-%s", old->name, digits);
  g_autoptr (json_object) note = json_object_new_object ();
  dfs_json_set_string (note, "name", old->name);
  dfs_json_set_string (note, "old", old->id);
  dfs_json_set_string (note, "installation", context->provider->config->installation);
  dfs_json_set_int (note, "begun", dfs_real_time () / G_USEC_PER_SEC);
  return dfs_notes_write (notes, stand_in, note, error) ? g_steal_pointer (&stand_in) : NULL;
}

static json_object *
read_note (const DfsPoolContext *context, DfsNotes *notes, const char *stand_in)
{
  g_autoptr (json_object) note = dfs_notes_read (notes, stand_in);
  return dfs_json_get_string (note, "name") != NULL && dfs_json_get_string (note, "old") != NULL
                 && g_strcmp0 (dfs_json_get_string (note, "installation"),
                               context->provider->config->installation)
                        == 0
             ? g_steal_pointer (&note)
             : NULL;
}

static void
set_flag (const DfsPoolContext *context, const char *stand_in, const char *key, gboolean value)
{
  g_autoptr (DfsNotes) notes = open_notes (context);
  g_autoptr (json_object) note = read_note (context, notes, stand_in);
  if (note == NULL)
    return;
  dfs_json_set_bool (note, key, value);
  dfs_notes_write (notes, stand_in, note, NULL);
}

void
dfs_stand_ins_set_deleting (const DfsPoolContext *context, const char *stand_in, gboolean deleting)
{
  set_flag (context, stand_in, "deleting", deleting);
}

void
dfs_stand_ins_promote (const DfsPoolContext *context, const char *stand_in)
{
  set_flag (context, stand_in, "promoted", TRUE);
}

void
dfs_stand_ins_forget (const DfsPoolContext *context, const char *stand_in)
{
  g_autoptr (DfsNotes) notes = open_notes (context);
  dfs_notes_remove (notes, stand_in);
}

char *
dfs_stand_ins_find (const DfsPoolContext *context, const char *name, gboolean promoted_only)
{
  g_autoptr (DfsNotes) notes = open_notes (context);
  g_auto (GStrv) stand_ins = dfs_notes_list (notes);
  for (char **stand_in = stand_ins; *stand_in != NULL; stand_in++)
    {
      g_autoptr (json_object) note = read_note (context, notes, *stand_in);
      if (g_strcmp0 (dfs_json_get_string (note, "name"), name) == 0
          && (!promoted_only || dfs_json_get_bool (note, "promoted")))
        return g_strdup (*stand_in);
    }
  return NULL;
}

static gboolean
is_recent (json_object *note)
{
  return dfs_json_get_int (note, "begun", 0) + LATE_SECONDS >= dfs_real_time () / G_USEC_PER_SEC;
}

static DfsSandboxInfo *
find_listed (GPtrArray *infos, const char *name)
{
  for (guint i = 0; i < infos->len; i++)
    {
      DfsSandboxInfo *info = infos->pdata[i];
      if (info->state != DFS_STATE_GONE && g_str_equal (info->name, name))
        return info;
    }
  return NULL;
}

/* A list may lag, so nothing is deleted on its word. If there is no answer, the state is undecided.
 */
static DfsState
ask_state (const DfsPoolContext *context, const char *id, GCancellable *cancellable)
{
  g_autoptr (DfsSandboxInfo) info = dfs_context_ask (context, id, cancellable, NULL);
  return info != NULL ? info->state : DFS_STATE_PROVISIONING;
}

static gboolean
destroy (const DfsPoolContext *context, DfsSandboxInfo *info, GCancellable *cancellable)
{
  if (!context->adapter->destroy (context->provider, info->id, cancellable, NULL))
    return FALSE;
  info->state = DFS_STATE_GONE;
  return TRUE;
}

/* Keeps the old sandbox if it is there, else the new one if that was finished, else the stand-in.
 * Returns whether it is the last. */
static gboolean
finish_restore (const DfsPoolContext *context, json_object *note, DfsSandboxInfo *stand_in,
                DfsSandboxInfo *namesake, GCancellable *cancellable)
{
  const char *old = dfs_json_get_string (note, "old");
  DfsState state = ask_state (context, old, cancellable);
  /* Its delete may be on its way, and must not leave us with neither. */
  if (state != DFS_STATE_GONE && dfs_json_get_bool (note, "deleting") && is_recent (note))
    state = context->adapter->destroy (context->provider, old, cancellable, NULL)
                ? DFS_STATE_GONE
                : DFS_STATE_PROVISIONING;
  if (state == DFS_STATE_GONE && namesake != NULL)
    {
      state = g_str_equal (namesake->id, old) ? DFS_STATE_GONE
                                              : ask_state (context, namesake->id, cancellable);
      if (state == DFS_STATE_ERROR)
        state = destroy (context, namesake, cancellable) ? DFS_STATE_GONE : DFS_STATE_PROVISIONING;
      if (state == DFS_STATE_GONE)
        namesake->state = DFS_STATE_GONE;
    }
  if (state == DFS_STATE_GONE)
    dfs_stand_ins_promote (context, stand_in->name);
  else if (state != DFS_STATE_PROVISIONING && destroy (context, stand_in, cancellable))
    dfs_stand_ins_forget (context, stand_in->name);
  return state == DFS_STATE_GONE;
}

static void
rename_listed (DfsSandboxInfo *info, const char *name)
{
  g_free (info->name);
  info->name = g_strdup (name);
}

void
dfs_stand_ins_resolve (const DfsPoolContext *context, GPtrArray *infos, GCancellable *cancellable)
{
  g_autoptr (DfsNotes) notes = open_notes (context);
  g_auto (GStrv) keys = dfs_notes_list (notes);
  g_auto (DfsFd) none_runs = *keys != NULL ? take_lock (context, LOCK_EX, 0, NULL, NULL) : -1;
  for (char **key = keys; *key != NULL; key++)
    {
      g_autoptr (json_object) note = read_note (context, notes, *key);
      if (note == NULL)
        continue;
      const char *name = dfs_json_get_string (note, "name");
      DfsSandboxInfo *stand_in = find_listed (infos, *key);
      DfsSandboxInfo *namesake = find_listed (infos, name);
      gboolean promoted = dfs_json_get_bool (note, "promoted");
      if (stand_in == NULL)
        {
          if (none_runs >= 0 && !promoted && !is_recent (note))
            dfs_notes_remove (notes, *key);
        }
      else if (promoted
               || (none_runs >= 0
                   && finish_restore (context, note, stand_in, namesake, cancellable)))
        {
          /* One that was made elsewhere since must not be hidden, or nobody would delete it. */
          if (namesake != NULL)
            rename_listed (namesake, *key);
          rename_listed (stand_in, name);
        }
      else
        stand_in->state = DFS_STATE_GONE;
    }
}
