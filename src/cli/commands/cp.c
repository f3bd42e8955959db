/* differently cp. */
#include "cli/interrupt.h"
#include "cli/mount-link.h"
#include "cli/target.h"
#include "cli/transfer/copy.h"
#include "cli/transfer/progress.h"
#include "cli/workspace.h"
#include "pool/audit/log.h"

typedef struct
{
  DfsLocation location;
  char *prefix; /* POOL/NAME, or %NULL for a path on this machine */
  char *path;
  DfsTarget target;
  DfsWorkspace *workspace; /* nullable: an earlier operand may have the same sandbox */
} Operand;

static void
operand_clear (gpointer data)
{
  Operand *self = data;
  g_autoptr (GError) error = NULL;
  if (self->workspace != NULL && !dfs_workspace_close (self->workspace, &error))
    dfs_complain (error);
  g_clear_pointer (&self->workspace, dfs_workspace_free);
  dfs_target_clear (&self->target);
  g_free (self->prefix);
  g_free (self->path);
}

/* An operand may use an earlier one's pool, and so ends first. */
static void
free_operands (GArray *operands)
{
  while (operands->len > 0)
    g_array_remove_index (operands, operands->len - 1);
  g_array_unref (operands);
}

static gboolean
parse_operand (Operand *self, const DfsCommand *command, const char *word, gboolean is_source)
{
  self->location = (DfsLocation){ .label = word, .path = word };
  g_autofree char *prefix = g_strndup (word, strcspn (word, ":"));
  if (*word == '\0')
    dfs_command_misused (command, "A path is empty");
  if (strchr (word, ':') == NULL || !dfs_prefix_names_a_pool (prefix, word))
    return *word != '\0';
  const char *path = word + strlen (prefix) + 1;
  self->location.path = self->path = g_strconcat (*path == '/' ? "" : "./", path, NULL);
  self->prefix = g_steal_pointer (&prefix);
  return dfs_target_parse (&self->target, command, self->prefix,
                           DFS_TARGET_SANDBOX | (is_source ? DFS_TARGET_SNAPSHOT : 0));
}

static gboolean
parse_operands (GArray *operands, const DfsCommand *command, char **words)
{
  const char *local_source = NULL;
  for (; *words != NULL; words++)
    {
      g_array_set_size (operands, operands->len + 1);
      Operand *operand = &g_array_index (operands, Operand, operands->len - 1);
      if (!parse_operand (operand, command, *words, words[1] != NULL))
        return FALSE;
      if (operand->prefix == NULL && words[1] == NULL && local_source != NULL)
        {
          dfs_command_misused (command,
                               "Neither '%s' nor '%s' is in a sandbox; write that as "
                               "POOL/NAME:PATH, with the colon",
                               local_source, *words);
          return FALSE;
        }
      if (operand->prefix == NULL)
        local_source = *words;
    }
  return TRUE;
}

static gboolean
open_operand (Operand *self, const Operand *first, GCancellable *cancellable, GError **error)
{
  DfsTarget *target = &self->target;
  for (const Operand *earlier = first; earlier < self; earlier++)
    if (g_strcmp0 (earlier->prefix, self->prefix) == 0)
      {
        self->location.sandbox = earlier->location.sandbox;
        return TRUE;
      }
    else if (target->pool == NULL && earlier->workspace != NULL
             && g_strcmp0 (earlier->target.pool_name, target->pool_name) == 0)
      target->pool = dfs_pool_ref (earlier->target.pool);
  if (self->prefix == NULL)
    return TRUE;
  target->transfers = TRUE;
  if (!dfs_target_open_for_use (target, error))
    return FALSE;
  const DfsWorkspaceOptions snapshot = { .prefix = "cp", .from = target->name };
  const DfsWorkspaceOptions sandbox = { .name = target->name };
  self->workspace =
      dfs_workspace_new (target->pool, target->kind == DFS_TARGET_SNAPSHOT ? &snapshot : &sandbox);
  self->location.sandbox = dfs_workspace_get_sandbox (self->workspace, cancellable, error);
  return self->location.sandbox != NULL
         && dfs_mount_link_sync (self->location.sandbox, cancellable, error);
}

static void
audit (DfsSandbox *sandbox, const char *from, const char *to, const DfsTally *moved,
       const GError *failure)
{
  json_object *members = json_object_new_object ();
  dfs_json_set_string (members, "from", from);
  dfs_json_set_string (members, "to", to);
  dfs_json_set_int (members, "files", (gint64) moved->files);
  dfs_json_set_int (members, "bytes", (gint64) moved->bytes);
  dfs_audit (dfs_sandbox_get_provider (sandbox), dfs_sandbox_get_name (sandbox), DFS_AUDIT_ACTIONS,
             "cp", members, failure);
}

/* Copies one source in a sandbox, or a run of sources on this machine. Returns how many, or 0. */
static guint
copy_next (DfsCopy *copy, const Operand *source, const Operand *end, GError **error)
{
  g_autoptr (GPtrArray) paths = g_ptr_array_new_null_terminated (0, NULL, TRUE);
  for (const Operand *next = source; next < end && next->prefix == NULL; next++)
    g_ptr_array_add (paths, (char *) next->location.path);
  DfsTally moved = { copy->tally.files, copy->tally.bytes };
  g_autoptr (GError) failure = NULL;
  gboolean ok = paths->len > 0 ? dfs_copy_from_here (copy, paths, &failure)
                               : dfs_copy_from_sandbox (copy, &source->location, &failure);
  moved.files = copy->tally.files - moved.files;
  moved.bytes = copy->tally.bytes - moved.bytes;

  DfsSandbox *to = copy->destination.sandbox;
  g_autofree char *from =
      paths->len > 0 ? g_strjoinv (" ", (char **) paths->pdata) : g_strdup (source->location.label);
  if (source->location.sandbox != NULL && source->location.sandbox != to)
    audit (source->location.sandbox, from, copy->destination.label, &moved, failure);
  if (to != NULL)
    audit (to, from, copy->destination.label, &moved, failure);
  if (ok)
    return MAX (paths->len, 1);
  dfs_propagate (error, &failure);
  return 0;
}

static gboolean
copy_all (DfsCopy *copy, GArray *operands, gboolean quiet, GError **error)
{
  Operand *first = &g_array_index (operands, Operand, 0);
  Operand *last = first + operands->len - 1;
  for (Operand *operand = first; operand <= last; operand++)
    if (!open_operand (operand, first, copy->cancellable, error))
      return FALSE;
  if (!dfs_destination_init (&copy->destination, &last->location, operands->len - 1,
                             copy->cancellable, error))
    return FALSE;

  G_GNUC_UNUSED g_autoptr (DfsProgress) progress = quiet ? NULL : dfs_progress_start (&copy->tally);
  guint count = 1;
  for (const Operand *source = first; source < last && count > 0; source += count)
    count = copy_next (copy, source, last, error);
  DfsSandbox *changed = copy->destination.sandbox;
  if (changed != NULL)
    dfs_mount_link_refresh (dfs_sandbox_get_pool (changed), changed, DFS_VERB_CHANGES_FILES);
  return count > 0;
}

static int
cp_main (const DfsCommand *self, char **args)
{
  gboolean quiet = FALSE;
  const GOptionEntry entries[] = {
    { "quiet", 'q', 0, G_OPTION_ARG_NONE, &quiet, "Show no progress", NULL },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 2, G_MAXUINT);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  GArray *operands = g_array_new (FALSE, TRUE, sizeof (Operand));
  g_array_set_clear_func (operands, operand_clear);
  if (!parse_operands (operands, self, words))
    {
      free_operands (operands);
      return DFS_EXIT_USAGE;
    }

  g_autoptr (GError) error = NULL;
  g_autoptr (GPtrArray) notes = g_ptr_array_new_with_free_func (g_free);
  DfsCopy copy = { .notes = notes, .cancellable = dfs_interrupt_catch (&error) };
  gboolean ok = copy.cancellable != NULL && copy_all (&copy, operands, quiet, &error);
  for (guint i = 0; i < notes->len; i++)
    dfs_say ("%s.", (char *) notes->pdata[i]);
  if (!ok)
    dfs_complain (error);
  dfs_destination_clear (&copy.destination);
  free_operands (operands);
  return ok && !copy.incomplete ? EXIT_SUCCESS : EXIT_FAILURE;
}

const DfsCommand dfs_command_cp = {
  .name = "cp",
  .synopsis = "[--quiet] SOURCE... DEST",
  .summary = "Copy files and folders like cp -a; any side may be POOL/NAME:PATH",
  .examples = "  differently cp data.csv models gcp/job1:input\n"
              "  differently cp gcp/job1:dist/. public\n"
              "  differently cp gcp/@nightly:/var/log/app.log docker/debug:\n",
  .main = cp_main,
};
