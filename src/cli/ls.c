/* differently ls. */
#include "base/wait.h"
#include "cli/command.h"
#include "cli/table.h"

#include <stdio.h>

#define PATIENCE DFS_SECONDS (10)

enum
{
  MINUTE = 60,
  HOUR = 60 * MINUTE,
  DAY = 24 * HOUR,
};

typedef struct
{
  DfsPoolConfig *config;
  GPtrArray *sandboxes; /* of DfsSandboxInfo */
  GError *error;
} Listing;

static void
listing_free (gpointer data)
{
  Listing *self = data;
  g_ptr_array_unref (self->sandboxes);
  g_clear_error (&self->error);
  g_free (self);
}

static gpointer
list_pool (gpointer data)
{
  Listing *self = data;
  const DfsPoolOptions options = { .state_dir = dfs_common_options.state_dir,
                                   .retry_timeout = PATIENCE };
  g_autoptr (DfsPool) pool = dfs_pool_new (self->config, &options, &self->error);
  if (pool == NULL)
    return NULL;
  g_autoptr (GPtrArray) sandboxes = dfs_pool_list (pool, NULL, &self->error);
  for (guint i = 0; sandboxes != NULL && i < sandboxes->len; i++)
    g_ptr_array_add (self->sandboxes, dfs_sandbox_peek_info (sandboxes->pdata[i]));
  g_prefix_error (&self->error, "Cannot list pool %s: ", self->config->name);
  dfs_pool_close (pool);
  return NULL;
}

static char *
format_duration (gint64 duration)
{
  int seconds = (int) CLAMP (duration, 0, G_MAXINT);
  if (seconds >= DAY)
    return g_strdup_printf ("%dd%dh", seconds / DAY, seconds % DAY / HOUR);
  if (seconds >= HOUR)
    return g_strdup_printf ("%dh%dm", seconds / HOUR, seconds % HOUR / MINUTE);
  if (seconds >= MINUTE)
    return g_strdup_printf ("%dm%ds", seconds / MINUTE, seconds % MINUTE);
  return g_strdup_printf ("%ds", seconds);
}

static char *
format_expiry (gint64 expires, gint64 now)
{
  g_autoptr (GDateTime) time = expires != 0 ? g_date_time_new_from_unix_utc (expires) : NULL;
  if (time == NULL)
    return g_strdup ("never");
  g_autofree char *when = g_date_time_format_iso8601 (time);
  g_autofree char *left = format_duration (expires - now);
  return expires > now ? g_strdup_printf ("%s (in %s)", when, left)
                       : g_strdup_printf ("%s (expired)", when);
}

static void
add_row (DfsTable *table, const char *pool, const DfsSandboxInfo *info, gint64 now)
{
  g_autofree char *age =
      info->created != 0 ? format_duration (now - info->created) : g_strdup ("-");
  g_autofree char *expiry = format_expiry (info->expires, now);
  dfs_table_add (table,
                 (const char *[]){ pool, info->name, dfs_state_name (info->state), age, expiry });
}

static void
add_object (json_object *array, const char *pool, const DfsSandboxInfo *info, gint64 now)
{
  json_object *object = json_object_new_object ();
  dfs_json_set_string (object, "pool", pool);
  dfs_json_set_string (object, "name", info->name);
  dfs_json_set_string (object, "status", dfs_state_name (info->state));
  dfs_json_set_string (object, "id", info->id);
  json_object_object_add (object, "age",
                          info->created != 0 ? json_object_new_int64 (MAX (now - info->created, 0))
                                             : NULL);
  dfs_json_set_time (object, "created", info->created);
  dfs_json_set_time (object, "expires", info->expires);
  json_object_array_add (array, object);
}

static int
print_listings (GPtrArray *listings, gboolean as_json)
{
  g_autoptr (DfsTable) table =
      dfs_table_new ((const char *[]){ "POOL", "NAME", "STATUS", "AGE", "EXPIRES", NULL });
  g_autoptr (json_object) array = json_object_new_array ();
  gint64 now = g_get_real_time () / G_USEC_PER_SEC;
  int status = EXIT_SUCCESS;
  for (guint i = 0; i < listings->len; i++)
    {
      const Listing *listing = listings->pdata[i];
      if (listing->error != NULL)
        status = dfs_complain (listing->error);
      for (guint j = 0; j < listing->sandboxes->len; j++)
        if (as_json)
          add_object (array, listing->config->name, listing->sandboxes->pdata[j], now);
        else
          add_row (table, listing->config->name, listing->sandboxes->pdata[j], now);
    }
  if (as_json)
    puts (dfs_json_text (array));
  else
    dfs_table_print (table);
  return status;
}

static int
ls_main (const DfsCommand *self, char **args)
{
  gboolean as_json = FALSE;
  const GOptionEntry entries[] = {
    { "json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print a JSON array", NULL },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 0, 0);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsConfig) config = dfs_config_load (dfs_common_options.config_file, &error);
  if (config == NULL)
    return dfs_complain (error);

  g_autoptr (GPtrArray) listings = g_ptr_array_new_with_free_func (listing_free);
  for (guint i = 0; i < config->pools->len; i++)
    {
      Listing *listing = g_new0 (Listing, 1);
      listing->config = config->pools->pdata[i];
      listing->sandboxes = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_info_free);
      g_ptr_array_add (listings, listing);
    }
  dfs_for_each_at_once (listings, list_pool);
  return print_listings (listings, as_json);
}

const DfsCommand dfs_command_ls = {
  .name = "ls",
  .synopsis = "[--json]",
  .summary = "List every sandbox, with its status, age and expiry",
  .examples = "  differently ls\n"
              "  differently ls --json | jq -r '.[] | select(.status == \"paused\") | .name'\n",
  .main = ls_main,
};
