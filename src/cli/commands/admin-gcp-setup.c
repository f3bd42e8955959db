/* differently admin gcp setup. */
#include "base/config/edit.h"
#include "cli/command.h"
#include "cli/settings.h"
#include "provider/adapters/gcp/setup.h"

#include <stdio.h>

#define GCP_ADAPTER "gcp-sandboxes"
#define GCP_POOL "gcp"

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
  dfs_settings_add (builder, "adapter", GCP_ADAPTER);
  dfs_settings_add (builder, "trust", "external");
  dfs_settings_add (builder, "project", setup->project);
  dfs_settings_add (builder, "location", setup->location);
  dfs_settings_add (builder, "apiURL", setup->api_url);
  dfs_settings_add (builder, "credentials.secret", setup->secret);
  g_auto (GStrv) settings = g_strv_builder_end (builder);
  g_autoptr (DfsProvider) provider = dfs_settings_make_provider (GCP_POOL, settings, error);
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

const DfsCommand dfs_command_gcp_setup = {
  .name = "admin gcp setup",
  .synopsis = "--project P --location L [--internet] [--secret NAME]",
  .summary = "Prepare a Google Cloud project, and print the 'pool add' line",
  .examples =
      "  differently admin gcp setup --project acme --location us-central1 --secret gcp-key\n",
  .main = gcp_setup_main,
};
