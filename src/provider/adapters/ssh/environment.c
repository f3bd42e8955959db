#include "provider/adapters/ssh/environment.h"

#define SEND_ENV "sendenv "

/* ssh needs these itself, and none holds a secret. */
static const char *const needed[] = {
  "HOME", "KRB5CCNAME", "PATH", "SSH_ASKPASS_REQUIRE", "SSH_AUTH_SOCK", NULL,
};

static gboolean
is_sent (const char *name, char **settings)
{
  for (; *settings != NULL; settings++)
    if (g_str_has_prefix (*settings, SEND_ENV)
        && g_pattern_match_simple (*settings + strlen (SEND_ENV), name))
      return TRUE;
  return FALSE;
}

GStrv
dfs_ssh_dup_unsent_environment (DfsDriver *driver, const char *host, GCancellable *cancellable,
                                GError **error)
{
  DfsDriverCall call = { .words = (const char *[]){ "-G", "--", host, NULL } };
  g_autofree char *text = dfs_driver_try (driver, &call, cancellable, error);
  if (text == NULL)
    return NULL;
  g_auto (GStrv) settings = g_strsplit_set (text, "\r\n", -1);
  g_autoptr (GStrvBuilder) kept = g_strv_builder_new ();
  for (char **variable = driver->envp; *variable != NULL; variable++)
    {
      g_autofree char *name = g_strndup (*variable, strcspn (*variable, "="));
      if (g_strv_contains (needed, name) || !is_sent (name, settings))
        g_strv_builder_add (kept, *variable);
    }
  return g_strv_builder_end (kept);
}
