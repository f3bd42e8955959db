/* differently admin secret put. */
#include "base/config/edit.h"
#include "cli/command.h"

#include <errno.h>
#include <stdio.h>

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

const DfsCommand dfs_command_secret_put = {
  .name = "admin secret put",
  .synopsis = "NAME --from-file FILE",
  .summary = "Store a key that only you can read",
  .examples = "  differently admin secret put gcp-key --from-file key.json\n"
              "  pass show e2b | differently admin secret put e2b-key --from-file -\n",
  .main = secret_put_main,
};
