#include "cli/diff/git.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/config/files.h"
#include "base/report.h"

#define MAX_MEMORY_BYTES ((rlim_t) 2 << 30)
#define MAX_OUTPUT_BYTES ((rlim_t) 256 << 20)

enum
{
  MAX_CPU_SECONDS = 120,
  MAX_COMPLAINT_BYTES = 1000,
};

static void
clean_environment (GSubprocessLauncher *launcher, const char *home)
{
  g_auto (GStrv) names = g_listenv ();
  for (char **name = names; *name != NULL; name++)
    if (g_str_has_prefix (*name, "GIT_"))
      g_subprocess_launcher_unsetenv (launcher, *name);
  g_subprocess_launcher_setenv (launcher, "HOME", home, TRUE);
  g_subprocess_launcher_setenv (launcher, "XDG_CONFIG_HOME", home, TRUE);
  g_subprocess_launcher_setenv (launcher, "GIT_CONFIG_NOSYSTEM", "1", TRUE);
}

static void
set_environment (GSubprocessLauncher *launcher, const DfsGitCall *call)
{
  if (call->clean_home != NULL)
    clean_environment (launcher, call->clean_home);
  const char *const variables[][2] = {
    { "GIT_DIR", call->git_dir },
    { "GIT_WORK_TREE", call->work_tree },
    { "GIT_INDEX_FILE", call->index_file },
    { "GIT_OBJECT_DIRECTORY", call->object_dir },
    { "GIT_COMMON_DIR", NULL },
    { "GIT_FLUSH", "0" },
    { "LANGUAGE", "C" },
  };
  for (gsize i = 0; i < G_N_ELEMENTS (variables); i++)
    if (variables[i][1] != NULL)
      g_subprocess_launcher_setenv (launcher, variables[i][0], variables[i][1], TRUE);
    else
      g_subprocess_launcher_unsetenv (launcher, variables[i][0]);
  for (const char *const *pair = call->env; pair != NULL && *pair != NULL; pair += 2)
    g_subprocess_launcher_setenv (launcher, pair[0], pair[1], TRUE);
}

void
dfs_git_limit_memory (G_GNUC_UNUSED gpointer data)
{
  struct rlimit limit;
  getrlimit (RLIMIT_DATA, &limit);
  limit.rlim_cur = MIN (limit.rlim_cur, MAX_MEMORY_BYTES);
  setrlimit (RLIMIT_DATA, &limit);
}

static void
set_limits (gpointer data)
{
  const DfsGitCall *call = data;
  if (call->limits_memory)
    dfs_git_limit_memory (NULL);
  if (!call->limits_time_and_output)
    return;
  /* git would go on after a failed write. */
  signal (SIGXFSZ, SIG_DFL);
  setrlimit (RLIMIT_CPU, &(struct rlimit){ MAX_CPU_SECONDS, MAX_CPU_SECONDS + 1 });
  setrlimit (RLIMIT_CORE, &(struct rlimit){ 0, 0 });
  setrlimit (RLIMIT_FSIZE, &(struct rlimit){ MAX_OUTPUT_BYTES, MAX_OUTPUT_BYTES });
}

static DfsFd
open_input (const DfsGitCall *call)
{
  if (call->input == NULL)
    return open (call->input_file ?: "/dev/null", O_RDONLY | O_CLOEXEC);
  g_auto (DfsFd) fd = memfd_create ("git-input", MFD_CLOEXEC);
  gsize size;
  const void *data = g_bytes_get_data (call->input, &size);
  return fd >= 0 && dfs_write_all (fd, data, size) && lseek (fd, 0, SEEK_SET) == 0
             ? g_steal_fd (&fd)
             : -1;
}

/* @streams: its stdin, stdout and stderr. They are files, so that it never waits for us. */
static GSubprocess *
spawn (const DfsGitCall *call, const char *const *argv, const int streams[3], GError **error)
{
  g_autoptr (GSubprocessLauncher) launcher = g_subprocess_launcher_new (G_SUBPROCESS_FLAGS_NONE);
  g_subprocess_launcher_set_cwd (launcher, call->folder);
  set_environment (launcher, call);
  g_subprocess_launcher_set_child_setup (launcher, set_limits, (gpointer) call, NULL);
  g_subprocess_launcher_take_stdin_fd (launcher, fcntl (streams[0], F_DUPFD_CLOEXEC, 0));
  g_subprocess_launcher_take_stdout_fd (launcher, fcntl (streams[1], F_DUPFD_CLOEXEC, 0));
  g_subprocess_launcher_take_stderr_fd (launcher, fcntl (streams[2], F_DUPFD_CLOEXEC, 0));
  g_autoptr (GError) failure = NULL;
  GSubprocess *git = g_subprocess_launcher_spawnv (launcher, argv, &failure);
  g_autofree char *remedy = g_strjoin (", or ", "Install git", call->way_around, NULL);
  if (g_error_matches (failure, G_SPAWN_ERROR, G_SPAWN_ERROR_NOENT)
      && g_file_test (call->folder, G_FILE_TEST_IS_DIR))
    dfs_fail (error, DFS_ERROR_UNSUPPORTED, remedy, "This machine has no git to %s",
              call->purpose ?: "run");
  else if (git == NULL)
    dfs_propagate (error, &failure);
  return git;
}

static void
report_failure (const DfsGitCall *call, GSubprocess *git, int complaints, GError **error)
{
  char words[MAX_COMPLAINT_BYTES + 1];
  words[MAX (pread (complaints, words, MAX_COMPLAINT_BYTES, 0), 0)] = '\0';
  g_autofree char *cause = dfs_printable (g_strdelimit (g_strstrip (words), "\n", ' '));
  if (g_str_has_suffix (cause, "."))
    cause[strlen (cause) - 1] = '\0';
  int ended_by = g_subprocess_get_if_signaled (git) ? g_subprocess_get_term_sig (git) : 0;
  dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, call->remedy ?: "Repair the repository",
            "git cannot %s: %s", call->purpose ?: "go on",
            ended_by == SIGXFSZ ? "its output passes the limit of 256 MiB"
            : ended_by != 0     ? g_strsignal (ended_by)
            : *cause != '\0'    ? cause
                                : "it gave no reason");
}

GBytes *
dfs_git_run (const DfsGitCall *call, const char *const *argv, GCancellable *cancellable,
             GError **error)
{
  g_auto (DfsFd) input = open_input (call);
  g_auto (DfsFd) output =
      call->output_file != NULL
          ? open (call->output_file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)
          : memfd_create ("git-output", MFD_CLOEXEC);
  g_auto (DfsFd) complaints = memfd_create ("git-complaints", MFD_CLOEXEC);
  if (input < 0 || output < 0 || complaints < 0)
    {
      dfs_fail_errno (error, errno, "Cannot run git");
      return NULL;
    }
  g_autoptr (GSubprocess) git = spawn (call, argv, (int[]){ input, output, complaints }, error);
  if (git == NULL)
    return NULL;
  if (!g_subprocess_wait (git, cancellable, error))
    {
      /* On SIGTERM, git removes its lock files. */
      g_subprocess_send_signal (git, SIGTERM);
      g_subprocess_wait (git, NULL, NULL);
      return NULL;
    }
  if (!g_subprocess_get_if_exited (git)
      || g_subprocess_get_exit_status (git) > (call->may_say_none ? 1 : 0))
    {
      report_failure (call, git, complaints, error);
      return NULL;
    }
  if (call->output_file != NULL)
    return g_bytes_new (NULL, 0);
  g_autoptr (GMappedFile) mapped = g_mapped_file_new_from_fd (output, FALSE, error);
  return mapped != NULL ? g_mapped_file_get_bytes (mapped) : NULL;
}

char *
dfs_git_take_text (GBytes *output)
{
  g_autoptr (GBytes) taken = output;
  if (taken == NULL)
    return NULL;
  gsize size;
  const char *text = g_bytes_get_data (taken, &size);
  return size > 0 ? g_strndup (text, size - (text[size - 1] == '\n')) : g_strdup ("");
}

GPtrArray *
dfs_git_take_fields (GBytes *output)
{
  g_autoptr (GBytes) taken = output;
  if (taken == NULL)
    return NULL;
  GPtrArray *fields = g_ptr_array_new_with_free_func (g_free);
  gsize size;
  const char *field = g_bytes_get_data (taken, &size);
  for (const char *end; size > 0 && (end = memchr (field, '\0', size)) != NULL;
       size -= end + 1 - field, field = end + 1)
    g_ptr_array_add (fields, g_strdup (field));
  return fields;
}

gboolean
dfs_git_take_success (GBytes *output)
{
  g_autoptr (GBytes) taken = output;
  return taken != NULL;
}

GChecksum *
dfs_git_begin_blob_id (gboolean uses_sha256, guint64 size)
{
  GChecksum *sum = g_checksum_new (uses_sha256 ? G_CHECKSUM_SHA256 : G_CHECKSUM_SHA1);
  g_autofree char *header = g_strdup_printf ("blob %" G_GUINT64_FORMAT, size);
  g_checksum_update (sum, (const guchar *) header, (gssize) strlen (header) + 1);
  return sum;
}

const char *
dfs_git_get_least_config (gboolean uses_sha256)
{
  return uses_sha256 ? "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
                     : "";
}

gboolean
dfs_git_make_repository (const char *path, gboolean uses_sha256, GError **error)
{
  g_autofree char *objects = g_build_filename (path, "objects", "info", NULL);
  g_autofree char *refs = g_build_filename (path, "refs", NULL);
  g_autofree char *config = g_build_filename (path, "config", NULL);
  g_autofree char *head = g_build_filename (path, "HEAD", NULL);
  return dfs_make_folder (objects, error) && dfs_make_folder (refs, error)
         && g_file_set_contents_full (config, dfs_git_get_least_config (uses_sha256), -1,
                                      G_FILE_SET_CONTENTS_NONE, 0600, error)
         && g_file_set_contents_full (head, "ref: refs/heads/main\n", -1, G_FILE_SET_CONTENTS_NONE,
                                      0600, error);
}
