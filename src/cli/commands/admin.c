/* differently admin: secrets, pools and Google Cloud's set-up. */
#include "base/config/edit.h"
#include "base/config/yaml-syntax.h"
#include "base/wait.h"
#include "cli/command.h"
#include "provider/adapters/gcp/setup.h"

#include <errno.h>
#include <stdio.h>

#define GCP_ADAPTER "gcp-sandboxes"
#define GCP_POOL "gcp"
#define PATIENCE DFS_SECONDS (60)

enum
{
  MAX_SECRET_BYTES = 1 << 20
};

static GBytes *
read_secret (const char *path, GError **error)
{
  FILE *file = fopen (g_str_equal (path, "-") ? "/dev/stdin" : path, "re");
  g_autofree char *buffer = g_malloc (MAX_SECRET_BYTES + 1);
  gsize size = file != NULL ? fread (buffer, 1, MAX_SECRET_BYTES + 1, file) : 0;
  int number = file == NULL || ferror (file) ? errno : 0;
  if (file != NULL)
    fclose (file);

  /* The path is left out of messages, in case someone gave the key itself. */
  if (number != 0)
    dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give the file that holds the key, or - for stdin",
              "Cannot read the file of --from-file: %s", g_strerror (number));
  else if (size > MAX_SECRET_BYTES)
    dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give the file that holds the key",
              "The file of --from-file is larger than 1 MiB");
  else
    return g_bytes_new (buffer, size);
  return NULL;
}

static int
secret_put_main (const DfsCommand *self, char **args)
{
  g_autofree char *path = NULL;
  const GOptionEntry entries[] = {
    { "from-file", 0, 0, G_OPTION_ARG_FILENAME, &path, "The file with the key, or - for stdin",
      "FILE" },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 1, 1);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  if (path == NULL)
    return dfs_command_misused (self, "--from-file is missing");

  g_autoptr (GError) error = NULL;
  g_autoptr (GBytes) secret = read_secret (path, &error);
  if (secret == NULL || !dfs_config_put_secret (words[0], secret, &error))
    return dfs_complain (error);
  g_autofree char *file = dfs_config_secret_file (words[0]);
  printf ("Stored the secret %s in %s\n", words[0], file);
  return EXIT_SUCCESS;
}

/* Does nothing if @value is %NULL. */
static void
add_setting (GStrvBuilder *settings, const char *key, const char *value)
{
  g_autofree char *setting = value != NULL ? g_strconcat (key, "=", value, NULL) : NULL;
  if (setting != NULL)
    g_strv_builder_add (settings, setting);
}

/* Returns: (transfer full): the provider of a pool that is in no file yet */
static DfsProvider *
provider_of (const char *name, char **settings, GError **error)
{
  g_autofree char *text = dfs_config_format_pool (name, (const char *const *) settings, error);
  g_autoptr (DfsConfig) config =
      text != NULL ? dfs_config_parse ("the command line", text, strlen (text), error) : NULL;
  g_autofree char *default_state_dir = dfs_config_default_state_dir ();
  const char *state_dir = dfs_common_options.state_dir;
  const DfsProviderOptions options = { state_dir != NULL ? state_dir : default_state_dir,
                                       PATIENCE };
  return config != NULL ? dfs_provider_new (dfs_config_find_pool (config, name), &options, error)
                        : NULL;
}

/* The file that is in effect, if it is ours to change; a new one would hide it. */
static char *
choose_file (GError **error)
{
  if (dfs_common_options.config_file != NULL)
    return g_strdup (dfs_common_options.config_file);
  g_autoptr (DfsConfig) config = dfs_config_load (NULL, error);
  if (config == NULL)
    return NULL;
  if (config->file != NULL
      && (dfs_config_is_yaml (config->file) || access (config->file, W_OK) == 0))
    return g_strdup (config->file);
  char *users = dfs_config_default_file ();
  if (config->file != NULL && !g_str_equal (config->file, users))
    dfs_say ("From now on %s is read instead of %s, which you cannot write.", users, config->file);
  return users;
}

static gboolean
print_yaml (const char *file, const char *name, char **settings, GError **error)
{
  g_autoptr (DfsConfig) config = dfs_config_load (file, NULL);
  if (config != NULL && !dfs_config_check_pool_is_new (config, name, error))
    return FALSE;
  g_autofree char *item = dfs_config_format_yaml (name, (const char *const *) settings);
  dfs_say ("YAML is never rewritten. Add these lines to %s, under 'pools:'.", file);
  fputs (item, stdout);
  return TRUE;
}

static gboolean
add_pool (const char *name, char **settings, GError **error)
{
  g_autoptr (DfsProvider) provider = provider_of (name, settings, error);
  g_autofree char *file = provider != NULL ? choose_file (error) : NULL;
  if (file != NULL && dfs_config_is_yaml (file))
    return print_yaml (file, name, settings, error);
  if (file == NULL || !dfs_config_add_pool (file, name, (const char *const *) settings, error))
    return FALSE;

  printf (
      "Added the pool %s to %s\n'differently check %s' tries it; a running mount takes it up on "
      "SIGHUP.\n",
      name, file, name);
  g_autoptr (GPtrArray) requirements = dfs_provider_check (provider);
  for (guint i = 0; i < requirements->len; i++)
    {
      const DfsRequirement *one = requirements->pdata[i];
      if (!one->met)
        dfs_say ("The pool still lacks: %s. %s.", one->what, one->remedy);
    }
  return TRUE;
}

/* In `pool add`, --config also names the file. A key never has a '/' in it. */
static void
sort_config_options (char **values, GStrvBuilder *settings)
{
  for (; values != NULL && *values != NULL; values++)
    if ((*values)[strcspn (*values, "=/")] == '=')
      g_strv_builder_add (settings, *values);
    else
      {
        g_free (dfs_common_options.config_file);
        dfs_common_options.config_file = g_strdup (*values);
      }
}

static gboolean
has_bare_word (char **values)
{
  for (; values != NULL && *values != NULL; values++)
    if (strpbrk (*values, "=/") == NULL && !g_str_has_suffix (*values, ".conf")
        && !dfs_config_is_yaml (*values))
      return TRUE;
  return FALSE;
}

static char *
list_adapters (void)
{
  GString *text = g_string_new ("One of:");
  for (const DfsAdapter *const *row = dfs_adapters (); *row != NULL; row++)
    g_string_append_printf (text, " %s", (*row)->name);
  return g_string_free (text, FALSE);
}

static int
pool_add_main (const DfsCommand *self, char **args)
{
  g_autofree char *adapter = NULL;
  g_autofree char *trust = NULL;
  g_autofree char *most = NULL;
  g_autofree char *secret = NULL;
  g_auto (GStrv) values = NULL;
  g_autofree char *adapters = list_adapters ();
  const GOptionEntry entries[] = {
    { "adapter", 0, 0, G_OPTION_ARG_FILENAME, &adapter, adapters, "A" },
    { "trust", 0, 0, G_OPTION_ARG_FILENAME, &trust, "external or private", "T" },
    { "config", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &values,
      "A key of the pool, or else the file to add it to; may be repeated", "K=V" },
    { "max-concurrency", 0, 0, G_OPTION_ARG_FILENAME, &most, "The most sandboxes at a time", "N" },
    { "secret", 0, 0, G_OPTION_ARG_FILENAME, &secret, "The stored key to use", "NAME" },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 1, 1);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  if (adapter == NULL)
    return dfs_command_misused (self, "--adapter is missing; 'differently check' lists them");
  if (trust == NULL && !g_str_equal (adapter, "local"))
    return dfs_command_misused (self, "--trust is missing; give external or private");
  if (has_bare_word (values))
    return dfs_command_misused (self, "--config takes KEY=VALUE, or a file such as ./pools.conf");

  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();
  add_setting (builder, "adapter", adapter);
  add_setting (builder, "trust", trust);
  add_setting (builder, "maxConcurrency", most);
  sort_config_options (values, builder);
  add_setting (builder, "credentials.secret", secret);
  g_auto (GStrv) settings = g_strv_builder_end (builder);
  g_autoptr (GError) error = NULL;
  return add_pool (words[0], settings, &error) ? EXIT_SUCCESS : dfs_complain (error);
}

typedef struct
{
  char *project;
  char *location;
  char *secret;
  char *api_url;
  gboolean internet;
  char *engine;
  char *template;
} Setup;

static void
setup_clear (Setup *self)
{
  g_free (self->project);
  g_free (self->location);
  g_free (self->secret);
  g_free (self->api_url);
  g_free (self->engine);
  g_free (self->template);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Setup, setup_clear)

/* Prints " OPTION PREFIXVALUE" for a shell, unless @value is %NULL. */
static void
print_option (const char *option, const char *prefix, const char *value)
{
  if (value == NULL)
    return;
  gboolean plain = value[strspn (value, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-/:")] == '\0';
  g_autofree char *word = plain ? g_strdup (value) : g_shell_quote (value);
  printf (" %s %s%s", option, prefix, word);
}

static void
print_pool_add (const Setup *setup)
{
  fputs ("differently", stdout);
  print_option ("--config", "", dfs_common_options.config_file);
  fputs (" admin pool add " GCP_POOL " --adapter " GCP_ADAPTER " --trust external", stdout);
  print_option ("--config", "project=", setup->project);
  print_option ("--config", "location=", setup->location);
  print_option ("--config", "reasoningEngine=", setup->engine);
  print_option ("--config", "template=", setup->template);
  print_option ("--config", "apiURL=", setup->api_url);
  print_option ("--secret", "", setup->secret);
  putchar ('\n');
}

static void
show_step (const char *message, G_GNUC_UNUSED gpointer data)
{
  dfs_say ("%s", message);
}

static gboolean
set_up (Setup *setup, GError **error)
{
  g_autofree char *key = setup->secret != NULL ? dfs_config_secret_file (setup->secret) : NULL;
  if (key != NULL && !g_file_test (key, G_FILE_TEST_EXISTS))
    return dfs_fail (error, DFS_ERROR_CONFIG,
                     "Store the key with 'differently admin secret put NAME --from-file FILE'",
                     "No stored secret has the name that --secret gives");

  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();
  add_setting (builder, "adapter", GCP_ADAPTER);
  add_setting (builder, "trust", "external");
  add_setting (builder, "project", setup->project);
  add_setting (builder, "location", setup->location);
  add_setting (builder, "apiURL", setup->api_url);
  add_setting (builder, "credentials.secret", setup->secret);
  g_auto (GStrv) settings = g_strv_builder_end (builder);
  g_autoptr (DfsProvider) provider = provider_of (GCP_POOL, settings, error);
  return provider != NULL
         && dfs_gcp_setup (provider, setup->internet, show_step, NULL, &setup->engine,
                           &setup->template, NULL, error);
}

static int
gcp_setup_main (const DfsCommand *self, char **args)
{
  g_auto (Setup) setup = { 0 };
  const GOptionEntry entries[] = {
    { "project", 0, 0, G_OPTION_ARG_FILENAME, &setup.project, "The project's ID", "P" },
    { "location", 0, 0, G_OPTION_ARG_FILENAME, &setup.location, "A region, such as us-central1",
      "L" },
    { "internet", 0, 0, G_OPTION_ARG_NONE, &setup.internet, "Let the sandboxes reach the internet",
      NULL },
    { "secret", 0, 0, G_OPTION_ARG_FILENAME, &setup.secret,
      "The stored key to use, instead of the default credentials", "NAME" },
    { "api-url", 0, 0, G_OPTION_ARG_FILENAME, &setup.api_url,
      "Another endpoint than Google's, such as an emulator", "URL" },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 0, 0);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  if (setup.project == NULL || setup.location == NULL)
    return dfs_command_misused (self, "Both --project and --location are needed");

  g_autoptr (GError) error = NULL;
  if (!set_up (&setup, &error))
    return dfs_complain (error);
  dfs_say ("The project is ready. This command adds the pool:");
  print_pool_add (&setup);
  return EXIT_SUCCESS;
}

const DfsCommand dfs_command_secret_put = {
  .name = "admin secret put",
  .synopsis = "NAME --from-file FILE",
  .summary = "Store a key that only you can read",
  .examples = "  differently admin secret put gcp-key --from-file key.json\n"
              "  pass show e2b | differently admin secret put e2b-key --from-file -\n",
  .main = secret_put_main,
};

const DfsCommand dfs_command_pool_add = {
  .name = "admin pool add",
  .synopsis = "NAME --adapter A --trust T [--config K=V]...",
  .summary = "Add a pool to the configuration file",
  .examples = "  differently admin pool add e2b --adapter e2b --trust external --secret e2b-key\n"
              "  differently admin pool add jail --adapter local --config isolation=bubblewrap\n"
              "  differently admin pool add docker --adapter docker --trust private \\\n"
              "      --config image=debian:12\n"
              "  differently admin pool add lab --adapter ssh --trust private --config host=lab\n",
  .main = pool_add_main,
};

const DfsCommand dfs_command_gcp_setup = {
  .name = "admin gcp setup",
  .synopsis = "--project P --location L [--internet] [--secret NAME]",
  .summary = "Prepare a Google Cloud project, and print the 'pool add' line",
  .examples =
      "  differently admin gcp setup --project acme --location us-central1 --secret gcp-key\n",
  .main = gcp_setup_main,
};
