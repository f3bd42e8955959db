#include "provider/adapters/ssh/connections.h"

#include "base/wait.h"
#include "provider/adapters/ssh/environment.h"
#include "provider/adapters/ssh/errors.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum
{
  /* sshd allows ten sessions. The master uses one, and one may still be closing. On a host that
   * allows fewer, an ssh that is refused a session makes a connection of its own. */
  MAX_SESSIONS = 8,
  MAX_BASE_LENGTH = 60, /* a socket's path has 108 bytes, and ssh adds 17 to ours for a moment */
  MAX_GREETING_BYTES = 1 << 20,
  SSH_FAILED = 255,
};

#define LOGIN_TIME DFS_SECONDS (30)
#define SPARE_TIME DFS_SECONDS (30)
/* sshd and fail2ban block an address after a few refused logins, and the user's own ssh with it. */
#define FIRST_LOGIN_DELAY DFS_SECONDS (30)
#define LONGEST_LOGIN_DELAY DFS_SECONDS (600)

/* The login's shell parses this, and it means the same to csh and fish. The script follows as a
 * line of stdin, which also keeps it out of ps on both machines. */
static const char bootstrap[] = "exec sh -c '" DFS_SCRIPT_FROM_LINE "'";

/* The master's own session lasts until our end of its stdin closes, so that even a daemon that is
 * killed leaves no master. ControlPersist would, and would also hide a jump host's errors. */
#define MASTER_SCRIPT "printf %s differently- connected; exec cat"
#define MASTER_READY "differently-connected"

typedef struct
{
  DfsPipes *master;
  char *folder; /* private, for the socket */
  char *socket;
  GArray *sessions; /* of GPid: the ssh of each */
  gint64 last_busy;
} Connection;

struct DfsSshConnections
{
  DfsDriver *driver;
  const char *host;
  GMutex lock;
  GCond changed;
  GPtrArray *all;      /* of Connection, the oldest first */
  gboolean connecting; /* one login at a time, which spares sshd's MaxStartups too */
  guint64 logins;      /* that have ended, with or without success */
  GError *failure;     /* of the last login, for those who waited for it */
  gint64 login_delay;  /* 0 unless a login was refused since the last success */
  gint64 next_login;   /* until then, calls get @failure */
  gboolean reached;
};

static void
connection_free (Connection *self)
{
  if (self->master != NULL)
    {
      kill (-dfs_pipes_get_pid (self->master), SIGTERM);
      dfs_pipes_release (self->master);
    }
  if (self->socket != NULL)
    {
      unlink (self->socket);
      rmdir (self->folder);
    }
  g_free (self->socket);
  g_free (self->folder);
  g_array_unref (self->sessions);
  g_free (self);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC (Connection, connection_free)

DfsSshConnections *
dfs_ssh_connections_new (DfsDriver *driver, const char *host)
{
  DfsSshConnections *self = g_new0 (DfsSshConnections, 1);
  self->driver = driver;
  self->host = host;
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  self->all = g_ptr_array_new_with_free_func ((GDestroyNotify) connection_free);
  return self;
}

void
dfs_ssh_connections_free (DfsSshConnections *self)
{
  g_ptr_array_unref (self->all);
  g_clear_error (&self->failure);
  g_cond_clear (&self->changed);
  g_mutex_clear (&self->lock);
  g_free (self);
}

gboolean
dfs_ssh_connections_have_reached (DfsSshConnections *self)
{
  DFS_LOCK (&self->lock);
  return self->reached;
}

void
dfs_ssh_connections_allow_login (DfsSshConnections *self)
{
  DFS_LOCK (&self->lock);
  self->next_login = 0;
}

/* ssh would expand % and $ in a path. */
static gboolean
suits_sockets (const char *base)
{
  return base != NULL && base[0] == '/' && strlen (base) <= MAX_BASE_LENGTH
         && strpbrk (base, "%$") == NULL;
}

static gboolean
make_socket_folder (Connection *self, GError **error)
{
  const char *bases[] = { g_getenv ("XDG_RUNTIME_DIR"), g_getenv ("TMPDIR"), "/tmp" };
  for (gsize i = 0; i < G_N_ELEMENTS (bases); i++)
    if (suits_sockets (bases[i]))
      {
        g_free (self->folder);
        self->folder = g_build_filename (bases[i], "differently-ssh.XXXXXX", NULL);
        if (g_mkdtemp_full (self->folder, 0700) != NULL)
          {
            self->socket = g_build_filename (self->folder, "s", NULL);
            return TRUE;
          }
      }
  return dfs_fail (error, DFS_ERROR_CONFIG,
                   "Set XDG_RUNTIME_DIR to a short path that you may write to",
                   "Cannot make a folder for ssh's socket in /tmp: %s", g_strerror (errno));
}

static DfsPipes *
start_ssh (DfsSshConnections *self, const Connection *connection, const char *role,
           gboolean terminal, GError **error)
{
  const char *words[] = {
    role, terminal ? "-tt" : "-T", "-S", connection->socket, "--", self->host, bootstrap, NULL
  };
  return dfs_driver_open (self->driver, words, terminal, error);
}

/* @until: nullable */
static gboolean
send_script (DfsPipes *pipes, const char *script, const char *until, GCancellable *cancellable,
             GError **error)
{
  g_autofree char *line = dfs_script_to_line (script);
  DfsWatchdog watchdog = dfs_watchdog_start (LOGIN_TIME, (DfsLiveness){ 0 });
  DfsExchange exchange = { line, strlen (line), until, .max_size = MAX_GREETING_BYTES,
                           .watchdog = &watchdog };
  g_autoptr (GBytes) greeting = dfs_pipes_exchange (pipes, &exchange, cancellable, error);
  return greeting != NULL;
}

/* Leaves the child to be reaped by its pipes. @out_code is -1 unless it has exited. */
static gboolean
is_running (GPid pid, int *out_code)
{
  siginfo_t info = { 0 };
  int result = waitid (P_PID, (id_t) pid, &info, WEXITED | WNOHANG | WNOWAIT);
  if (out_code != NULL)
    *out_code = info.si_pid != 0 && info.si_code == CLD_EXITED ? info.si_status : -1;
  return result == 0 && info.si_pid == 0;
}

static void
explain_login (DfsSshConnections *self, DfsPipes *master, GError **error)
{
  const DfsPoolConfig *config = self->driver->parent.config;
  g_autofree char *stderr_text = dfs_pipes_dup_stderr (master);
  int code = -1;
  is_running (dfs_pipes_get_pid (master), &code);
  gboolean reached = dfs_ssh_connections_have_reached (self);
  if (code >= 0 && code != SSH_FAILED && !reached)
    {
      g_autofree char *login = dfs_ssh_login_command (config);
      g_autofree char *remedy =
          g_strdup_printf ("Use an account on which '%s sh -c true' works", login);
      dfs_fail (error, DFS_ERROR_CONFIG, remedy, "The login to %s runs no sh, and ends with %d%s%s",
                self->host, code, *stderr_text != '\0' ? ": " : "",
                g_strdelimit (stderr_text, "\r\n", ' '));
    }
  else
    dfs_ssh_judge (config,
                   *stderr_text != '\0' || dfs_pipes_have_ended (master) ? stderr_text
                                                                         : "it does not answer",
                   reached, error);
}

/* Only the one thread that logs in changes the environment, or reads it without the lock. */
static gboolean
withhold_variables (DfsSshConnections *self, GCancellable *cancellable, GError **error)
{
  GStrv envp = dfs_ssh_dup_unsent_environment (self->driver, self->host, cancellable, error);
  if (envp == NULL)
    return FALSE;
  DFS_LOCK (&self->lock);
  g_strfreev (self->driver->envp);
  self->driver->envp = envp;
  return TRUE;
}

static Connection *
log_in (DfsSshConnections *self, GCancellable *cancellable, GError **error)
{
  g_autoptr (Connection) connection = g_new0 (Connection, 1);
  connection->sessions = g_array_new (FALSE, FALSE, sizeof (GPid));
  if (!withhold_variables (self, cancellable, error) || !make_socket_folder (connection, error))
    return NULL;
  connection->master = start_ssh (self, connection, "-oControlMaster=yes", FALSE, error);
  if (connection->master == NULL)
    return NULL;
  if (send_script (connection->master, MASTER_SCRIPT, MASTER_READY, cancellable, NULL))
    return g_steal_pointer (&connection);
  if (!g_cancellable_set_error_if_cancelled (cancellable, error))
    explain_login (self, connection->master, error);
  return NULL;
}

/* A cleaner of /tmp may have removed the folder, and then anyone could make one of that name. */
static gboolean
is_usable (const Connection *self)
{
  struct stat status;
  return dfs_pipes_are_usable (self->master) && lstat (self->socket, &status) == 0
         && lstat (self->folder, &status) == 0 && status.st_uid == geteuid ();
}

/* Forgets the sessions that have ended, and closes the connections that are dead or no longer
 * needed. */
static void
close_unused (DfsSshConnections *self)
{
  DFS_ASSERT_LOCKED (&self->lock);
  gint64 now = dfs_monotonic_time ();
  for (guint i = 0; i < self->all->len;)
    {
      Connection *connection = self->all->pdata[i];
      GArray *sessions = connection->sessions;
      for (guint j = sessions->len; j-- > 0;)
        if (!is_running (g_array_index (sessions, GPid, j), NULL))
          g_array_remove_index_fast (sessions, j);
      if (sessions->len > 0)
        connection->last_busy = now;
      if (!is_usable (connection) || (i > 0 && now - connection->last_busy > SPARE_TIME))
        g_ptr_array_remove_index (self->all, i);
      else
        i++;
    }
}

/* Unlocks meanwhile. */
static Connection *
add_connection (DfsSshConnections *self, GCancellable *cancellable, GError **error)
{
  self->connecting = TRUE;
  g_mutex_unlock (&self->lock);
  g_autoptr (GError) failure = NULL;
  Connection *connection = log_in (self, cancellable, &failure);
  g_mutex_lock (&self->lock);
  self->connecting = FALSE;
  self->logins++;
  g_cond_broadcast (&self->changed);
  g_clear_error (&self->failure);
  if (dfs_error_is (failure, DFS_ERROR_DENIED))
    {
      self->login_delay = CLAMP (2 * self->login_delay, FIRST_LOGIN_DELAY, LONGEST_LOGIN_DELAY);
      self->next_login = dfs_monotonic_time () + self->login_delay;
    }
  if (connection == NULL)
    {
      self->failure = dfs_error_is_cancelled (failure) ? NULL : g_error_copy (failure);
      dfs_propagate (error, &failure);
      return NULL;
    }
  self->reached = TRUE;
  self->login_delay = 0;
  g_ptr_array_add (self->all, connection);
  return connection;
}

static Connection *
find_free_connection (DfsSshConnections *self, GCancellable *cancellable, GError **error)
{
  for (guint64 logins = self->logins;;)
    {
      close_unused (self);
      for (guint i = 0; i < self->all->len; i++)
        if (((Connection *) self->all->pdata[i])->sessions->len < MAX_SESSIONS)
          return self->all->pdata[i];
      if (self->failure != NULL
          && (self->logins != logins || dfs_monotonic_time () < self->next_login))
        {
          g_propagate_error (error, g_error_copy (self->failure));
          return NULL;
        }
      if (!self->connecting)
        return add_connection (self, cancellable, error);
      if (!dfs_cond_wait (&self->changed, &self->lock, DFS_FOREVER, cancellable, error))
        return NULL;
    }
}

static DfsPipes *
start_session (DfsSshConnections *self, gboolean terminal, GCancellable *cancellable,
               GError **error)
{
  DFS_LOCK (&self->lock);
  Connection *connection = find_free_connection (self, cancellable, error);
  DfsPipes *pipes = connection != NULL
                        ? start_ssh (self, connection, "-oControlMaster=no", terminal, error)
                        : NULL;
  if (pipes == NULL)
    return NULL;
  GPid pid = dfs_pipes_get_pid (pipes);
  g_array_append_val (connection->sessions, pid);
  connection->last_busy = dfs_monotonic_time ();
  return pipes;
}

DfsPipes *
dfs_ssh_connections_open (DfsSshConnections *self, const char *script, gboolean terminal,
                          GCancellable *cancellable, GError **error)
{
  DfsPipes *pipes = start_session (self, terminal, cancellable, error);
  /* If this fails, the caller finds that the script does not start, and asks why. */
  if (pipes != NULL)
    send_script (pipes, script, NULL, cancellable, NULL);
  return pipes;
}
