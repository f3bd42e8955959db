#include "provider/adapters/gcp/setup.h"

#include "provider/adapters/gcp/api.h"
#include "provider/adapters/gcp/keys.h"

#define ENGINE_NAME "differentlyfs"
#define SHELL_CATEGORY "DEFAULT_CONTAINER_CATEGORY_SHELL_SANDBOX"
#define SETUP_TIMEOUT DFS_SECONDS (900)
#define PROGRESS_INTERVAL DFS_SECONDS (10)

typedef struct
{
  DfsGcp *gcp;
  gboolean internet;
  DfsGcpProgressFunc progress;
  gpointer progress_data;
  GCancellable *cancellable;
} Setup;

/* One thing to find or make. */
typedef struct
{
  const char *noun;
  const char *parent;
  const char *collection;
  json_object *body;
  gboolean (*fits) (const Setup *setup, json_object *item);
} Step;

G_GNUC_PRINTF (2, 3)
static void
tell (const Setup *self, const char *format, ...)
{
  va_list args;
  va_start (args, format);
  g_autofree char *message = g_strdup_vprintf (format, args);
  va_end (args);
  if (self->progress != NULL)
    self->progress (message, self->progress_data);
}

static gboolean
has (json_object *object, const char *key, const char *value)
{
  return g_strcmp0 (dfs_json_get_string (object, key), value) == 0;
}

static gboolean
engine_fits (const Setup *self G_GNUC_UNUSED, json_object *item)
{
  return has (item, "displayName", ENGINE_NAME);
}

/* Replies may lack a template's display name, so it is known by what it does. */
static gboolean
template_fits (const Setup *self, json_object *item)
{
  json_object *container = dfs_json_get (item, "defaultContainerEnvironment", json_type_object);
  json_object *egress = dfs_json_get (item, "egressControlConfig", json_type_object);
  return has (container, "defaultContainerCategory", SHELL_CATEGORY)
         && !dfs_json_get_bool (egress, "internetAccess") == !self->internet
         && (has (item, "state", "ACTIVE") || has (item, "state", "PROVISIONING"));
}

/* Sets @out_item to the oldest that fits, or to %NULL. */
static gboolean
look (const Setup *self, const Step *step, json_object **out_item, GError **error)
{
  g_autoptr (GPtrArray) items =
      dfs_gcp_list (self->gcp, step->parent, step->collection, NULL, self->cancellable, error);
  *out_item = NULL;
  for (guint i = 0; items != NULL && i < items->len && *out_item == NULL; i++)
    if (step->fits (self, items->pdata[i]))
      *out_item = json_object_get (items->pdata[i]);
  return items != NULL;
}

/* Leaves @out_operation %NULL if it turns out to be there already. */
static gboolean
start (const Setup *self, const Step *step, json_object **out_operation, GError **error)
{
  g_autofree char *path = g_strconcat (step->parent, "/", step->collection, NULL);
  DfsRetry retry = dfs_retry_begin (&self->gcp->parent, TRUE);
  while (TRUE)
    {
      g_autoptr (json_object) item = NULL;
      if (!look (self, step, &item, error) || item != NULL)
        return item != NULL;
      tell (self, "Making the %s", step->noun);
      g_autoptr (GError) failure = NULL;
      *out_operation =
          dfs_gcp_try (self->gcp, "POST", path, step->body, self->cancellable, &failure);
      if (*out_operation != NULL)
        return dfs_gcp_operation_check (*out_operation, error);
      if (!dfs_retry_again (&retry, failure, self->cancellable, error))
        return FALSE;
    }
}

/* Fails once the wait can no longer succeed. @operation: (nullable) */
static gboolean
check_progress (const Setup *self, const Step *step, json_object *operation, gboolean vanished,
                GError **error)
{
  if (operation != NULL && !dfs_json_get_bool (operation, "done"))
    {
      g_autoptr (GError) failure = NULL;
      g_autoptr (json_object) latest =
          dfs_gcp_operation_refresh (self->gcp, operation, self->cancellable, &failure);
      if (latest == NULL && !dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN))
        return dfs_propagate (error, &failure);
    }
  return !vanished
         || dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Try again, or try the location us-central1",
                      "The %s failed to start", step->noun);
}

/* Watches the list, since a template is usable minutes before its operation ends. */
static char *
find_or_make (const Setup *self, const Step *step, GError **error)
{
  tell (self, "Looking for the %s in %s", step->noun, step->parent);
  g_autoptr (json_object) operation = NULL;
  if (!start (self, step, &operation, error))
    return NULL;

  g_autofree char *what = g_strconcat ("the ", step->noun, NULL);
  DfsPoll poll = dfs_poll_begin (SETUP_TIMEOUT);
  gint64 next_word = 0;
  gboolean seen = operation == NULL;
  do
    {
      g_autoptr (json_object) item = NULL;
      if (!look (self, step, &item, error))
        return NULL;
      if (item != NULL && !has (item, "state", "PROVISIONING"))
        {
          tell (self, "The %s %s is ready", step->noun, dfs_gcp_item_get_id (item));
          return g_strdup (dfs_gcp_item_get_id (item));
        }
      if (!check_progress (self, step, operation, seen && item == NULL, error))
        return NULL;
      seen = item != NULL;
      gint64 waited = dfs_monotonic_time () - poll.start;
      if (waited >= next_word)
        {
          tell (self, "Waiting for %s (%" G_GINT64_FORMAT " s so far)", what,
                waited / G_USEC_PER_SEC);
          next_word = waited + PROGRESS_INTERVAL;
        }
    }
  while (dfs_poll_again (&poll, what, self->cancellable, error));
  return NULL;
}

static char *
set_up_engine (const Setup *self, GError **error)
{
  g_autoptr (json_object) body = json_object_new_object ();
  dfs_json_set_string (body, "displayName", ENGINE_NAME);
  Step step = { "engine", self->gcp->location_name, "reasoningEngines", body, engine_fits };
  return find_or_make (self, &step, error);
}

static char *
set_up_template (const Setup *self, const char *engine, GError **error)
{
  g_autoptr (json_object) body = json_object_new_object ();
  dfs_json_set_string (body, "displayName", self->internet ? "shell-internet" : "shell");
  dfs_json_set_string (dfs_json_add_object (body, "defaultContainerEnvironment"),
                       "defaultContainerCategory", SHELL_CATEGORY);
  dfs_json_set_bool (dfs_json_add_object (body, "egressControlConfig"), "internetAccess",
                     self->internet);
  g_autofree char *parent =
      g_strconcat (self->gcp->location_name, "/reasoningEngines/", engine, NULL);
  Step step = { "shell template", parent, "sandboxEnvironmentTemplates", body, template_fits };
  return find_or_make (self, &step, error);
}

gboolean
dfs_gcp_setup (DfsProvider *provider, gboolean internet, DfsGcpProgressFunc progress,
               gpointer progress_data, char **out_engine, char **out_template,
               GCancellable *cancellable, GError **error)
{
  Setup setup = { (DfsGcp *) provider, internet, progress, progress_data, cancellable };
  if (!dfs_gcp_require_location (setup.gcp, error))
    return FALSE;
  g_autofree char *engine = set_up_engine (&setup, error);
  char *template = engine != NULL ? set_up_template (&setup, engine, error) : NULL;
  if (template == NULL)
    return FALSE;
  *out_engine = g_steal_pointer (&engine);
  *out_template = template;
  return TRUE;
}
