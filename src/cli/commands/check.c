/* differently check. */
#include "base/config/files.h"
#include "base/config/variables.h"
#include "base/wait.h"
#include "cli/command.h"
#include "cli/live/live.h"
#include "cli/table.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#define CHECK_TIMEOUT DFS_SECONDS (10)
/* Requests time out before the check does, so that it has their error to show. */
#define RETRY_TIME DFS_SECONDS (7)

/* A configured pool, or an adapter that no pool uses. */
typedef struct
{
  DfsPoolConfig *config;
  gboolean configured;
  json_object *requirements;
  gboolean all_met;
  gboolean unreachable;
} Subject;

static void
add_subject (GPtrArray *subjects, DfsPoolConfig *config, gboolean configured)
{
  Subject *self = g_new (Subject, 1);
  *self = (Subject){ .config = dfs_pool_config_ref (config),
                     .configured = configured,
                     .requirements = json_object_new_array (),
                     .all_met = TRUE };
  g_ptr_array_add (subjects, self);
}

static void
subject_free (gpointer data)
{
  Subject *self = data;
  dfs_pool_config_unref (self->config);
  json_object_put (self->requirements);
  g_free (self);
}

static void
add_requirement (Subject *self, const char *what, gboolean met, const char *detail,
                 const char *remedy)
{
  json_object *object = json_object_new_object ();
  dfs_json_set_string (object, "what", what);
  dfs_json_set_bool (object, "met", met);
  dfs_json_set_string (object, "detail", detail);
  dfs_json_set_string (object, "remedy", met ? NULL : remedy);
  json_object_array_add (self->requirements, object);
  self->all_met = self->all_met && met;
}

/* A literal '$' is right in a password, so this only tells. It shows no value. */
static void
note_literal_variables (Subject *self)
{
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, self->config->env);
  for (gpointer name, value; g_hash_table_iter_next (&iter, &name, &value);)
    if (dfs_variable_has_literal_reference (name, value))
      {
        g_autofree char *what = g_strconcat ("key env.", name, NULL);
        add_requirement (self, what, TRUE,
                         "its '$' is passed as written; only names that end in PATH are expanded",
                         NULL);
      }
}

static gpointer
check_subject (gpointer data)
{
  Subject *self = data;
  const DfsPoolOptions options = { .state_dir = dfs_common_options.state_dir,
                                   .retry_timeout = RETRY_TIME };
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsPool) pool = dfs_pool_new (self->config, &options, &error);
  if (pool == NULL)
    {
      add_requirement (self, "configuration", FALSE, error->message, dfs_error_remedy (error));
      return NULL;
    }

  /* Nobody asked us to talk to a provider that is not configured. */
  g_autoptr (GPtrArray) requirements = self->configured
                                           ? dfs_pool_check (pool, CHECK_TIMEOUT, &error)
                                           : dfs_provider_check (dfs_pool_get_provider (pool));
  for (guint i = 0; i < requirements->len; i++)
    {
      const DfsRequirement *one = requirements->pdata[i];
      add_requirement (self, one->what, one->met, one->detail, one->remedy);
    }
  note_literal_variables (self);
  self->unreachable = error != NULL;
  if (error != NULL)
    add_requirement (self, "connection", FALSE, error->message, dfs_error_remedy (error));
  dfs_pool_close (pool);
  return NULL;
}

static gboolean
is_ready (const Subject *self)
{
  return self->configured && self->all_met;
}

static const char *
status_of (const Subject *self)
{
  if (!self->configured)
    return "unconfigured";
  if (self->unreachable)
    return "unreachable";
  return self->all_met ? "ready" : "lacking";
}

static void
print_json (GPtrArray *subjects)
{
  g_autoptr (json_object) array = json_object_new_array ();
  for (guint i = 0; i < subjects->len; i++)
    {
      const Subject *subject = subjects->pdata[i];
      json_object *object = json_object_new_object ();
      dfs_json_set_string (object, "pool", subject->configured ? subject->config->name : NULL);
      dfs_json_set_string (object, "adapter", subject->config->adapter);
      dfs_json_set_string (object, "status", status_of (subject));
      dfs_json_set_bool (object, "ready", is_ready (subject));
      json_object_object_add (object, "requirements", json_object_get (subject->requirements));
      json_object_array_add (array, object);
    }
  puts (dfs_json_text (array));
}

static void
add_rows (DfsTable *table, const Subject *subject, gboolean briefly)
{
  if (briefly && !subject->configured)
    {
      g_autofree char *hint =
          g_strdup_printf ("see 'differently check %s'", subject->config->adapter);
      dfs_table_add (table,
                     (const char *[]){ "-", subject->config->adapter, status_of (subject), hint });
      return;
    }
  const char *pool = subject->configured ? subject->config->name : "-";
  dfs_table_add (table,
                 (const char *[]){ pool, subject->config->adapter, status_of (subject), NULL });
  for (gsize i = 0; i < dfs_json_length (subject->requirements); i++)
    {
      json_object *one = json_object_array_get_idx (subject->requirements, i);
      const char *remedy = dfs_json_get_string (one, "remedy");
      g_autofree char *what = g_strjoin (": ", dfs_json_get_string (one, "what"),
                                         dfs_json_get_string (one, "detail"), NULL);
      const char *verdict = dfs_json_get_bool (one, "met") ? "  has" : "  lacks";
      dfs_table_add (table, (const char *[]){ NULL, NULL, verdict, what });
      if (remedy != NULL)
        dfs_table_add (table, (const char *[]){ NULL, NULL, "    remedy", remedy });
    }
}

static void
print_table (GPtrArray *subjects, gboolean briefly)
{
  g_autoptr (DfsTable) table =
      dfs_table_new ((const char *[]){ "POOL", "ADAPTER", "STATUS", "NEEDS", NULL });
  for (guint i = 0; i < subjects->len; i++)
    add_rows (table, subjects->pdata[i], briefly);
  dfs_table_print (table);
}

static gboolean
is_named (const DfsAdapter *adapter, const char *name)
{
  return g_str_equal (adapter->name, name) || g_strcmp0 (adapter->alias, name) == 0;
}

/* Adds the adapter's pools if @with_pools, and the adapter itself if it has none. */
static void
add_adapter (GPtrArray *subjects, const DfsConfig *config, const DfsAdapter *adapter,
             gboolean with_pools)
{
  gboolean used = FALSE;
  for (guint i = 0; i < config->pools->len; i++)
    {
      DfsPoolConfig *pool = config->pools->pdata[i];
      used = used || is_named (adapter, pool->adapter);
      if (with_pools && is_named (adapter, pool->adapter))
        add_subject (subjects, pool, TRUE);
    }
  if (used)
    return;
  g_autoptr (DfsPoolConfig) bare =
      dfs_pool_config_new (config->installation, adapter->name, adapter->name);
  add_subject (subjects, bare, FALSE);
}

static gboolean
add_named (GPtrArray *subjects, const DfsConfig *config, const char *name, GError **error)
{
  DfsPoolConfig *pool = dfs_config_find_pool (config, name);
  if (pool != NULL)
    {
      add_subject (subjects, pool, TRUE);
      return TRUE;
    }
  for (const DfsAdapter *const *row = dfs_adapters (); *row != NULL; row++)
    if (is_named (*row, name))
      {
        add_adapter (subjects, config, *row, TRUE);
        return TRUE;
      }
  return dfs_fail (error, DFS_ERROR_NOT_FOUND, "'differently check' with no name lists them all",
                   "There is no pool or adapter '%s'", name);
}

static GPtrArray *
choose_subjects (char **names, GError **error)
{
  g_autoptr (DfsConfig) config = dfs_config_load (dfs_common_options.config_file, error);
  if (config == NULL)
    return NULL;
  g_autoptr (GPtrArray) subjects = g_ptr_array_new_with_free_func (subject_free);
  for (guint i = 0; names[i] != NULL; i++)
    if (!add_named (subjects, config, names[i], error))
      return NULL;
  if (names[0] != NULL)
    return g_steal_pointer (&subjects);

  for (guint i = 0; i < config->pools->len; i++)
    add_subject (subjects, config->pools->pdata[i], TRUE);
  for (const DfsAdapter *const *row = dfs_adapters (); *row != NULL; row++)
    add_adapter (subjects, config, *row, FALSE);
  return g_steal_pointer (&subjects);
}

/* A pool is ready without FUSE, since most commands need no mount. */
static void
warn_unless_can_mount (void)
{
  g_auto (DfsFd) device = open ("/dev/fuse", O_RDWR | O_CLOEXEC);
  int number = errno;
  g_autofree char *helper = g_find_program_in_path ("fusermount3");
  if (device < 0)
    dfs_say (
        "You cannot mount, since you cannot open /dev/fuse: %s. %s. Most commands need no mount.",
        g_strerror (number),
        number == EACCES ? "Have root run 'chmod 666 /dev/fuse', or join its group"
                         : "Run 'modprobe fuse', or give this container --device /dev/fuse");
  else if (helper == NULL && geteuid () != 0)
    dfs_say ("You cannot mount, since fusermount3 is not in PATH. Install the package fuse3. Most "
             "commands need no mount.");
}

static int
check_main (const DfsCommand *self, char **args)
{
  gboolean as_json = FALSE;
  gboolean live = FALSE;
  const GOptionEntry entries[] = {
    { "json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print JSON", NULL },
    { "live", 0, 0, G_OPTION_ARG_NONE, &live,
      "Try all that one pool offers on a real sandbox, for which a cloud provider bills you",
      NULL },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) names = dfs_command_parse (self, args, entries, 0, G_MAXUINT);
  if (names == NULL)
    return DFS_EXIT_USAGE;
  if (live && g_strv_length (names) != 1)
    return dfs_command_misused (self, "--live takes exactly one pool");
  if (live)
    return dfs_check_live (names[0], as_json);

  g_autoptr (GError) error = NULL;
  g_autoptr (GPtrArray) subjects = choose_subjects (names, &error);
  if (subjects == NULL)
    return dfs_complain (error);

  dfs_for_each_at_once (subjects, check_subject);
  if (as_json)
    print_json (subjects);
  else
    print_table (subjects, names[0] == NULL);
  fflush (stdout);
  warn_unless_can_mount ();
  for (guint i = 0; i < subjects->len; i++)
    {
      const Subject *subject = subjects->pdata[i];
      if (!is_ready (subject) && (subject->configured || names[0] != NULL))
        return EXIT_FAILURE;
    }
  return EXIT_SUCCESS;
}

const DfsCommand dfs_command_check = {
  .name = "check",
  .synopsis = "[POOL...] [--live] [--json]",
  .summary = "Show what each backend needs, has and lacks, and try the keys",
  .examples = "  differently check\n"
              "  differently check gcp --json\n"
              "  differently check gcp --live\n",
  .main = check_main,
};
