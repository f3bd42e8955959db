#include "provider/adapters/ssh/errors.h"

#define REFUSAL "differently-refusal "

typedef struct
{
  const char *word;
  DfsError code;
  const char *before; /* the detail */
  const char *after;
  const char *remedy; /* nullable */
} Refusal;

static const Refusal refusals[] = {
  { "gone", DFS_ERROR_NOT_FOUND, "there is no folder ", "", NULL },
  { "taken", DFS_ERROR_EXISTS, "the name ", " is taken", NULL },
  { "unwritable", DFS_ERROR_DENIED, "", " is not a folder that you may write to",
    "Correct its permissions, or choose another place with the key directory" },
  { "theirs", DFS_ERROR_DENIED, "", " belongs to another user",
    "Choose another place with the key directory" },
  { "closed", DFS_ERROR_DENIED, "you may not enter ", "", "Correct its permissions" },
  { "lacks", DFS_ERROR_CONFIG, "there is no program ", "",
    "Install coreutils, findutils and grep there, or BusyBox" },
  { "newer", DFS_ERROR_INVALID_STATE, "a later release of differentlyfs made ", "",
    "Use that release for it" },
  { "own", DFS_ERROR_INVALID_REQUEST, "", " belongs to this pool already",
    "Use the sandbox by its name" },
  { "nested", DFS_ERROR_INVALID_REQUEST, "a copy of ", " would lie inside it",
    "Attach a folder further down, or set the key directory to a place outside it" },
  { "leftovers", DFS_ERROR_SANDBOX_FAILED, "it is deleted, but some of its files stay: ", "",
    "Remove them there as their owner" },
  { "failed", DFS_ERROR_SANDBOX_FAILED, "", "",
    "Check the permissions and the free space on the host" },
};

gboolean
dfs_ssh_read_refusal (const DfsPoolConfig *config, const char *stderr_text, GError **error)
{
  const char *found = strstr (stderr_text, REFUSAL);
  if (found == NULL)
    return FALSE;
  g_auto (GStrv) parts = g_strsplit (found + strlen (REFUSAL), " ", 2);
  for (const Refusal *row = refusals; row < refusals + G_N_ELEMENTS (refusals); row++)
    if (g_strcmp0 (parts[0], row->word) == 0)
      {
        dfs_fail (error, row->code, row->remedy, "On %s, %s%s%s",
                  dfs_pool_config_get (config, "host"), row->before,
                  parts[1] != NULL ? g_strdelimit (parts[1], "\r\n", ' ') : "a tool failed",
                  row->after);
        return TRUE;
      }
  return FALSE;
}

char *
dfs_ssh_login_command (const DfsPoolConfig *config)
{
  g_autofree char *file = dfs_pool_config_dup_path (config, "sshConfig");
  return g_strdup_printf ("ssh %s%s%s%s", file != NULL ? "-F " : "", file ?: "",
                          file != NULL ? " " : "", dfs_pool_config_get (config, "host"));
}

typedef struct
{
  const char *pattern; /* of ssh's words; the last line that matches is shown */
  DfsError code;
  gboolean may_pass; /* if the host has answered before */
  const char *cause;
  const char *remedy; /* follows "Run 'ssh HOST'" */
} Symptom;

/* The first that matches counts. */
static const Symptom symptoms[] = {
  { "[Hh]ost key for .* has changed|REMOTE HOST IDENTIFICATION HAS CHANGED|REVOKED HOST KEY",
    DFS_ERROR_DENIED, FALSE, "A changed host key bars the login to",
    "to see which. If the host's owner confirms the new key, remove the old one with ssh-keygen -R "
    "and log in once" },
  { "Host key verification failed", DFS_ERROR_DENIED, FALSE,
    "An unknown host key bars the login to",
    "once, and accept the key if its fingerprint is right" },
  { "Permission denied \\(|Too many authentication failures", DFS_ERROR_DENIED, FALSE,
    "No key of yours is accepted for the login to",
    "and make it work with no prompt: install your key with ssh-copy-id, and if it has a "
    "passphrase, ssh-add it to the agent that SSH_AUTH_SOCK names when you mount" },
  { "Bad configuration option|[Bb]ad owner or permissions|Can't open user config|line [0-9]+: "
    "|Unable to negotiate|contains invalid characters",
    DFS_ERROR_CONFIG, FALSE, "ssh cannot use its configuration for",
    "and correct what it names. OpenSSH must be 8.7 or later" },
  { "Could not resolve hostname .*(not known|No address|does not resolve)", DFS_ERROR_CONFIG, TRUE,
    "There is no host", "to try it, and correct the key host or your SSH configuration" },
};

/* Returns: (transfer full) (nullable): the last line that matches */
static char *
find_line (char **lines, const char *pattern)
{
  const char *found = NULL;
  for (; *lines != NULL; lines++)
    if (g_regex_match_simple (pattern, *lines, 0, 0))
      found = *lines;
  return g_strdup (found);
}

/* Returns: (transfer full): its lines, without ornament, final stops or news of multiplexing */
static GStrv
split_stderr (const char *stderr_text)
{
  g_autoptr (GStrvBuilder) kept = g_strv_builder_new ();
  g_auto (GStrv) lines = g_strsplit_set (stderr_text, "\r\n", -1);
  for (char **line = lines; *line != NULL; line++)
    {
      gsize length = strlen (g_strstrip (*line));
      if (length > 0 && (*line)[length - 1] == '.')
        (*line)[length - 1] = '\0';
      if (**line != '\0' && **line != '@' && !g_str_has_prefix (*line, "mux_client_")
          && !g_str_has_prefix (*line, "Control socket connect"))
        g_strv_builder_add (kept, *line);
    }
  return g_strv_builder_end (kept);
}

void
dfs_ssh_judge (const DfsPoolConfig *config, const char *stderr_text, gboolean reached,
               GError **error)
{
  if (dfs_ssh_read_refusal (config, stderr_text, error))
    return;
  const char *host = dfs_pool_config_get (config, "host");
  g_autofree char *login = dfs_ssh_login_command (config);
  g_auto (GStrv) lines = split_stderr (stderr_text);
  g_autofree char *all = g_strjoinv ("; ", lines);
  for (const Symptom *row = symptoms; row < symptoms + G_N_ELEMENTS (symptoms); row++)
    if (g_regex_match_simple (row->pattern, stderr_text, 0, 0) && !(row->may_pass && reached))
      {
        g_autofree char *line = find_line (lines, row->pattern);
        g_autofree char *remedy = g_strdup_printf (
            "Run '%s' %s%s", login, row->remedy,
            row->code == DFS_ERROR_DENIED
                ? ". A mount tries again after a while, or at 'refresh' in the pool's .ctl"
                : "");
        dfs_fail (error, row->code, remedy, "%s %s: %s", row->cause, host,
                  row->code == DFS_ERROR_CONFIG ? all : line ?: all);
        return;
      }
  g_autofree char *remedy =
      g_strdup_printf ("Check the key host and the network, and that '%s' works", login);
  dfs_fail (error, DFS_ERROR_NOT_RUN, remedy, "Cannot reach %s: %s", host,
            *all != '\0' ? all : "the connection ended");
}
