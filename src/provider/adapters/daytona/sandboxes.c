#include "provider/adapters/daytona/sandboxes.h"

#include "provider/lib/cloud/foreign.h"
#include "provider/lib/hosted/label.h"
#include "provider/lib/http/url.h"

/* How far the tag may be from Daytona's deadline, through rounding and the two clocks. */
#define EXPIRY_SLACK 120
#define LIST "/sandbox?limit=200"

typedef struct
{
  const char *word;
  DfsState state;
  gboolean at_rest;
} StateRow;

static const StateRow states[] = {
  { "started", DFS_STATE_RUNNING, TRUE },       { "stopped", DFS_STATE_PAUSED, TRUE },
  { "paused", DFS_STATE_PAUSED, TRUE },         { "archived", DFS_STATE_PAUSED, TRUE },
  { "destroyed", DFS_STATE_GONE, TRUE },        { "error", DFS_STATE_ERROR, TRUE },
  { "build_failed", DFS_STATE_ERROR, TRUE },    { "restoring", DFS_STATE_RESUMING, FALSE },
  { "starting", DFS_STATE_RESUMING, FALSE },    { "resuming", DFS_STATE_RESUMING, FALSE },
  { "stopping", DFS_STATE_PAUSING, FALSE },     { "pausing", DFS_STATE_PAUSING, FALSE },
  { "archiving", DFS_STATE_PAUSED, FALSE },     { "resizing", DFS_STATE_RUNNING, FALSE },
  { "snapshotting", DFS_STATE_RUNNING, FALSE }, { "forking", DFS_STATE_RUNNING, FALSE },
  { "destroying", DFS_STATE_GONE, FALSE },
};

static const StateRow *
find_state (json_object *sandbox, const char *key)
{
  static const StateRow other = { NULL, DFS_STATE_PROVISIONING, FALSE };
  const char *word = dfs_json_get_string (sandbox, key);
  for (gsize i = 0; i < G_N_ELEMENTS (states); i++)
    if (g_strcmp0 (word, states[i].word) == 0)
      return &states[i];
  return &other;
}

json_object *
dfs_daytona_get_tags (json_object *sandbox)
{
  return dfs_json_get (sandbox, "labels", json_type_object);
}

DfsState
dfs_daytona_get_state (json_object *sandbox)
{
  const StateRow *row = find_state (sandbox, "state");
  DfsState desired = find_state (sandbox, "desiredState")->state;
  /* A stopped sandbox can be resized or have its snapshot taken too. */
  gboolean busy = row->state == DFS_STATE_RUNNING && !row->at_rest;
  if (desired == DFS_STATE_GONE || (busy && desired == DFS_STATE_PAUSED))
    return desired;
  return row->state;
}

gboolean
dfs_daytona_is_at_rest (json_object *sandbox)
{
  return find_state (sandbox, "state")->at_rest;
}

/* The tag counts only while nobody else has moved or removed the deadline. */
static gint64
get_expiry (json_object *sandbox, json_object *tags)
{
  gint64 deadline = dfs_json_get_time (sandbox, "autoDestroyAt");
  gint64 exact = dfs_json_get_int (tags, DFS_DAYTONA_TAG_EXPIRES, 0);
  if (deadline == 0 && dfs_json_get_string (tags, DFS_DAYTONA_TAG_NO_DEADLINE) != NULL)
    return exact;
  return exact > 0 && exact < deadline && exact > deadline - EXPIRY_SLACK ? exact : deadline;
}

static char *
dup_own_name (DfsHosted *self, json_object *sandbox)
{
  g_auto (GStrv) fields =
      dfs_label_parse (dfs_json_get_string (sandbox, "name"), self->base.config->installation, 1);
  return fields != NULL && dfs_name_is_valid (fields[0]) ? g_strdup (fields[0]) : NULL;
}

gboolean
dfs_daytona_is_own (DfsHosted *self, json_object *sandbox)
{
  g_autofree char *name = dup_own_name (self, sandbox);
  return name != NULL;
}

DfsSandboxInfo *
dfs_daytona_parse (DfsHosted *self, json_object *sandbox, GError **error)
{
  const char *id = dfs_json_get_string (sandbox, "id");
  g_autofree char *name = dup_own_name (self, sandbox);
  if (!dfs_hosted_is_id (id))
    {
      dfs_hosted_fail_malformed (self, "sandbox", error);
      return NULL;
    }

  json_object *tags = dfs_daytona_get_tags (sandbox);
  const char *reason = dfs_json_get_string (sandbox, "errorReason");
  DfsSandboxInfo *info = g_new0 (DfsSandboxInfo, 1);
  info->name = g_strdup (name != NULL ? name : "");
  info->id = g_strdup (id);
  info->state = dfs_daytona_get_state (sandbox);
  info->template = g_strdup (dfs_json_get_string (sandbox, "snapshot"));
  if (dfs_json_get (sandbox, "networkBlockAll", json_type_boolean) != NULL)
    info->network =
        dfs_json_get_bool (sandbox, "networkBlockAll") ? DFS_NETWORK_NONE : DFS_NETWORK_OPEN;
  if (info->state == DFS_STATE_ERROR)
    info->reason = dfs_http_quote (reason != NULL ? reason : "Daytona gives no reason");
  info->created = dfs_json_get_time (sandbox, "createdAt");
  info->expires = get_expiry (sandbox, tags);
  if (name != NULL)
    dfs_hosted_check_tags (tags, info);
  return info;
}

DfsSandboxInfo *
dfs_daytona_get (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) sandbox = dfs_hosted_get_sandbox (self, id, cancellable, &failure);
  g_autoptr (DfsSandboxInfo) info = NULL;
  if (sandbox != NULL && dfs_daytona_get_state (sandbox) == DFS_STATE_GONE)
    dfs_fail (&failure, DFS_ERROR_NOT_FOUND, NULL, "The sandbox was deleted");
  else if (sandbox != NULL)
    info = dfs_daytona_parse (self, sandbox, &failure);

  if (info == NULL)
    dfs_propagate (error, &failure);
  return g_steal_pointer (&info);
}

static void
add_sandbox (DfsHosted *self, json_object *sandbox, GPtrArray *infos)
{
  g_autoptr (DfsSandboxInfo) info = dfs_daytona_parse (self, sandbox, NULL);
  if (info != NULL && info->state != DFS_STATE_GONE && dfs_daytona_is_own (self, sandbox))
    g_ptr_array_add (infos, g_steal_pointer (&info));
}

static char *
dup_next_cursor (const DfsHttpReply *reply G_GNUC_UNUSED, json_object *page)
{
  return g_strdup (dfs_json_get_string (page, "nextCursor"));
}

static const DfsPaging paging = { "items", "cursor", dup_next_cursor };

static int
compare_name_then_newest (gconstpointer first, gconstpointer second)
{
  const DfsSandboxInfo *a = *(DfsSandboxInfo *const *) first;
  const DfsSandboxInfo *b = *(DfsSandboxInfo *const *) second;
  int order = strcmp (a->name, b->name);
  return order != 0 ? order : (a->created < b->created) - (a->created > b->created);
}

/* Names are unique at Daytona, so of two with one name the older is deleted but still listed. */
static void
remove_deleted_duplicates (GPtrArray *infos)
{
  g_ptr_array_sort (infos, compare_name_then_newest);
  for (guint i = infos->len; i-- > 1;)
    {
      const DfsSandboxInfo *info = infos->pdata[i];
      const DfsSandboxInfo *before = infos->pdata[i - 1];
      if (g_str_equal (info->name, before->name))
        g_ptr_array_remove_index (infos, i);
    }
}

GPtrArray *
dfs_daytona_list (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  g_autofree char *prefix = dfs_label_new (provider->config->installation, "", NULL);
  g_autoptr (GString) path = g_string_new (LIST);
  dfs_url_add_query (path, "name", prefix);
  g_autoptr (GPtrArray) infos =
      g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_info_free);
  if (!dfs_hosted_list ((DfsHosted *) provider, path->str, &paging, add_sandbox, infos, cancellable,
                        error))
    return NULL;
  remove_deleted_duplicates (infos);
  return g_steal_pointer (&infos);
}

/* Daytona takes a sandbox's name in place of its id. Dots alone would be part of the path. */
DfsSandboxInfo *
dfs_daytona_find_foreign (DfsProvider *provider, const char *given, GCancellable *cancellable,
                          GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) sandbox = NULL;
  if (given[strspn (given, ".")] != '\0')
    sandbox = dfs_hosted_get_sandbox (self, given, cancellable, &failure);
  DfsSandboxInfo *info = sandbox != NULL ? dfs_daytona_parse (self, sandbox, &failure) : NULL;
  return dfs_foreign_accept ("Daytona", given, info, &failure, error);
}

static void
add_if_foreign (DfsHosted *self, json_object *sandbox, GPtrArray *infos)
{
  dfs_foreign_add (infos, dfs_daytona_parse (self, sandbox, NULL),
                   dfs_json_get_string (sandbox, "name"));
}

GPtrArray *
dfs_daytona_list_foreign (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) infos =
      g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_info_free);
  return dfs_hosted_list ((DfsHosted *) provider, LIST, &paging, add_if_foreign, infos, cancellable,
                          error)
             ? g_steal_pointer (&infos)
             : NULL;
}
