#include "cli/mcp/server-command.h"

#include "cli/command.h"

/* Matches NAME=VALUE by the name, or by a password in a URL. */
#define LIKELY_SECRET "^[^=]*(KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|COOKIE)|://[^/]*@"

/* What any pool may need, beside its adapter's own. Every client passes HOME and PATH. */
static const char *const common_variables[] = {
  "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR",
  "TMPDIR",          "SSL_CERT_FILE",  "SSL_CERT_DIR",  "HTTP_PROXY",
  "HTTPS_PROXY",     "ALL_PROXY",      "NO_PROXY",      "http_proxy",
  "https_proxy",     "all_proxy",      "no_proxy",      NULL,
};

static void
add_variable (DfsServerCommand *self, const char *name)
{
  if (!g_ptr_array_find_with_equal_func (self->variables, name, g_str_equal, NULL))
    g_ptr_array_add (self->variables, g_strdup (name));
}

/* Leaves out those that are not set, which some clients would pass as empty or as "${NAME}". */
static void
add_matching_variables (DfsServerCommand *self, const char *const *patterns)
{
  g_auto (GStrv) names = g_listenv ();
  for (; patterns != NULL && *patterns != NULL; patterns++)
    for (char **name = names; *name != NULL; name++)
      if (g_pattern_match_simple (*patterns, *name) && dfs_variable_name_is_valid (*name))
        add_variable (self, *name);
}

/* Returns: (transfer full): what to give --env in place of @given */
static char *
take_assignment (DfsServerCommand *self, const char *given, GError **error)
{
  g_auto (GStrv) parts = g_strsplit (given, "=", 2);
  if (parts[1] != NULL
      && !g_regex_match_simple (LIKELY_SECRET, given, G_REGEX_CASELESS | G_REGEX_RAW, 0))
    return g_strdup (given);
  if (parts[1] != NULL && g_strcmp0 (parts[1], g_getenv (parts[0])) != 0)
    {
      dfs_fail (error, DFS_ERROR_CONFIG, "Export the variable, and give --env its name alone",
                "The value of --env %s looks like a secret, which must not be in a client's set-up",
                parts[0]);
      return NULL;
    }
  add_variable (self, parts[0]);
  return g_strdup (parts[0]);
}

/* Paths become absolute, since the client chooses the server's working directory. */
static gboolean
add_option (DfsServerCommand *self, const GOptionEntry *entry, const char *given, GError **error)
{
  gboolean is_path =
      g_strv_contains ((const char *const[]){ "DIR", "FILE", NULL }, entry->arg_description);
  char *value = g_str_equal (entry->long_name, "env") ? take_assignment (self, given, error)
                : is_path                             ? g_canonicalize_filename (given, NULL)
                                                      : g_strdup (given);
  if (value == NULL)
    return FALSE;
  g_ptr_array_add (self->args, g_strconcat ("--", entry->long_name, NULL));
  g_ptr_array_add (self->args, value);
  self->is_named |= g_str_equal (entry->long_name, "sandbox");
  self->expires |= g_str_equal (entry->long_name, "ttl");
  return g_utf8_validate (value, -1, NULL)
         || dfs_fail (error, DFS_ERROR_CONFIG, "Give another value",
                      "The value of --%s is not UTF-8, which a client's set-up cannot hold",
                      entry->long_name);
}

static gboolean
add_entry (DfsServerCommand *self, const GOptionEntry *entry, GError **error)
{
  if (entry->arg == G_OPTION_ARG_NONE)
    {
      if (*(gboolean *) entry->arg_data)
        g_ptr_array_add (self->args, g_strconcat ("--", entry->long_name, NULL));
      return TRUE;
    }
  if (entry->arg == G_OPTION_ARG_FILENAME || entry->arg == G_OPTION_ARG_STRING)
    {
      const char *value = *(char **) entry->arg_data;
      return value == NULL || add_option (self, entry, value, error);
    }
  g_assert (entry->arg == G_OPTION_ARG_FILENAME_ARRAY || entry->arg == G_OPTION_ARG_STRING_ARRAY);
  for (char **value = *(GStrv *) entry->arg_data; value != NULL && *value != NULL; value++)
    if (!add_option (self, entry, *value, error))
      return FALSE;
  return TRUE;
}

static gboolean
add_entries (DfsServerCommand *self, const GOptionEntry *entries, GError **error)
{
  for (; entries->long_name != NULL; entries++)
    if (!g_str_equal (entries->long_name, "print-config") && !add_entry (self, entries, error))
      return FALSE;
  return TRUE;
}

gboolean
dfs_server_command_init (DfsServerCommand *self, const GOptionEntry *entries,
                         const DfsProvider *provider, GError **error)
{
  *self = (DfsServerCommand){ .program = g_file_read_link ("/proc/self/exe", error),
                              .args = g_ptr_array_new_with_free_func (g_free),
                              .variables = g_ptr_array_new_with_free_func (g_free),
                              .expires = provider->config->ttl != 0 };
  g_ptr_array_add (self->args, g_strdup ("mcp"));
  add_matching_variables (self, common_variables);
  add_matching_variables (self, provider->adapter->variables);
  return self->program != NULL && add_entries (self, entries, error)
         && add_entries (self, dfs_common_entries, error);
}

void
dfs_server_command_clear (DfsServerCommand *self)
{
  g_clear_pointer (&self->program, g_free);
  g_clear_pointer (&self->args, g_ptr_array_unref);
  g_clear_pointer (&self->variables, g_ptr_array_unref);
}
