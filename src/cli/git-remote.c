/* For a push, git talks to the sandbox through us. For a fetch we decline that and run
 * `git fetch-pack` ourselves, since only so can we have it check every object. That in turn starts
 * us with --upload-pack, to reach the sandbox. See gitremote-helpers(7). */
#include "cli/git-remote.h"

#include <stdio.h>

#include "base/report.h"
#include "cli/diff/git.h"
#include "cli/interrupt.h"
#include "cli/mount-link.h"
#include "cli/target.h"
#include "cli/transfer/git-service.h"
#include "pool/audit/log.h"

#define UPLOAD_PACK_OPTION "--upload-pack"
#define UNUSED_PATH "/" /* git wants one, and only passes it on to us */

enum
{
  SHA256_DIGITS = 64,
};

typedef struct
{
  const char *program;
  const char *address;
  GHashTable *options; /* by git's name, each as a flag of fetch-pack */
} Helper;

static const DfsCommand usage = { .name = DFS_GIT_REMOTE_PROGRAM };

static gboolean
serve_target (DfsTarget *target, const char *service, const char *path, GError **error)
{
  target->transfers = TRUE;
  GCancellable *cancellable = dfs_interrupt_catch (error);
  g_autoptr (DfsSandbox) sandbox =
      cancellable != NULL ? dfs_target_open_sandbox (target, cancellable, error) : NULL;
  if (sandbox == NULL || !dfs_mount_link_sync (sandbox, cancellable, error))
    return FALSE;
  g_autoptr (GError) failure = NULL;
  g_autofree char *safe_path = g_strconcat (*path == '/' ? "" : "./", path, NULL);
  gboolean ok = dfs_git_serve (sandbox, service, safe_path, cancellable, &failure);
  if (g_str_equal (service, "receive-pack"))
    dfs_mount_link_refresh (target->pool, sandbox, DFS_VERB_CHANGES_FILES);

  json_object *members = json_object_new_object ();
  dfs_json_set_string (members, "service", service);
  dfs_json_set_string (members, "path", *path != '\0' ? path : ".");
  dfs_audit (dfs_pool_get_provider (target->pool), target->name, DFS_AUDIT_ACTIONS, "git", members,
             failure);
  return ok || dfs_propagate (error, &failure);
}

/* Returns: (transfer none) (nullable): the path within @address, having set @target */
static const char *
parse_address (const char *address, DfsTarget *target)
{
  g_autofree char *prefix = g_strndup (address, strcspn (address, ":"));
  g_auto (GStrv) parts = g_strsplit (prefix, "/", -1);
  if (g_strv_length (parts) != 2 || *parts[0] == '\0' || !dfs_name_is_valid (parts[1])
      || !dfs_target_parse (target, &usage, prefix, DFS_TARGET_SANDBOX))
    {
      dfs_say ("'%s' is not POOL/NAME or POOL/NAME:PATH, as in differently::docker/job1.", address);
      return NULL;
    }
  return address + strlen (prefix) + (address[strlen (prefix)] == ':');
}

static int
serve (const char *address, const char *service)
{
  g_auto (DfsTarget) target = { 0 };
  g_autoptr (GError) error = NULL;
  const char *path = parse_address (address, &target);
  if (path == NULL)
    return DFS_EXIT_USAGE;
  return serve_target (&target, service, path, &error) ? EXIT_SUCCESS : dfs_complain (error);
}

/* The limit on git's memory is not meant for us and the provider's client. */
static char *
dup_upload_pack_flag (const Helper *self)
{
  GString *flag = g_string_new ("--upload-pack=ulimit -Sd \"$(ulimit -Hd)\"; exec");
  dfs_shell_append (flag, self->program);
  dfs_shell_append (flag, UPLOAD_PACK_OPTION);
  dfs_shell_append (flag, self->address);
  return g_string_free (flag, FALSE);
}

/* Returns: (transfer full) (nullable): its output; after a failure git has said why */
static char *
run_git (const char *const *argv, const char *input)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (GSubprocessLauncher) launcher =
      g_subprocess_launcher_new (G_SUBPROCESS_FLAGS_STDIN_PIPE | G_SUBPROCESS_FLAGS_STDOUT_PIPE);
  g_subprocess_launcher_set_child_setup (launcher, dfs_git_limit_memory, NULL, NULL);
  g_autoptr (GSubprocess) git = g_subprocess_launcher_spawnv (launcher, argv, &error);
  g_autoptr (GBytes) bytes = g_bytes_new_static (input, strlen (input));
  g_autoptr (GBytes) output = NULL;
  if (git == NULL || !g_subprocess_communicate (git, bytes, NULL, &output, NULL, &error))
    dfs_complain (error);
  else if (g_subprocess_get_successful (git))
    return g_strndup (g_bytes_get_data (output, NULL) ?: "", g_bytes_get_size (output));
  return NULL;
}

/* ls-remote passes on any name that the sandbox gives, and git would take further lines in one for
 * our own answers, such as "lock FILE", after which it removes that file. */
static gboolean
check_ref_line (const char *line)
{
  if (g_regex_match_simple (
          "^([0-9a-f]{40,64}|ref: [^\\x00-\\x20\\x7f]+)\\t[^\\x00-\\x20\\x7f]+\\z", line,
          G_REGEX_RAW, 0))
    return TRUE;
  g_autofree char *shown = dfs_printable (line);
  dfs_say ("The sandbox's list of refs is corrupt or forged, at '%.200s'. Check that its git is "
           "the real one.",
           shown);
  return FALSE;
}

/* ls-remote prints "ID\tNAME", and before that "ref: TARGET\tNAME" for a symbolic ref. */
static gboolean
list_refs (const Helper *self)
{
  g_autofree char *flag = dup_upload_pack_flag (self);
  g_autofree char *output =
      run_git ((const char *[]){ "git", "ls-remote", "--symref", flag, UNUSED_PATH, NULL }, "");
  if (output == NULL)
    return FALSE;
  g_autoptr (GString) list = g_string_new (NULL);
  gboolean is_sha256 = FALSE;
  gboolean follows_symref = FALSE;
  char *state = NULL;
  for (char *line = strtok_r (output, "\n", &state); line; line = strtok_r (NULL, "\n", &state))
    {
      if (!check_ref_line (line))
        return FALSE;
      gboolean is_symref = g_str_has_prefix (line, "ref: ");
      is_sha256 |= !is_symref && strcspn (line, "\t") == SHA256_DIGITS;
      g_strdelimit (line, "\t", ' ');
      if (!follows_symref)
        g_string_append_printf (list, "%s%s\n", is_symref ? "@" : "",
                                is_symref ? line + strlen ("ref: ") : line);
      follows_symref = is_symref;
    }
  printf ("%s%s\n", is_sha256 ? ":object-format sha256\n" : "", list->str);
  return TRUE;
}

/* @wanted: lines of "ID NAME" */
static gboolean
fetch (const Helper *self, const char *wanted)
{
  g_autofree char *flag = dup_upload_pack_flag (self);
  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();
  g_strv_builder_add_many (builder, "git", "-c", "fetch.fsckObjects=true", "-c", "pack.threads=1",
                           "fetch-pack", "--stdin", "--thin", flag, NULL);
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, self->options);
  for (gpointer option; g_hash_table_iter_next (&iter, NULL, &option);)
    g_strv_builder_add (builder, option);
  g_strv_builder_add (builder, UNUSED_PATH);
  g_auto (GStrv) argv = g_strv_builder_end (builder);
  g_autofree char *output = run_git ((const char *const *) argv, wanted);
  return output != NULL && putchar ('\n') != EOF;
}

static const char *
set_option (Helper *self, const char *text)
{
  static const struct
  {
    const char *name;
    const char *when; /* the value for which the flag is passed; if %NULL, it takes any value */
    const char *flag;
  } options[] = {
    { "cloning", "true", "--cloning" },
    { "deepen-not", NULL, "--shallow-exclude=" },
    { "deepen-relative", "true", "--deepen-relative" },
    { "deepen-since", NULL, "--shallow-since=" },
    { "depth", NULL, "--depth=" },
    { "followtags", "true", "--include-tag" },
    { "object-format", "", "" },
    { "progress", "false", "--no-progress" },
    { "update-shallow", "true", "--update-shallow" },
    { "verbosity", "0", "--quiet" },
  };
  g_auto (GStrv) words = g_strsplit (text, " ", 2);
  const char *value = words[0] != NULL && words[1] != NULL ? words[1] : "true";
  g_autofree char *quoted =
      *value == '"' ? g_strndup (value + 1, MAX (strlen (value), 2) - 2) : NULL;
  g_autofree char *plain = quoted != NULL ? g_strcompress (quoted) : g_strdup (value);
  for (gsize i = 0; i < G_N_ELEMENTS (options); i++)
    {
      if (g_strcmp0 (options[i].name, words[0]) != 0)
        continue;
      g_hash_table_remove (self->options, options[i].name);
      if (options[i].when == NULL || g_str_equal (options[i].when, plain))
        g_hash_table_insert (self->options, (char *) options[i].name,
                             g_strconcat (options[i].flag, options[i].when ? "" : plain, NULL));
      return "ok";
    }
  return "unsupported";
}

/* Reads byte by byte, since what follows a "connect" is not ours. Returns %NULL at the end. */
static char *
read_line (void)
{
  g_autoptr (GString) line = g_string_new (NULL);
  for (char c; read (STDIN_FILENO, &c, 1) == 1; g_string_append_c (line, c))
    if (c == '\n')
      return g_string_free (g_steal_pointer (&line), FALSE);
  return NULL;
}

static int
converse (Helper *self)
{
  g_autoptr (GString) wanted = g_string_new (NULL);
  for (gboolean ok = TRUE; ok && fflush (stdout) == 0;)
    {
      g_autofree char *line = read_line ();
      if (line == NULL || (*line == '\0' && wanted->len == 0))
        return EXIT_SUCCESS;
      if (g_str_equal (line, "capabilities"))
        puts ("connect\nfetch\noption\nobject-format\n");
      else if (g_str_has_prefix (line, "option "))
        puts (set_option (self, line + strlen ("option ")));
      else if (g_str_equal (line, "connect git-receive-pack"))
        return puts ("") >= 0 && fflush (stdout) == 0 ? serve (self->address, "receive-pack")
                                                      : EXIT_FAILURE;
      else if (g_str_has_prefix (line, "connect "))
        puts ("fallback");
      else if (g_str_equal (line, "list"))
        ok = list_refs (self);
      else if (g_str_has_prefix (line, "fetch "))
        g_string_append_printf (wanted, "%s\n", line + strlen ("fetch "));
      else if (*line == '\0')
        {
          ok = fetch (self, wanted->str);
          g_string_truncate (wanted, 0);
        }
      else
        {
          dfs_say ("git asked for '%s', which this helper does not offer.", line);
          ok = FALSE;
        }
    }
  return EXIT_FAILURE;
}

int
dfs_git_remote_main (char **argv)
{
  guint count = g_strv_length (argv);
  if (count == 4 && g_str_equal (argv[1], UPLOAD_PACK_OPTION))
    return serve (argv[2], "upload-pack");
  if (count != 3)
    {
      dfs_say ("git runs " DFS_GIT_REMOTE_PROGRAM " for you: try 'git fetch "
               "differently::POOL/NAME', and see 'man " DFS_GIT_REMOTE_PROGRAM "'.");
      return DFS_EXIT_USAGE;
    }
  g_auto (DfsTarget) target = { 0 };
  if (parse_address (argv[2], &target) == NULL)
    return DFS_EXIT_USAGE;
  g_autoptr (GHashTable) options = g_hash_table_new_full (g_str_hash, g_str_equal, NULL, g_free);
  return converse (&(Helper){ argv[0], argv[2], options });
}
