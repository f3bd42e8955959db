#include "shell/write/step.h"

enum
{
  MOVED_FROM_BYTES = 256 * 1024, /* less is as quick to copy */
};

static gboolean
has (const DfsChange *change, DfsChangeFlags flags)
{
  return (change->flags & flags) != 0;
}

/* With fewer digits, GNU chmod leaves a directory's set-id bits alone. */
#define MODE_FORMAT "%05o"

static void
add_time_or_dash (DfsPlan *plan, gint64 time)
{
  if (time == DFS_ANY_TIME)
    dfs_plan_add_text (plan, " -");
  else
    dfs_plan_add_text (plan, " %" G_GINT64_FORMAT, time);
}

void
dfs_step_add_assumptions (DfsPlan *plan, const DfsAssumed *assumed)
{
  dfs_plan_add_text (plan, "&&assume");
  dfs_plan_add_number (plan, assumed->ino);
  dfs_plan_add_number (plan, assumed->size);
  add_time_or_dash (plan, assumed->mtime);
  dfs_plan_add_text (plan, " %" G_GINT64_FORMAT " %" G_GINT64_FORMAT, assumed->ctime,
                     assumed->born_by);
  add_time_or_dash (plan, assumed->opened_at);
  if (assumed->folders[0] != 0)
    dfs_plan_add_number (plan, assumed->folders[0]);
}

/* Returns: (nullable): the command of checks.sh that must succeed first */
static const char *
choose_check (const DfsChange *change)
{
  static const char absent[] = "absent \"$p\"";
  gboolean guarded = has (change, DFS_CHANGE_GUARDED);
  if (has (change, DFS_CHANGE_EXCLUSIVE))
    return absent;
  if (has (change, DFS_CHANGE_IF_MISSING))
    return change->size == 0 ? "spare_any_file" : absent;
  if (change->extents != NULL && has (change, DFS_CHANGE_WAS_ABSENT))
    return guarded ? absent : "find_any_file";
  if (change->extents != NULL && (guarded || change->kind == DFS_CHANGE_PATCH))
    return "find_intact_file";
  if (change->extents != NULL)
    return has (change, DFS_CHANGE_MAY_CREATE) ? "find_file_or_none" : "find_file";
  if (change->kind == DFS_CHANGE_ATTRS)
    return has (change, DFS_CHANGE_WAS_FILE) ? "find_file" : NULL;
  if (guarded && has (change, DFS_CHANGE_WAS_FILE))
    return "intact_or_gone";
  return guarded && has (change, DFS_CHANGE_WAS_ABSENT) ? absent : NULL;
}

/* A change that finds the very file needs it in no particular folder. */
static gboolean
needs_its_folder (const DfsChange *change)
{
  return !has (change, DFS_CHANGE_WAS_FILE) || !dfs_change_finds_its_file (change);
}

/* A group of removals that was killed may have taken the folder too. */
static gboolean
may_have_lost_its_folder (const DfsChange *change)
{
  return has (change, DFS_CHANGE_MAY_HAVE_RUN)
         && (change->kind == DFS_CHANGE_UNLINK || change->kind == DFS_CHANGE_RMDIR);
}

void
dfs_step_add_folder_checks (DfsPlan *plan, DfsChange *const *changes, guint count)
{
  g_autoptr (GHashTable) checked = g_hash_table_new (g_int64_hash, g_int64_equal);
  g_autoptr (GString) inodes = g_string_new (NULL);
  g_autoptr (GString) paths = g_string_new (NULL);
  for (guint i = 0; i < count; i++)
    for (gsize which = 0; which < 2 && needs_its_folder (changes[i]); which++)
      {
        guint64 *folder = &changes[i]->assumed.folders[which];
        if (*folder == 0 || !g_hash_table_add (checked, folder))
          continue;
        g_autofree char *dir =
            g_path_get_dirname (which == 0 ? changes[i]->path : changes[i]->source);
        g_string_append_printf (inodes, "%s%" G_GUINT64_FORMAT, inodes->len > 0 ? "\n" : "",
                                *folder);
        dfs_shell_append (paths, dir);
      }
  if (paths->len > 0)
    dfs_plan_add_text (plan, "&&%s '%s'%s",
                       count == 1 && may_have_lost_its_folder (changes[0]) ? "has_inode_or_is_gone"
                                                                           : "have_inodes",
                       inodes->str, paths->str);
}

void
dfs_step_add_folder_time (DfsPlan *plan, const DfsChange *change, GHashTable *folder_times)
{
  g_autofree char *dir = g_path_get_dirname (change->path);
  const char *variable = g_hash_table_lookup (folder_times, dir);
  if (variable != NULL)
    dfs_plan_add_text (plan, "&&folder_before=$%s", variable);
}

/* These say where each run of the data goes, if that is added next. Returns where it ends. */
static guint64
add_run_arguments (DfsPlan *plan, const DfsChange *change)
{
  g_assert (change->extents != NULL);
  const DfsExtent *extents = (const DfsExtent *) (gpointer) change->extents->data;
  guint64 position = plan->data_size;
  guint64 end = 0;
  for (guint i = 0; i < change->extents->len;)
    {
      guint64 start = extents[i].offset;
      for (end = start; i < change->extents->len && extents[i].offset == end; i++)
        end += extents[i].length;
      dfs_plan_add_number (plan, start);
      dfs_plan_add_number (plan, position);
      dfs_plan_add_number (plan, end - start);
      position += end - start;
    }
  return end;
}

/* Doing that again would wipe out what someone else has written past the cut. */
static gboolean
cuts_and_grows (const DfsChange *change)
{
  return change->kept < MIN (change->assumed.size, change->size);
}

static void
add_checks (DfsPlan *plan, const DfsChange *change)
{
  const char *check = choose_check (change);
  if (has (change, DFS_CHANGE_WAS_FILE) && (check != NULL || change->keep_as != NULL))
    dfs_step_add_assumptions (plan, &change->assumed);
  if (check == NULL)
    return;
  if (change->kind == DFS_CHANGE_PUT && has (change, DFS_CHANGE_MAY_HAVE_RUN)
      && dfs_change_data_size (change) == change->size)
    dfs_plan_add_text (
        plan, "&&{ %s;accept_if_our_killed_write $? is_our_attempt %" G_GUINT64_FORMAT ";}", check,
        plan->data_size);
  else if (change->kind == DFS_CHANGE_PATCH && has (change, DFS_CHANGE_MAY_HAVE_RUN)
           && !cuts_and_grows (change))
    {
      dfs_plan_add_text (plan,
                         "&&{ %s;accept_if_our_killed_write $? has_our_patch %" G_GUINT64_FORMAT,
                         check, change->size);
      add_run_arguments (plan, change);
      dfs_plan_add_text (plan, ";}");
    }
  else
    dfs_plan_add_text (plan, "&&%s", check);
}

/* Adds the data too. Returns where it ends. */
static guint64
add_runs (DfsPlan *plan, const DfsChange *change)
{
  guint64 end = add_run_arguments (plan, change);
  dfs_plan_add_extents (plan, change);
  return end;
}

static void
add_resize (DfsPlan *plan, guint64 size)
{
  dfs_plan_add_text (plan, "&&resize \"$p\" %" G_GUINT64_FORMAT, size);
}

/* What can fail for want of room, or for the file's size, fails before anything is cut. */
static void
add_patch (DfsPlan *plan, const DfsChange *change)
{
  guint64 old_size = change->assumed.size;
  guint64 data_size = dfs_change_data_size (change);
  guint64 growth = MAX (change->size, old_size) - old_size;
  gboolean cuts = change->kept < old_size;
  if (MIN (growth, data_size) > 0)
    dfs_plan_add_text (plan, "&&has_room %" G_GUINT64_FORMAT " \"$p\"", MIN (growth, data_size));
  if (growth > data_size)
    add_resize (plan, change->size);
  if (cuts)
    add_resize (plan, change->kept);
  if (MIN (growth, data_size) > 0 && !cuts)
    dfs_plan_add_text (plan, "&&write_in_place");
  else
    dfs_plan_add_text (plan, "&&copy \"$p\"");
  if (add_runs (plan, change) != change->size && change->kept != change->size
      && (cuts || growth <= data_size))
    add_resize (plan, change->size);
}

static void
add_work (DfsPlan *plan, const DfsChange *change)
{
  switch (change->kind)
    {
    case DFS_CHANGE_PUT:
      dfs_plan_add_text (plan, "&&put");
      add_runs (plan, change);
      break;
    case DFS_CHANGE_PATCH:
      add_patch (plan, change);
      break;
    case DFS_CHANGE_APPEND:
      dfs_plan_add_text (plan, "&&append");
      dfs_plan_add_number (plan, plan->data_size);
      dfs_plan_add_number (plan, dfs_change_data_size (change));
      dfs_plan_add_extents (plan, change);
      break;
    case DFS_CHANGE_MKDIR:
    case DFS_CHANGE_MKFIFO:
      dfs_plan_add_text (plan, "&&%s " MODE_FORMAT,
                         change->kind == DFS_CHANGE_MKDIR ? "make_dir" : "make_fifo",
                         change->mode & 07777);
      break;
    case DFS_CHANGE_SYMLINK:
      dfs_plan_add_command (
          plan, has (change, DFS_CHANGE_MAY_HAVE_RUN) ? "make_symlink_again" : "make_symlink",
          change->source);
      break;
    case DFS_CHANGE_LINK:
      dfs_plan_add_command (plan,
                            has (change, DFS_CHANGE_MAY_HAVE_RUN) ? "make_link_again" : "make_link",
                            change->source);
      break;
    case DFS_CHANGE_RENAME:
      dfs_plan_add_text (plan, "&&%s%s", has (change, DFS_CHANGE_ON_DIR) ? "move_dir " : "",
                         has (change, DFS_CHANGE_EXCLUSIVE) ? "move_unless_taken" : "move");
      dfs_shell_append (plan->script, change->source);
      dfs_plan_add_text (plan, " \"$p\"");
      break;
    case DFS_CHANGE_UNLINK:
      dfs_plan_add_text (plan, "&&rm -f \"$p\"");
      break;
    case DFS_CHANGE_RMDIR:
      dfs_plan_add_text (plan, "&&remove_dir");
      break;
    default:
      break;
    }
}

static void
add_unlocked_work (DfsPlan *plan, const DfsChange *change)
{
  dfs_plan_add_text (plan, "&&action(){ :");
  add_work (plan, change);
  dfs_plan_add_text (plan, ";}&&unlocked action");
  if (change->extents != NULL && has (change, DFS_CHANGE_WAS_FILE))
    dfs_shell_append (plan->script, change->path);
  const char *paths[] = { change->path, dfs_change_origin (change) };
  for (gsize i = 0; i < G_N_ELEMENTS (paths) && paths[i] != NULL; i++)
    {
      g_autofree char *dir = g_path_get_dirname (paths[i]);
      dfs_shell_append (plan->script, dir);
    }
}

static void
add_mode (DfsPlan *plan, const DfsChange *change)
{
  if (!has (change, DFS_CHANGE_HAS_MODE))
    return;
  if (change->kind == DFS_CHANGE_ATTRS)
    dfs_plan_add_text (plan, "&&chmod " MODE_FORMAT " \"$p\"", change->mode & 07777);
  else if (change->extents != NULL)
    dfs_plan_add_text (plan, "&&{ [ -z \"$found\" ]||chmod $mode \"$p\";}");
}

static gint
compare_modes (gconstpointer a, gconstpointer b)
{
  return (gint) ((*(DfsChange *const *) a)->mode & 07777)
         - (gint) ((*(DfsChange *const *) b)->mode & 07777);
}

void
dfs_step_add_chmods (DfsPlan *plan, GPtrArray *changes)
{
  g_ptr_array_sort (changes, compare_modes);
  for (guint i = 0; i < changes->len; i++)
    {
      const DfsChange *change = changes->pdata[i];
      if (i == 0 || compare_modes (&changes->pdata[i - 1], &changes->pdata[i]) != 0)
        dfs_plan_add_text (plan, "&&chmod " MODE_FORMAT, change->mode & 07777);
      dfs_shell_append (plan->script, change->path);
    }
}

/* Only its owner may set the time of a file that others may write, so a write does not insist. */
static void
add_time (DfsPlan *plan, const DfsChange *change)
{
  gboolean is_write = change->extents != NULL || change->kind == DFS_CHANGE_SYMLINK;
  if (!is_write && !has (change, DFS_CHANGE_HAS_MTIME))
    return;
  if (dfs_change_has_exact_time (change))
    {
      dfs_plan_add_text (plan, "&&{ stamp \"$p\"");
      dfs_plan_add_seconds (plan, change->mtime);
      dfs_plan_add_text (plan, "%s;}", is_write ? "||:" : "");
      return;
    }
  dfs_plan_add_text (plan, is_write ? "&&stamp_write" : "&&stamp_now");
  dfs_plan_add_seconds (plan, change->mtime);
  if (!is_write)
    dfs_plan_add_text (plan, " %" G_GINT64_FORMAT, change->mtime);
  else if (has (change, DFS_CHANGE_HAS_MTIME))
    dfs_plan_add_text (plan, "&&{ [ -z \"$spared\" ]||touch -c \"$p\";}");
}

static void
add_change (DfsPlan *plan, const DfsChange *change, gboolean alone)
{
  g_autofree char *path = g_shell_quote (change->path);
  guint64 data_size = dfs_change_data_size (change);
  dfs_plan_add_text (plan, "&&subject %s", path);
  if (change->extents != NULL)
    dfs_plan_add_text (plan, " " MODE_FORMAT " %" G_GUINT64_FORMAT, change->mode & 07777,
                       data_size);
  if (change->kind == DFS_CHANGE_PUT)
    dfs_plan_add_text (plan, " %" G_GUINT64_FORMAT "%s", change->size,
                       alone && data_size > MOVED_FROM_BYTES && data_size == change->size ? " whole"
                                                                                          : "");
  add_checks (plan, change);
  if (change->keep_as != NULL)
    dfs_plan_add_command (plan, "keep", change->keep_as);
  (has (change, DFS_CHANGE_UNLOCK) ? add_unlocked_work : add_work) (plan, change);
  add_mode (plan, change);
  add_time (plan, change);
}

void
dfs_step_add_change (DfsPlan *plan, const DfsChange *change, gboolean alone)
{
  add_change (plan, change, alone);
  if (dfs_change_finds_its_file (change))
    dfs_plan_add_text (plan, "&&identify_found");
}

void
dfs_step_add_change_in_series (DfsPlan *plan, const DfsChange *change)
{
  add_change (plan, change, FALSE);
  dfs_plan_add_text (plan, "&&landed %" G_GUINT64_FORMAT, change->seq);
}
