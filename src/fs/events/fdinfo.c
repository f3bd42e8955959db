#include "fs/events/fdinfo.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "fs/proc.h"

#define INOTIFY "anon_inode:inotify"

enum
{
  MINOR_BITS = 20, /* of a device as the kernel writes it */
};

/* Each watch is a line "inotify wd:1 ino:HEX sdev:HEX …". */
static gboolean
add_watches (const char *info, dev_t device, GHashTable *numbers)
{
  static const char label[] = " ino:";
  g_autofree char *ours =
      g_strdup_printf (" sdev:%x ", major (device) << MINOR_BITS | minor (device));
  gboolean any = FALSE;
  for (char *at = strstr (info, label); at != NULL; at = strstr (at, label))
    {
      guint64 number = g_ascii_strtoull (at + strlen (label), &at, 16);
      if (strncmp (at, ours, strlen (ours)) != 0)
        continue;
      g_hash_table_add (numbers, g_memdup2 (&number, sizeof number));
      any = TRUE;
    }
  return any;
}

static pid_t
process_of (pid_t thread)
{
  g_autofree char *status = dfs_proc_read (thread, "status");
  return (pid_t) dfs_proc_number (status, "\nTgid:", 10) ?: thread;
}

pid_t
dfs_find_watches (pid_t thread, dev_t device, GHashTable *numbers)
{
  g_autofree char *folder = g_strdup_printf ("/proc/%d/fd", (int) thread);
  DIR *listing = opendir (folder);
  if (listing == NULL)
    return -1;
  gboolean any = FALSE;
  for (const struct dirent *entry; (entry = readdir (listing)) != NULL;)
    {
      /* A stat of the descriptor could be a call to this very daemon. */
      char target[sizeof INOTIFY + 1] = "";
      if (readlinkat (dirfd (listing), entry->d_name, target, sizeof INOTIFY) < 0
          || !g_str_equal (target, INOTIFY))
        continue;
      g_autofree char *info = dfs_proc_read_fdinfo (thread, entry->d_name);
      any |= info != NULL && add_watches (info, device, numbers);
    }
  closedir (listing);
  return any ? process_of (thread) : 0;
}

GArray *
dfs_list_processes (void)
{
  GArray *processes = g_array_new (FALSE, FALSE, sizeof (pid_t));
  g_autoptr (GDir) listing = g_dir_open ("/proc", 0, NULL);
  for (const char *name; listing != NULL && (name = g_dir_read_name (listing)) != NULL;)
    {
      g_autofree char *path = g_build_filename ("/proc", name, NULL);
      pid_t process = (pid_t) g_ascii_strtoull (name, NULL, 10);
      struct stat status;
      if (process > 0 && stat (path, &status) == 0 && status.st_uid == getuid ())
        g_array_append_val (processes, process);
    }
  return processes;
}
