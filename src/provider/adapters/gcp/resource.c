#include "provider/adapters/gcp/resource.h"

#include "base/report.h"
#include "provider/adapters/gcp/keys.h"

/* Each create lists before and after. In a run of them one list serves as both, which saves a
 * third of the round trips, and a name that was taken in between still shows in the next. */
#define LIST_STAYS_FRESH DFS_MILLISECONDS (250)
/* The time that an unanswered create gets to show in the list. */
#define LATE_ARRIVAL DFS_SECONDS (1)
/* Google may set the times of a create and of its expiry a while apart. */
#define LIFE_SLACK_SECONDS 60

static const struct
{
  const char *collection;
  const char *noun;
} kinds[] = {
  [DFS_KIND_SANDBOX] = { "sandboxEnvironments", "sandbox" },
  [DFS_KIND_SNAPSHOT] = { "sandboxEnvironmentSnapshots", "snapshot" },
};

char *
dfs_gcp_resource_dup_path (DfsGcp *self, DfsResourceKind kind, const char *id, GError **error)
{
  if (!dfs_gcp_require_keys (self, error))
    return NULL;
  if (dfs_gcp_name_is_safe (id) && strchr (id, '/') == NULL)
    return g_strjoin ("/", self->engine_name, kinds[kind].collection, id, NULL);
  dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "No %s has such an ID", kinds[kind].noun);
  return NULL;
}

const char *
dfs_gcp_resource_get_name (DfsGcp *self, json_object *item)
{
  const char *display_name = dfs_json_get_string (item, "displayName");
  if (display_name == NULL || !g_str_has_prefix (display_name, self->prefix))
    return "";
  return display_name + strlen (self->prefix);
}

DfsState
dfs_gcp_resource_get_state (json_object *item)
{
  static const struct
  {
    const char *word;
    DfsState state;
  } states[] = {
    { "STATE_RUNNING", DFS_STATE_RUNNING },  { "STATE_PAUSING", DFS_STATE_PAUSING },
    { "STATE_PAUSED", DFS_STATE_PAUSED },    { "STATE_RESUMING", DFS_STATE_RESUMING },
    { "STATE_TERMINATED", DFS_STATE_ERROR }, { "STATE_STOPPING", DFS_STATE_GONE },
    { "STATE_DELETED", DFS_STATE_GONE },     { "STATE_DEPROVISIONING", DFS_STATE_GONE },
  };
  const char *word = dfs_json_get_string (item, "state");
  for (gsize i = 0; i < G_N_ELEMENTS (states); i++)
    if (g_strcmp0 (word, states[i].word) == 0)
      return states[i].state;
  return DFS_STATE_PROVISIONING;
}

static void
note_deleted (DfsGcp *self, DfsResourceKind kind, const char *id)
{
  dfs_tombstones_add (self->parent.tombstones, kind, id);
  DFS_LOCK (&self->mutex);
  g_hash_table_remove (self->maybe_duplicated, id);
}

static gboolean
is_gone (DfsGcp *self, DfsResourceKind kind, json_object *item)
{
  return dfs_tombstones_contain (self->parent.tombstones, kind, dfs_gcp_item_get_id (item))
         || dfs_gcp_resource_get_state (item) == DFS_STATE_GONE;
}

static void
remember_names (DfsGcp *self, GPtrArray *sandboxes)
{
  GHashTable *names = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  for (guint i = 0; i < sandboxes->len; i++)
    g_hash_table_insert (names, g_strdup (dfs_gcp_item_get_id (sandboxes->pdata[i])),
                         g_strdup (dfs_gcp_resource_get_name (self, sandboxes->pdata[i])));
  DFS_LOCK (&self->mutex);
  g_clear_pointer (&self->names, g_hash_table_unref);
  self->names = names;
  self->listed = dfs_monotonic_time ();
}

char *
dfs_gcp_dup_listed_name (DfsGcp *self, const char *id)
{
  DFS_LOCK (&self->mutex);
  return self->names != NULL ? g_strdup (g_hash_table_lookup (self->names, id)) : NULL;
}

static gboolean
has_value (gpointer key G_GNUC_UNUSED, gpointer value, gpointer wanted)
{
  return g_str_equal (value, wanted);
}

static gboolean
name_was_just_free (DfsGcp *self, const char *name)
{
  DFS_LOCK (&self->mutex);
  return self->names != NULL && dfs_monotonic_time () - self->listed < LIST_STAYS_FRESH
         && g_hash_table_find (self->names, has_value, (gpointer) name) == NULL;
}

/* Returns all that are not gone, or only those called @name, oldest first. */
static GPtrArray *
find (DfsGcp *self, DfsResourceKind kind, const char *name, GCancellable *cancellable,
      GError **error)
{
  if (!dfs_gcp_require_keys (self, error))
    return NULL;
  GPtrArray *items = dfs_gcp_list (self, self->engine_name, kinds[kind].collection, self->prefix,
                                   cancellable, error);
  if (items == NULL)
    return NULL;
  if (kind == DFS_KIND_SANDBOX)
    remember_names (self, items);
  for (guint i = items->len; i-- > 0;)
    if ((name != NULL && !g_str_equal (dfs_gcp_resource_get_name (self, items->pdata[i]), name))
        || is_gone (self, kind, items->pdata[i]))
      g_ptr_array_remove_index (items, i);
  return items;
}

json_object *
dfs_gcp_resource_get (DfsGcp *self, DfsResourceKind kind, const char *id, GCancellable *cancellable,
                      GError **error)
{
  g_autofree char *path = dfs_gcp_resource_dup_path (self, kind, id, error);
  g_autoptr (json_object) item =
      path != NULL ? dfs_gcp_call (self, "GET", path, NULL, cancellable, error) : NULL;
  if (item == NULL)
    return NULL;
  if (g_strcmp0 (dfs_gcp_item_get_id (item), id) != 0)
    dfs_fail (error, DFS_ERROR_PROTOCOL, "Check the pool's apiURL",
              DFS_GCP_SERVICE " did not describe the %s that was asked for", kinds[kind].noun);
  else if (is_gone (self, kind, item))
    dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "The %s was deleted", kinds[kind].noun);
  else
    return g_steal_pointer (&item);
  return NULL;
}

/* Returns FALSE with %DFS_ERROR_INVALID_STATE if it may work later. */
static gboolean
request_delete (DfsGcp *self, DfsResourceKind kind, const char *id, GCancellable *cancellable,
                GError **error)
{
  g_autofree char *path = dfs_gcp_resource_dup_path (self, kind, id, error);
  if (path == NULL)
    return FALSE;
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) operation =
      dfs_gcp_call (self, "DELETE", path, NULL, cancellable, &failure);
  if (operation != NULL)
    return dfs_gcp_operation_check (operation, error);
  if (dfs_error_is (failure, DFS_ERROR_INVALID_STATE))
    {
      g_autoptr (GError) absence = NULL;
      json_object_put (dfs_gcp_resource_get (self, kind, id, cancellable, &absence));
      if (dfs_error_is (absence, DFS_ERROR_NOT_FOUND))
        return TRUE;
    }
  return dfs_error_is (failure, DFS_ERROR_NOT_FOUND) || dfs_propagate (error, &failure);
}

static gboolean
delete_when_allowed (DfsGcp *self, DfsResourceKind kind, const char *id, GCancellable *cancellable,
                     GError **error)
{
  DfsPoll poll = dfs_poll_begin (DFS_GCP_OPERATION_TIMEOUT);
  do
    {
      g_autoptr (GError) failure = NULL;
      if (request_delete (self, kind, id, cancellable, &failure))
        {
          note_deleted (self, kind, id);
          return TRUE;
        }
      if (!dfs_error_is (failure, DFS_ERROR_INVALID_STATE))
        return dfs_propagate (error, &failure);
    }
  while (dfs_poll_again (&poll, DFS_GCP_SERVICE " to allow the delete", cancellable, error));
  return FALSE;
}

static void
delete_duplicate (DfsGcp *self, DfsResourceKind kind, json_object *item, GCancellable *cancellable)
{
  g_autoptr (GError) failure = NULL;
  if (delete_when_allowed (self, kind, dfs_gcp_item_get_id (item), cancellable, &failure))
    return;
  g_prefix_error (&failure,
                  "A second %s called %s, with ID %s, is left until it expires: ", kinds[kind].noun,
                  dfs_gcp_resource_get_name (self, item), dfs_gcp_item_get_id (item));
  dfs_report (self->parent.config->name, NULL, failure);
}

static gboolean
may_get_duplicate (DfsGcp *self, const char *id)
{
  DFS_LOCK (&self->mutex);
  return g_hash_table_contains (self->maybe_duplicated, id);
}

GPtrArray *
dfs_gcp_resource_list (DfsGcp *self, DfsResourceKind kind, GCancellable *cancellable,
                       GError **error)
{
  GPtrArray *items = find (self, kind, NULL, cancellable, error);
  g_autoptr (GHashTable) owners = g_hash_table_new (g_str_hash, g_str_equal);
  for (guint i = 0; items != NULL && i < items->len;)
    {
      const char *name = dfs_gcp_resource_get_name (self, items->pdata[i]);
      json_object *owner = g_hash_table_lookup (owners, name);
      if (owner == NULL && dfs_name_is_valid (name))
        {
          g_hash_table_insert (owners, (gpointer) name, items->pdata[i++]);
          continue;
        }
      if (owner != NULL && may_get_duplicate (self, dfs_gcp_item_get_id (owner)))
        delete_duplicate (self, kind, items->pdata[i], cancellable);
      g_ptr_array_remove_index (items, i);
    }
  return items;
}

gboolean
dfs_gcp_resource_delete (DfsGcp *self, DfsResourceKind kind, const char *id,
                         GCancellable *cancellable, GError **error)
{
  /* Listing deletes its duplicate, which would otherwise inherit the name. */
  G_GNUC_UNUSED g_autoptr (GPtrArray) items =
      may_get_duplicate (self, id) ? dfs_gcp_resource_list (self, kind, cancellable, NULL) : NULL;
  return delete_when_allowed (self, kind, id, cancellable, error);
}

static gboolean
fail_taken (DfsResourceKind kind, const char *name, GError **error)
{
  return dfs_fail (error, DFS_ERROR_EXISTS, NULL, "There is already a %s called %s",
                   kinds[kind].noun, name);
}

gboolean
dfs_gcp_resource_check_free (DfsGcp *self, DfsResourceKind kind, const char *name,
                             GCancellable *cancellable, GError **error)
{
  if (kind == DFS_KIND_SANDBOX && name_was_just_free (self, name))
    return TRUE;
  g_autoptr (GPtrArray) holders = find (self, kind, name, cancellable, error);
  return holders != NULL && (holders->len == 0 || fail_taken (kind, name, error));
}

/* One create, from its first request until it is known to own its name. */
typedef struct
{
  DfsGcp *gcp;
  const DfsGcpCreate *create;
  GCancellable *cancellable;
  guint unanswered; /* requests that may each have made one too */
  gboolean accepted;
} Claim;

static GPtrArray *
find_by_name (const Claim *self, GError **error)
{
  return find (self->gcp, self->create->kind, self->create->name, self->cancellable, error);
}

static void
report_accepted (Claim *self, const char *id)
{
  if (!self->accepted && self->create->accepted != NULL)
    self->create->accepted (id, self->create->accepted_data);
  self->accepted = TRUE;
}

/* No client uses these duplicates, whichever mount made them. */
static void
delete_younger (const Claim *self, GPtrArray *holders)
{
  for (guint i = 1; holders != NULL && i < holders->len; i++)
    delete_duplicate (self->gcp, self->create->kind, holders->pdata[i], self->cancellable);
}

/* Picks ours from @holders when no reply has told its ID. */
static json_object *
adopt (const Claim *self, GPtrArray *holders, GError **error)
{
  delete_younger (self, holders);
  /* If there are more than we can have made, the oldest may be another mount's. */
  if (holders->len != 0 && holders->len <= self->unanswered)
    return json_object_get (holders->pdata[0]);
  if (holders->len == 0)
    dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, NULL, "The new %s is not listed",
              kinds[self->create->kind].noun);
  else
    fail_taken (self->create->kind, self->create->name, error);
  return NULL;
}

/* Returns @ours if no older one has its name. */
static json_object *
keep_if_oldest (const Claim *self, json_object *ours, GError **error)
{
  /* If this list fails there is probably no duplicate, and each later list picks the owner anyway.
   */
  g_autoptr (GPtrArray) holders = find_by_name (self, NULL);
  if (g_cancellable_set_error_if_cancelled (self->cancellable, error))
    return NULL;
  json_object *oldest = holders != NULL && holders->len != 0 ? holders->pdata[0] : ours;
  if (g_strcmp0 (dfs_gcp_item_get_id (oldest), dfs_gcp_item_get_id (ours)) == 0
      || dfs_gcp_item_compare (ours, oldest) < 0)
    {
      if (self->unanswered != 0)
        delete_younger (self, holders);
      return json_object_get (ours);
    }

  delete_duplicate (self->gcp, self->create->kind, ours, self->cancellable);
  if (self->unanswered != 0)
    return json_object_get (oldest);
  fail_taken (self->create->kind, self->create->name, error);
  return NULL;
}

/* The operation tells the ID only at its end, but a list shows at once that there is no race. */
static void
accept_if_alone (Claim *self)
{
  g_autoptr (GPtrArray) holders = find_by_name (self, NULL);
  if (holders == NULL || holders->len == 0
      || (holders->len == 1
          && dfs_gcp_resource_get_state (holders->pdata[0]) == DFS_STATE_PROVISIONING))
    report_accepted (self, NULL);
}

/* For when Google has lost the operation. A snapshot is not listed until it is complete. */
static json_object *
adopt_once_listed (Claim *self, const char *what, GError **error)
{
  self->unanswered++;
  DfsPoll poll = dfs_poll_begin (DFS_GCP_OPERATION_TIMEOUT);
  do
    {
      g_autoptr (GPtrArray) holders = find_by_name (self, error);
      if (holders == NULL || holders->len != 0)
        return holders != NULL ? adopt (self, holders, error) : NULL;
    }
  while (dfs_poll_again (&poll, what, self->cancellable, error));
  return NULL;
}

static json_object *
follow (Claim *self, json_object *operation, GError **error)
{
  if (self->create->accepted != NULL && !dfs_json_get_bool (operation, "done"))
    accept_if_alone (self);
  g_autofree char *what = g_strconcat ("the new ", kinds[self->create->kind].noun, NULL);
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) done =
      dfs_gcp_operation_wait (self->gcp, operation, what, self->cancellable, &failure);
  if (dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN))
    return adopt_once_listed (self, what, error);
  if (done == NULL)
    {
      dfs_propagate (error, &failure);
      return NULL;
    }

  const char *id = dfs_gcp_operation_get_result (done);
  if (id == NULL)
    {
      self->unanswered++;
      g_autoptr (GPtrArray) holders = find_by_name (self, error);
      return holders != NULL ? adopt (self, holders, error) : NULL;
    }
  g_autoptr (json_object) ours =
      dfs_gcp_resource_get (self->gcp, self->create->kind, id, self->cancellable, error);
  return ours != NULL ? keep_if_oldest (self, ours, error) : NULL;
}

static json_object *
post (Claim *self, GError **error)
{
  DfsRetry retry = dfs_retry_begin (&self->gcp->parent, TRUE);
  while (TRUE)
    {
      g_autoptr (GError) failure = NULL;
      g_autoptr (json_object) operation = dfs_gcp_try (
          self->gcp, "POST", self->create->path, self->create->body, self->cancellable, &failure);
      if (operation != NULL)
        return follow (self, operation, error);

      if (dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN))
        {
          self->unanswered++;
          dfs_retry_slow_down (&retry, LATE_ARRIVAL);
        }
      g_autoptr (GError) last = NULL;
      gboolean again = dfs_retry_again (&retry, failure, self->cancellable, &last);
      if (self->unanswered != 0)
        {
          g_autoptr (GPtrArray) holders = find_by_name (self, error);
          if (holders == NULL || holders->len != 0)
            return holders != NULL ? adopt (self, holders, error) : NULL;
        }
      if (!again)
        {
          dfs_propagate (error, &last);
          return NULL;
        }
    }
}

static void
warn_if_cut_short (DfsGcp *self, const DfsGcpCreate *create, json_object *item)
{
  gint64 end = dfs_json_get_time (item, "expireTime");
  gint64 life = end - dfs_json_get_time (item, "createTime");
  if (end == 0 || life >= create->ttl - LIFE_SLACK_SECONDS)
    return;
  g_autoptr (GError) warning = NULL;
  dfs_fail (&warning, DFS_ERROR_CAPACITY, "Copy what you need out of it before then",
            "Google will delete the %s %s after %" G_GINT64_FORMAT
            " s, sooner than it was asked to",
            kinds[create->kind].noun, create->name, life);
  dfs_report (self->parent.config->name, create->kind == DFS_KIND_SANDBOX ? create->name : NULL,
              warning);
}

json_object *
dfs_gcp_resource_create (DfsGcp *self, const DfsGcpCreate *create, GCancellable *cancellable,
                         GError **error)
{
  if (!dfs_gcp_resource_check_free (self, create->kind, create->name, cancellable, error))
    return NULL;
  g_autofree char *display_name = g_strconcat (self->prefix, create->name, NULL);
  g_autofree char *ttl = g_strdup_printf ("%" G_GINT64_FORMAT "s", create->ttl);
  dfs_json_set_string (create->body, "displayName", display_name);
  dfs_json_set_string (create->body, "owner", self->parent.config->installation);
  if (create->ttl != 0)
    dfs_json_set_string (create->body, "ttl", ttl);

  Claim claim = { .gcp = self, .create = create, .cancellable = cancellable };
  json_object *item = post (&claim, error);
  if (item == NULL)
    return NULL;
  if (claim.unanswered != 0)
    {
      DFS_LOCK (&self->mutex);
      g_hash_table_add (self->maybe_duplicated, g_strdup (dfs_gcp_item_get_id (item)));
    }
  warn_if_cut_short (self, create, item);
  report_accepted (&claim, dfs_gcp_item_get_id (item));
  return item;
}
