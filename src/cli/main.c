/* The companion command: finds the subcommand and runs it. */
#include "base/footprint.h"
#include "base/remedy.h"
#include "base/spelling.h"
#include "cli/command.h"
#include "cli/git-remote.h"
#include "cli/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <stdio.h>

enum
{
  MAX_NAME_WORDS = 3,
};

static const DfsCommand *const commands[] = {
  &dfs_command_check,     &dfs_command_ls,          &dfs_command_info,      &dfs_command_create,
  &dfs_command_rm,        &dfs_command_ctl,         &dfs_command_cp,        &dfs_command_push,
  &dfs_command_pull,      &dfs_command_diff,        &dfs_command_attach,    &dfs_command_detach,
  &dfs_command_exec,      &dfs_command_shell,       &dfs_command_jobs,      &dfs_command_logs,
  &dfs_command_reload,    &dfs_command_unmount,     &dfs_command_run,       &dfs_command_mcp,
  &dfs_command_audit,     &dfs_command_secret_put,  &dfs_command_pool_add,  &dfs_command_pool_set,
  &dfs_command_pool_list, &dfs_command_pool_remove, &dfs_command_gcp_setup,
};

static void
print_help (FILE *out)
{
  fputs ("Usage: differently [--config FILE] [--state-dir DIR] [-d] COMMAND [ARGUMENT...]\n\n"
         "The companion of differentlyfs, which makes sandboxes ordinary directories.\n\n"
         "Commands:\n",
         out);
  for (gsize i = 0; i < G_N_ELEMENTS (commands); i++)
    fprintf (out, "  %-17s %s\n", commands[i]->name, commands[i]->summary);
  fputs ("\nExamples:\n"
         "  differently check\n"
         "  echo 'print(1)' | differently run --pool local -- python3\n"
         "  differently exec -C ~/sbx/pools/local/job1/files -- make test\n"
         "  differently unmount ~/sbx\n\n"
         "'differently COMMAND --help' shows a command's options, and --version the version.\n",
         out);
}

/* Returns how many of @args spell the command's name, or 0. */
static guint
match (const DfsCommand *command, char **args)
{
  g_auto (GStrv) words = g_strsplit (command->name, " ", -1);
  guint count = 0;
  for (; words[count] != NULL; count++)
    if (g_strcmp0 (words[count], args[count]) != 0)
      return 0;
  return count;
}

/* The guess for the most words wins, so that a command of several is guessed whole. */
static const char *
guess_command (char **args)
{
  const char *names[G_N_ELEMENTS (commands) + 1] = { NULL };
  for (gsize i = 0; i < G_N_ELEMENTS (commands); i++)
    names[i] = commands[i]->name;
  const char *guess = NULL;
  g_autoptr (GString) typed = g_string_new (NULL);
  for (gsize i = 0; i < MAX_NAME_WORDS && args[i] != NULL; i++)
    {
      g_string_append_printf (typed, "%s%s", i > 0 ? " " : "", args[i]);
      const char *found = dfs_spelling_guess (typed->str, names);
      if (found != NULL && (strchr (found, ' ') != NULL) == (i > 0))
        guess = found;
    }
  return guess;
}

static int
dispatch (char **args)
{
  for (gsize i = 0; i < G_N_ELEMENTS (commands); i++)
    {
      guint count = match (commands[i], args);
      if (count > 0)
        return commands[i]->main (commands[i], args + count - 1);
    }
  if (g_strcmp0 (args[0], "help") == 0 || g_strv_contains ((const char **) args, "--help"))
    {
      print_help (stdout);
      return EXIT_SUCCESS;
    }
  const char *guess = guess_command (args);
  if (guess != NULL)
    {
      dfs_say ("There is no such command. Did you mean '%s'? 'differently --help' lists them all.",
               guess);
      return DFS_EXIT_USAGE;
    }
  if (args[0] != NULL)
    dfs_say ("'%s' does not start a whole command of those below.", args[0]);
  print_help (stderr);
  return DFS_EXIT_USAGE;
}

static int
parse_and_dispatch (char **argv)
{
  gboolean help = FALSE;
  gboolean version = FALSE;
  const GOptionEntry entries[] = {
    { "help", 'h', 0, G_OPTION_ARG_NONE, &help, NULL, NULL },
    { "version", 'V', 0, G_OPTION_ARG_NONE, &version, NULL, NULL },
    G_OPTION_ENTRY_NULL,
  };
  g_autoptr (GOptionContext) context = g_option_context_new (NULL);
  g_option_context_set_help_enabled (context, FALSE);
  g_option_context_add_main_entries (context, entries, NULL);
  g_option_context_add_main_entries (context, dfs_common_entries, NULL);

  /* Only what comes before the command's name is ours to parse. */
  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();
  g_strv_builder_add (builder, *argv++);
  while (*argv != NULL && **argv == '-')
    {
      gboolean has_value = g_str_equal (*argv, "--config") || g_str_equal (*argv, "--state-dir");
      g_strv_builder_add (builder, *argv++);
      if (has_value && *argv != NULL)
        g_strv_builder_add (builder, *argv++);
    }
  g_auto (GStrv) options = g_strv_builder_end (builder);
  g_autoptr (GError) error = NULL;
  if (!g_option_context_parse_strv (context, &options, &error))
    {
      dfs_say ("%s. See 'differently --help'.", error->message);
      return DFS_EXIT_USAGE;
    }

  if (version)
    puts ("differently " PACKAGE_VERSION);
  else if (help)
    print_help (stdout);
  else
    return dispatch (argv);
  return EXIT_SUCCESS;
}

/* The lower layers log failures that they also return, and the commands print those themselves. */
static void
log_line (G_GNUC_UNUSED const char *domain, GLogLevelFlags level, const char *message,
          G_GNUC_UNUSED gpointer data)
{
  if (dfs_common_options.debug || (dfs_common_options.reports && (level & G_LOG_LEVEL_MESSAGE) != 0)
      || (level & G_LOG_LEVEL_MASK) <= G_LOG_LEVEL_WARNING)
    dfs_say ("%s", message);
}

/* Otherwise a socket or a ctl file could take the number of a closed stream. */
static void
fill_standard_streams (void)
{
  int fd = open ("/dev/null", O_RDWR);
  while (fd >= 0 && fd <= STDERR_FILENO)
    fd = dup (fd);
  close (fd);
}

int
main (G_GNUC_UNUSED int argc, char **argv)
{
  dfs_limit_footprint ();
  dfs_remedy_name_commands ();
  fill_standard_streams ();
  setlocale (LC_CTYPE, "");
  g_log_set_handler (G_LOG_DOMAIN, G_LOG_LEVEL_MASK, log_line, NULL);

  int status = g_str_has_suffix (argv[0], DFS_GIT_REMOTE_PROGRAM) ? dfs_git_remote_main (argv)
                                                                  : parse_and_dispatch (argv);
  if (fflush (stdout) != 0 || ferror (stdout))
    {
      dfs_say ("Cannot write to stdout: %s.", g_strerror (errno));
      status = EXIT_FAILURE;
    }
  dfs_interrupt_reraise ();
  return status;
}
