#include "fs/daemon/options.h"

#include <errno.h>
#include <stdlib.h>

#include "base/duration.h"
#include "base/wait.h"
#include "fs/fs.h"

#define SEE_HELP "See 'differentlyfs --help'"

enum
{
  DEFAULT_CACHE_SECONDS = 2,
  DEFAULT_RETRY_SECONDS = 60,
  DEFAULT_CACHE_MIB = 128,
  MAX_SECONDS = 365 * 24 * 3600,
  MIB = 1 << 20,
};

const char dfs_options_help[] =
    "Usage: differentlyfs [-f] [-d] [-o OPTION,...] [SOURCE] MOUNTPOINT\n"
    "\n"
    "Mounts cloud sandboxes as directories, and returns once the mount is usable.\n"
    "SOURCE is only the name that the list of mounts shows.\n"
    "\n"
    "  -f                   stay in the foreground and log to stderr\n"
    "  -d                   the same, and log each request\n"
    "  -h, --help           show this\n"
    "  -V, --version        show the version\n"
    "\n"
    "Options:\n"
    "  config=FILE          the pools (default: ~/.config/differently/pools.conf,\n"
    "                       then /etc/differently/pools.conf)\n"
    "  state_dir=DIR        the journal and local sandboxes, for one mount at a time\n"
    "                       (default: ~/.local/state/differently)\n"
    "  cache_timeout=D      how soon changes by others are seen (default: 2)\n"
    "  cache_size=MIB       memory for file data (default: 128)\n"
    "  retry_timeout=D      how long to retry a provider that is down (default: 60)\n"
    "  sync                 no write-back: every change waits for the sandbox\n"
    "  symlinks=contain|raw whether links may point out of files/ (default: contain)\n"
    "  trust=private        serve no external pool\n"
    "  nocheck              mount although a pool lacks a requirement\n"
    "and FUSE's own, such as ro, allow_root and auto_unmount; see mount.fuse3(8).\n"
    "\n"
    "SIGHUP reloads the pools. SIGTERM unmounts and sends what is pending.\n"
    "\n"
    "Examples:\n"
    "  mkdir -p ~/sbx && differentlyfs ~/sbx\n"
    "  mkdir ~/sbx/pools/local/job1 && cd ~/sbx/pools/local/job1\n"
    "  cp -r ~/src/app/. files/ && echo 'exec make test' > ctl && cat stdout exit_code\n"
    "  cd && differently unmount ~/sbx\n"
    "\n"
    "In /etc/fstab:\n"
    "  sandboxes /mnt/sbx fuse.differentlyfs config=/etc/differently/pools.conf,_netdev 0 0\n";

/* What mount(8) passes on although it is meant for others. The mount is always nosuid,nodev. */
static const char *const ignored[] = { "auto",    "noauto",   "user",     "nouser",
                                       "users",   "owner",    "group",    "nofail",
                                       "dev",     "suid",     "defaults", "comment",
                                       "_netdev", "relatime", "subtype",  NULL };

typedef struct
{
  DfsOptions *options;
  GPtrArray *words;
  GError *error;
} Parser;

static gboolean
bad_value (GError **error, const char *key, const char *value, const char *expected)
{
  return dfs_fail (error, DFS_ERROR_CONFIG, SEE_HELP, "The option %s must be %s, not '%s'", key,
                   expected, value);
}

static gboolean
parse_path (const char *key, const char *value, char **out_path, GError **error)
{
  if (*value == '\0')
    return bad_value (error, key, value, "a path");
  g_free (*out_path);
  /* No shell expands a tilde after a comma. */
  *out_path = g_str_has_prefix (value, "~/") ? g_build_filename (g_get_home_dir (), value + 1, NULL)
                                             : g_canonicalize_filename (value, NULL);
  return TRUE;
}

static gboolean
parse_seconds (const char *key, const char *value, gint64 least, gint64 *out_time, GError **error)
{
  double seconds;
  if (!dfs_duration_parse (value, &seconds) || seconds > MAX_SECONDS
      || DFS_SECONDS (seconds) < least)
    return bad_value (error, key, value,
                      least > 0 ? "seconds above 0, or a duration such as 1m30s"
                                : "seconds, or a duration such as 500ms");
  *out_time = DFS_SECONDS (seconds);
  return TRUE;
}

static gboolean
parse_size (const char *key, const char *value, gsize *out_bytes, GError **error)
{
  guint64 mib;
  if (!g_ascii_string_to_unsigned (value, 10, 1, G_MAXSSIZE / MIB, &mib, NULL))
    return bad_value (error, key, value, "a whole number of MiB, at least 1");
  *out_bytes = mib * MIB;
  return TRUE;
}

static gboolean
parse_choice (const char *key, const char *value, const char *off, const char *on, gboolean *out_on,
              GError **error)
{
  g_autofree char *expected = g_strdup_printf ("%s or %s", off, on);
  *out_on = g_str_equal (value, on);
  return *out_on || g_str_equal (value, off) || bad_value (error, key, value, expected);
}

/* Returns whether @option is ours; @error is then set if it is wrong. */
static gboolean
take_option (DfsOptions *self, const char *option, GError **error)
{
  g_autofree char *key = g_strndup (option, strcspn (option, "="));
  const char *value = option[strlen (key)] == '=' ? option + strlen (key) + 1 : "";

  if (g_str_equal (key, "config"))
    parse_path (key, value, &self->config_file, error);
  else if (g_str_equal (key, "state_dir"))
    parse_path (key, value, &self->state_dir, error);
  else if (g_str_equal (key, "cache_timeout"))
    parse_seconds (key, value, 0, &self->cache_timeout, error);
  else if (g_str_equal (key, "retry_timeout"))
    parse_seconds (key, value, 1, &self->retry_timeout, error);
  else if (g_str_equal (key, "cache_size"))
    parse_size (key, value, &self->cache_bytes, error);
  else if (g_str_equal (key, "symlinks"))
    parse_choice (key, value, "contain", "raw", &self->raw_symlinks, error);
  else if (g_str_equal (key, "trust"))
    parse_choice (key, value, "external", "private", &self->private_only, error);
  else if (g_str_equal (option, "sync") || g_str_equal (option, "async"))
    self->sync = g_str_equal (option, "sync");
  else if (g_str_equal (option, "nocheck"))
    self->nocheck = TRUE;
  else if (g_str_equal (option, "allow_other"))
    dfs_fail (error, DFS_ERROR_CONFIG, "Give each user their own mount, or use allow_root",
              "allow_other would let every user run commands with your keys");
  else
    return g_strv_contains (ignored, key) || g_ascii_strncasecmp (key, "x-", 2) == 0;
  return TRUE;
}

static gboolean
take_flag (DfsOptions *self, const char *flag, GError **error)
{
  if (g_str_equal (flag, "-f"))
    self->foreground = TRUE;
  else if (g_str_equal (flag, "-d"))
    self->foreground = self->debug = TRUE;
  else if (g_str_equal (flag, "-h") || g_str_equal (flag, "--help"))
    self->help = TRUE;
  else if (g_str_equal (flag, "-V") || g_str_equal (flag, "--version"))
    self->version = TRUE;
  /* -s asks FUSE for one thread, which no caller could tell from several. */
  else if (!g_str_equal (flag, "-s") && !g_str_equal (flag, "--"))
    return dfs_fail (error, DFS_ERROR_CONFIG, SEE_HELP, "There is no option %s", flag);
  return TRUE;
}

/* Returns 1 to leave the argument to libfuse, 0 to drop it, and -1 to stop. */
static int
on_argument (void *data, const char *argument, int key, struct fuse_args *kept G_GNUC_UNUSED)
{
  Parser *parser = data;
  if (key == FUSE_OPT_KEY_NONOPT)
    {
      if (!g_str_equal (argument, "--"))
        g_ptr_array_add (parser->words, g_strdup (argument));
    }
  else if (*argument == '-')
    take_flag (parser->options, argument, &parser->error);
  else if (g_str_equal (argument, "debug"))
    return parser->options->foreground = TRUE;
  else if (!take_option (parser->options, argument, &parser->error))
    return 1;
  return parser->error != NULL ? -1 : 0;
}

static gboolean
resolve_mountpoint (DfsOptions *self, const char *path, GError **error)
{
  /* With drop_privileges, mount.fuse3 mounts by itself and hands over the descriptor. */
  if (g_str_has_prefix (path, "/dev/fd/"))
    {
      self->mountpoint = g_strdup (path);
      return TRUE;
    }
  struct stat attr;
  self->mountpoint = realpath (path, NULL);
  if (self->mountpoint == NULL || stat (self->mountpoint, &attr) != 0)
    {
      int number = errno;
      g_autofree char *remedy =
          number == ENOTCONN
              ? g_strdup_printf ("Its daemon has died: run 'fusermount3 -uz %s' first", path)
              : g_strdup ("Make that directory, or name another");
      return dfs_fail (error, DFS_ERROR_CONFIG, remedy, "Cannot mount on %s: %s", path,
                       g_strerror (number));
    }
  if (!S_ISDIR (attr.st_mode))
    return dfs_fail (error, DFS_ERROR_CONFIG, "Name a directory",
                     "Cannot mount on %s: it is not a directory", path);
  return TRUE;
}

/* To reach a path inside its own mount, the daemon would wait for itself. */
static gboolean
check_outside_mount (const DfsOptions *self, const char *key, const char *path, GError **error)
{
  g_autofree char *inside = g_build_filename (self->mountpoint, "/", NULL);
  g_autofree char *whole = g_strconcat (path, "/", NULL);
  return whole == NULL || !g_str_has_prefix (whole, inside)
         || dfs_fail (error, DFS_ERROR_CONFIG, "Mount on another directory",
                      "The mount would hide its own %s, %s", key, path);
}

static void
add_mount_options (DfsOptions *self, const char *source)
{
  g_autofree char *name = g_strconcat ("fsname=", source, NULL);
  g_autofree char *options = NULL;
  fuse_opt_add_opt (&options, "nosuid,nodev,subtype=" DFS_FS_TYPE);
  fuse_opt_add_opt_escaped (&options, name);
  /* First, so that the user's own fsname wins. */
  fuse_opt_insert_arg (&self->fuse_args, 1, options);
  fuse_opt_insert_arg (&self->fuse_args, 1, "-o");
}

gboolean
dfs_options_parse (DfsOptions *self, int argc, char **argv, GError **error)
{
  *self = (DfsOptions){ .state_dir = dfs_config_default_state_dir (),
                        .cache_timeout = DFS_SECONDS (DEFAULT_CACHE_SECONDS),
                        .retry_timeout = DFS_SECONDS (DEFAULT_RETRY_SECONDS),
                        .cache_bytes = (gsize) DEFAULT_CACHE_MIB * MIB,
                        .fuse_args = FUSE_ARGS_INIT (argc, argv) };
  g_autoptr (GPtrArray) words = g_ptr_array_new_with_free_func (g_free);
  Parser parser = { self, words, NULL };
  if (fuse_opt_parse (&self->fuse_args, &parser, NULL, on_argument) != 0)
    return parser.error != NULL
               ? dfs_propagate (error, &parser.error)
               : dfs_fail (error, DFS_ERROR_CONFIG, SEE_HELP, "The command line is not valid");
  if (self->help || self->version)
    return TRUE;
  if (words->len < 1 || words->len > 2)
    return dfs_fail (error, DFS_ERROR_CONFIG, SEE_HELP, "Name one directory to mount on");

  add_mount_options (self, words->len == 2 ? words->pdata[0] : DFS_FS_TYPE);
  return resolve_mountpoint (self, words->pdata[words->len - 1], error)
         && check_outside_mount (self, "state_dir", self->state_dir, error)
         && check_outside_mount (self, "config", self->config_file, error);
}

void
dfs_options_clear (DfsOptions *self)
{
  g_free (self->mountpoint);
  g_free (self->config_file);
  g_free (self->state_dir);
  fuse_opt_free_args (&self->fuse_args);
}
