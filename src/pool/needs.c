#include "pool/needs.h"

#define ACCESS "access to the provider"

struct DfsNeeds
{
  const DfsPoolContext *context;
  GMutex lock;
  json_object *missing; /* nullable: what the last check found lacking, with no network */
};

DfsNeeds *
dfs_needs_new (const DfsPoolContext *context)
{
  DfsNeeds *self = g_new0 (DfsNeeds, 1);
  self->context = context;
  g_mutex_init (&self->lock);
  return self;
}

void
dfs_needs_free (DfsNeeds *self)
{
  json_object_put (self->missing);
  g_mutex_clear (&self->lock);
  g_free (self);
}

/* Whether trying again cannot help, as when the provider refuses the key. */
static gboolean
is_verdict (const GError *failure)
{
  return dfs_error_is (failure, DFS_ERROR_DENIED) || dfs_error_is (failure, DFS_ERROR_CONFIG)
         || dfs_error_is (failure, DFS_ERROR_INVALID_REQUEST);
}

static gboolean
all_met (GPtrArray *requirements)
{
  for (guint i = 0; i < requirements->len; i++)
    if (!((DfsRequirement *) requirements->pdata[i])->met)
      return FALSE;
  return TRUE;
}

static void
add_missing (json_object *missing, const char *what, const char *detail, const char *remedy)
{
  json_object *lack = json_object_new_object ();
  dfs_json_set_string (lack, "what", what);
  dfs_json_set_string (lack, "detail", detail);
  dfs_json_set_string (lack, "remedy", remedy);
  json_object_array_add (missing, lack);
}

GPtrArray *
dfs_needs_check (DfsNeeds *self, gint64 timeout, GError **out_unreachable)
{
  GPtrArray *requirements = dfs_provider_check (self->context->provider);
  json_object *missing = json_object_new_array ();
  for (guint i = 0; i < requirements->len; i++)
    {
      const DfsRequirement *need = requirements->pdata[i];
      if (!need->met)
        add_missing (missing, need->what, need->detail, need->remedy);
    }
  g_mutex_lock (&self->lock);
  json_object_put (self->missing);
  self->missing = missing;
  g_mutex_unlock (&self->lock);
  if (!all_met (requirements))
    return requirements;

  g_autoptr (GError) failure = NULL;
  if (dfs_fetcher_ensure (self->context->sandbox_list, timeout, self->context->closing, &failure))
    dfs_requirements_add (requirements, ACCESS, TRUE, "it lists the sandboxes", NULL);
  else if (is_verdict (failure))
    dfs_requirements_add (requirements, ACCESS, FALSE, failure->message,
                          dfs_error_remedy (failure));
  else
    dfs_propagate (out_unreachable, &failure);
  return requirements;
}

json_object *
dfs_needs_describe_missing (DfsNeeds *self)
{
  json_object *missing = NULL;
  g_mutex_lock (&self->lock);
  if (self->missing == NULL || json_object_deep_copy (self->missing, &missing, NULL) != 0)
    missing = json_object_new_array ();
  g_mutex_unlock (&self->lock);

  g_autoptr (GError) failure = dfs_fetcher_dup_failure (self->context->sandbox_list);
  if (json_object_array_length (missing) == 0 && is_verdict (failure))
    add_missing (missing, ACCESS, failure->message, dfs_error_remedy (failure));
  return missing;
}

gboolean
dfs_needs_are_met (DfsNeeds *self)
{
  g_autoptr (json_object) missing = dfs_needs_describe_missing (self);
  return json_object_array_length (missing) == 0;
}
