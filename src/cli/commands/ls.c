/* differently ls. */
#include "base/wait.h"
#include "cli/command.h"
#include "cli/table.h"

#include <stdio.h>

#define RETRY_TIMEOUT DFS_SECONDS (10)

enum
{
  MINUTE = 60,
  HOUR = 60 * MINUTE,
  DAY = 24 * HOUR,
};

typedef enum
{
  OWN,
  ATTACHED,
  FOREIGN,
} Kind;

static const char *const kind_names[] = {
  [OWN] = "own", [ATTACHED] = "attached", [FOREIGN] = "foreign"
};

typedef struct
{
  DfsSandboxInfo *info;
  Kind kind;
  gint64 last_use; /* 0 if it is not known */
} Row;

static void
row_clear (gpointer row)
{
  dfs_sandbox_info_free (((Row *) row)->info);
}

typedef struct
{
  DfsPoolConfig *config;
  gboolean all;
  GArray *rows;
  json_object *snapshots; /* an array, if they are listed in place of sandboxes */
  GError *error;
} Listing;

static void
listing_free (gpointer data)
{
  Listing *self = data;
  g_array_unref (self->rows);
  json_object_put (self->snapshots);
  g_clear_error (&self->error);
  g_free (self);
}

static int
compare_names (gconstpointer a, gconstpointer b)
{
  return g_strcmp0 ((*(DfsSandboxInfo *const *) a)->name, (*(DfsSandboxInfo *const *) b)->name);
}

static void
list_foreign (Listing *self, DfsPool *pool)
{
  g_autoptr (GPtrArray) others = dfs_pool_list_foreign (pool, NULL, &self->error);
  if (others == NULL)
    return;
  g_ptr_array_sort (others, compare_names);
  for (guint i = 0; i < others->len; i++)
    {
      Row row = { dfs_sandbox_info_copy (others->pdata[i]), FOREIGN, 0 };
      g_array_append_val (self->rows, row);
    }
}

static void
list_sandboxes (Listing *self, DfsPool *pool)
{
  g_autoptr (GPtrArray) sandboxes = dfs_pool_list (pool, NULL, &self->error);
  for (guint i = 0; sandboxes != NULL && i < sandboxes->len; i++)
    {
      DfsSandbox *sandbox = sandboxes->pdata[i];
      Kind kind = dfs_sandbox_is_attached (sandbox) ? ATTACHED : OWN;
      if (kind == ATTACHED && !self->all)
        continue;
      Row row = { dfs_sandbox_peek_info (sandbox), kind, 0 };
      row.last_use = dfs_last_use (dfs_pool_get_provider (pool), row.info->name) / G_USEC_PER_SEC;
      g_array_append_val (self->rows, row);
    }
  if (sandboxes != NULL && self->all)
    list_foreign (self, pool);
}

static void
list_snapshots (Listing *self, DfsPool *pool)
{
  /* Some providers give a snapshot's source by its id, which this list turns into a name. */
  g_autoptr (GPtrArray) sandboxes = dfs_pool_list (pool, NULL, &self->error);
  if (sandboxes == NULL)
    return;
  g_autoptr (GPtrArray) snapshots = dfs_pool_list_snapshots (pool, NULL, &self->error);
  for (guint i = 0; snapshots != NULL && i < snapshots->len; i++)
    {
      json_object *object = dfs_snapshot_describe (snapshots->pdata[i]);
      dfs_json_set_string (object, "pool", self->config->name);
      json_object_array_add (self->snapshots, object);
    }
}

static gpointer
list_pool (gpointer data)
{
  Listing *self = data;
  const DfsPoolOptions options = { .state_dir = dfs_common_options.state_dir,
                                   .retry_timeout = RETRY_TIMEOUT };
  g_autoptr (DfsPool) pool = dfs_pool_new (self->config, &options, &self->error);
  if (pool == NULL)
    return NULL;
  (self->snapshots != NULL ? list_snapshots : list_sandboxes) (self, pool);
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

/* Foreign names and ids are untrusted, so their control characters must not reach a terminal. */
static char *
make_printable (const char *text)
{
  char *copy = g_utf8_make_valid (text != NULL ? text : "-", -1);
  for (char *c = copy, *next; *c != '\0'; c = next)
    {
      next = g_utf8_next_char (c);
      if (g_unichar_iscntrl (g_utf8_get_char (c)))
        memset (c, '?', (gsize) (next - c));
    }
  return copy;
}

/* The table takes as many cells as it has headings. */
static void
add_row (DfsTable *table, const char *pool, const Row *row, gint64 now)
{
  const DfsSandboxInfo *info = row->info;
  g_autofree char *name = make_printable (info->name);
  g_autofree char *id = make_printable (info->id);
  g_autofree char *age =
      info->created != 0 ? format_duration (now - info->created) : g_strdup ("-");
  g_autofree char *idle =
      row->last_use != 0 ? format_duration (now - row->last_use) : g_strdup ("-");
  g_autofree char *expiry = format_expiry (info->expires, now);
  dfs_table_add (table, (const char *[]){ pool, name, dfs_state_name (info->state), age, idle,
                                          expiry, kind_names[row->kind], id });
}

static void
add_object (json_object *array, const char *pool, const Row *row, gint64 now)
{
  const DfsSandboxInfo *info = row->info;
  json_object *object = json_object_new_object ();
  dfs_json_set_string (object, "pool", pool);
  dfs_json_set_string (object, "name", info->name);
  dfs_json_set_string (object, "status", dfs_state_name (info->state));
  dfs_json_set_string (object, "id", info->id);
  dfs_json_set_string (object, "kind", kind_names[row->kind]);
  json_object_object_add (object, "age",
                          info->created != 0 ? json_object_new_int64 (MAX (now - info->created, 0))
                                             : NULL);
  json_object_object_add (object, "idle",
                          row->last_use != 0 ? json_object_new_int64 (MAX (now - row->last_use, 0))
                                             : NULL);
  dfs_json_set_time (object, "created", info->created);
  dfs_json_set_time (object, "expires", info->expires);
  json_object_array_add (array, object);
}

static int
print_listings (GPtrArray *listings, gboolean all, gboolean as_json)
{
  g_autoptr (DfsTable) table = dfs_table_new ((const char *[]){
      "POOL", "NAME", "STATUS", "AGE", "IDLE", "EXPIRES", all ? "KIND" : NULL, "ID", NULL });
  g_autoptr (json_object) array = json_object_new_array ();
  gint64 now = dfs_real_time () / G_USEC_PER_SEC;
  int status = EXIT_SUCCESS;
  for (guint i = 0; i < listings->len; i++)
    {
      const Listing *listing = listings->pdata[i];
      if (listing->error != NULL)
        status = dfs_complain (listing->error);
      for (guint j = 0; j < listing->rows->len; j++)
        if (as_json)
          add_object (array, listing->config->name, &g_array_index (listing->rows, Row, j), now);
        else
          add_row (table, listing->config->name, &g_array_index (listing->rows, Row, j), now);
    }
  if (as_json)
    puts (dfs_json_text (array));
  else
    dfs_table_print (table);
  return status;
}

static int
print_snapshots (GPtrArray *listings, gboolean as_json)
{
  g_autoptr (json_object) array = json_object_new_array ();
  int status = EXIT_SUCCESS;
  for (guint i = 0; i < listings->len; i++)
    {
      const Listing *listing = listings->pdata[i];
      if (listing->error != NULL)
        status = dfs_complain (listing->error);
      for (gsize j = 0; j < dfs_json_length (listing->snapshots); j++)
        json_object_array_add (array,
                               json_object_get (json_object_array_get_idx (listing->snapshots, j)));
    }
  if (as_json)
    puts (dfs_json_text (array));
  else
    dfs_table_print_objects (
        array, (const char *[]){ "pool", "name", "source", "kind", "created", "expires", NULL });
  return status;
}

static int
ls_main (const DfsCommand *self, char **args)
{
  gboolean all = FALSE;
  gboolean snapshots = FALSE;
  gboolean as_json = FALSE;
  const GOptionEntry entries[] = {
    { "all", 0, 0, G_OPTION_ARG_NONE, &all,
      "Also list sandboxes that something else made, with ids", NULL },
    { "snapshots", 0, 0, G_OPTION_ARG_NONE, &snapshots, "List snapshots instead", NULL },
    { "json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print a JSON array", NULL },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 0, 1);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  if (all && snapshots)
    return dfs_command_misused (self, "Give either --all or --snapshots");
  if (words[0] != NULL && g_str_has_suffix (words[0], "/"))
    words[0][strlen (words[0]) - 1] = '\0';
  if (words[0] != NULL && strchr (words[0], '/') != NULL)
    return dfs_command_misused (self, "ls takes a pool; 'differently info %s' describes that one",
                                words[0]);
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsConfig) config = dfs_config_load (dfs_common_options.config_file, &error);
  if (config != NULL && words[0] != NULL && dfs_config_find_pool (config, words[0]) == NULL)
    dfs_fail (&error, DFS_ERROR_NOT_FOUND, "'differently admin pool list' shows the pools",
              "There is no pool '%s'", words[0]);
  if (config == NULL || error != NULL)
    return dfs_complain (error);

  g_autoptr (GPtrArray) listings = g_ptr_array_new_with_free_func (listing_free);
  for (guint i = 0; i < config->pools->len; i++)
    {
      if (words[0] != NULL && config->pools->pdata[i] != dfs_config_find_pool (config, words[0]))
        continue;
      Listing *listing = g_new0 (Listing, 1);
      listing->config = config->pools->pdata[i];
      listing->all = all;
      listing->snapshots = snapshots ? json_object_new_array () : NULL;
      listing->rows = g_array_new (FALSE, FALSE, sizeof (Row));
      g_array_set_clear_func (listing->rows, row_clear);
      g_ptr_array_add (listings, listing);
    }
  dfs_for_each_at_once (listings, list_pool);
  return snapshots ? print_snapshots (listings, as_json) : print_listings (listings, all, as_json);
}

const DfsCommand dfs_command_ls = {
  .name = "ls",
  .synopsis = "[POOL] [--all | --snapshots] [--json]",
  .summary = "List sandboxes, with their status, age, idle time and expiry, or snapshots",
  .examples = "  differently ls\n"
              "  differently ls --all\n"
              "  differently ls gcp --snapshots\n"
              "  differently ls --json | jq -r '.[] | select(.status == \"paused\") | .name'\n",
  .main = ls_main,
};
