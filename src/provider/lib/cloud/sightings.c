#include "provider/lib/cloud/sightings.h"

#include "base/wait.h"

/* Until a sighting is this old, a list that agrees with it may still be showing an earlier time. */
#define LONGEST_LAG_SECONDS 180

struct DfsSightings
{
  DfsNotes *notes; /* nullable */
  GMutex lock;
  GHashTable *by_id; /* lock; JSON text as in a note. Stays empty if there are notes. */
};

DfsSightings *
dfs_sightings_new (DfsNotes *notes)
{
  DfsSightings *self = g_new0 (DfsSightings, 1);
  self->notes = notes;
  g_mutex_init (&self->lock);
  self->by_id = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  return self;
}

void
dfs_sightings_free (DfsSightings *self)
{
  g_hash_table_unref (self->by_id);
  g_mutex_clear (&self->lock);
  g_free (self);
}

static json_object *
load (DfsSightings *self, const char *id)
{
  if (self->notes != NULL)
    return dfs_notes_read (self->notes, id);
  DFS_LOCK (&self->lock);
  const char *text = g_hash_table_lookup (self->by_id, id);
  return text != NULL ? dfs_json_parse (text, strlen (text)) : NULL;
}

static void
store (DfsSightings *self, const char *id, json_object *sighting)
{
  if (self->notes != NULL)
    {
      /* Without the note, the list is only late. */
      g_autoptr (GError) failure = NULL;
      if (!dfs_notes_write (self->notes, id, sighting, &failure))
        g_debug ("%s", failure->message);
      return;
    }
  DFS_LOCK (&self->lock);
  g_hash_table_insert (self->by_id, g_strdup (id), g_strdup (dfs_json_text (sighting)));
}

static void
forget (DfsSightings *self, const char *id)
{
  if (self->notes != NULL)
    dfs_notes_remove (self->notes, id);
  DFS_LOCK (&self->lock);
  g_hash_table_remove (self->by_id, id);
}

static GStrv
dup_ids (DfsSightings *self)
{
  if (self->notes != NULL)
    return dfs_notes_list (self->notes);
  DFS_LOCK (&self->lock);
  g_autofree gpointer *ids = g_hash_table_get_keys_as_array (self->by_id, NULL);
  return g_strdupv ((GStrv) ids);
}

static gint64
now (void)
{
  return dfs_real_time () / G_USEC_PER_SEC;
}

static gboolean
is_old (json_object *sighting)
{
  return dfs_json_get_int (sighting, "time", 0) < now () - LONGEST_LAG_SECONDS;
}

/* A sandbox that is missing has no @info. */
static gboolean
agrees (json_object *sighting, const DfsSandboxInfo *info)
{
  DfsState state = info != NULL ? info->state : DFS_STATE_GONE;
  return g_strcmp0 (dfs_json_get_string (sighting, "state"), dfs_state_name (state)) == 0
         && (state == DFS_STATE_GONE || dfs_json_get_int (sighting, "expires", 0) == info->expires);
}

static void
add (DfsSightings *self, const char *id, const DfsSandboxInfo *info)
{
  g_autoptr (json_object) before = load (self, id);
  if (agrees (before, info) && !is_old (before))
    return;
  g_autoptr (json_object) sighting = json_object_new_object ();
  dfs_json_set_string (sighting, "state",
                       dfs_state_name (info != NULL ? info->state : DFS_STATE_GONE));
  dfs_json_set_int (sighting, "expires", info != NULL ? info->expires : 0);
  dfs_json_set_int (sighting, "time", now ());
  store (self, id, sighting);
}

/* A caller that knows only an id gives no name. */
static gboolean
is_foreign (const DfsSandboxInfo *info)
{
  return info != NULL && info->name != NULL && !dfs_name_is_valid (info->name);
}

void
dfs_sightings_add (DfsSightings *self, const DfsSandboxInfo *info)
{
  if (!is_foreign (info))
    add (self, info->id, info);
}

void
dfs_sightings_add_gone (DfsSightings *self, const char *id)
{
  add (self, id, NULL);
}

/* Adds sandbox @id to the front of @infos, unless it is gone or not the pool's own. */
static gboolean
ask (DfsSightings *self, DfsProvider *provider, const char *id, GPtrArray *infos,
     GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsSandboxInfo) info = provider->adapter->get (provider, id, cancellable, &failure);
  if (is_foreign (info) || dfs_error_is (failure, DFS_ERROR_PROTOCOL))
    {
      forget (self, id); /* attached, or from when the pool had another installation */
      return TRUE;
    }
  if (info == NULL && !dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    return dfs_propagate (error, &failure);
  add (self, id, info);
  if (info != NULL)
    g_ptr_array_insert (infos, 0, g_steal_pointer (&info));
  return TRUE;
}

gboolean
dfs_sightings_correct (DfsSightings *self, DfsProvider *provider, GPtrArray *infos,
                       GCancellable *cancellable, GError **error)
{
  g_autoptr (GHashTable) by_id = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  for (guint i = 0; i < infos->len; i++)
    g_hash_table_insert (by_id, g_strdup (((DfsSandboxInfo *) infos->pdata[i])->id),
                         infos->pdata[i]);

  g_auto (GStrv) ids = dup_ids (self);
  for (char **id = ids; *id != NULL; id++)
    {
      g_autoptr (json_object) sighting = load (self, *id);
      DfsSandboxInfo *listed = g_hash_table_lookup (by_id, *id);
      if (sighting == NULL)
        continue;
      if (agrees (sighting, listed))
        {
          if (is_old (sighting))
            forget (self, *id);
          continue;
        }
      if (listed != NULL)
        g_ptr_array_remove (infos, listed);
      gboolean went_lately = agrees (sighting, NULL) && !is_old (sighting);
      if (!went_lately && !ask (self, provider, *id, infos, cancellable, error))
        return FALSE;
    }
  return TRUE;
}
