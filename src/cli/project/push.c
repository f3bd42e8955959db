#include "cli/project/push.h"

#include "base/report.h"
#include "cli/command.h"
#include "cli/mount-link.h"
#include "cli/project/checkout.h"
#include "cli/project/plan.h"
#include "cli/project/push.sh.h"
#include "cli/project/seed.h"
#include "cli/project/survey.h"
#include "cli/transfer/transfer.h"
#include "pool/audit/log.h"

#define PULL_FIRST "Run 'differently pull' first, or use 'differently push --force' to discard that"

typedef struct
{
  DfsSource *source;
  DfsSandbox *sandbox;
  gboolean force;
  GCancellable *cancellable;
  char *label;
  DfsInventory *inventory;
  DfsPulls *pulls;
  DfsManifest *last; /* nullable */
  DfsManifest *next;
  char *id; /* of @next */
  DfsPushPlan *plan;
  DfsSeed *seed; /* %NULL if the sandbox's repository stays as it is */
} Push;

static void
push_clear (Push *self)
{
  g_free (self->label);
  g_clear_pointer (&self->inventory, dfs_inventory_free);
  g_clear_pointer (&self->pulls, dfs_pulls_free);
  g_clear_pointer (&self->last, dfs_manifest_free);
  g_clear_pointer (&self->next, dfs_manifest_free);
  g_free (self->id);
  g_clear_pointer (&self->plan, dfs_push_plan_free);
  g_clear_pointer (&self->seed, dfs_seed_free);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Push, push_clear)

/* After a push from another repository, this one counts as the first. */
static gboolean
load_last (Push *self, GError **error)
{
  g_autoptr (GError) failure = NULL;
  if (self->inventory->push != NULL)
    self->last = dfs_manifest_load (self->source->repository, self->inventory->push,
                                    self->cancellable, &failure);
  self->pulls = dfs_pulls_load (self->sandbox, self->last != NULL ? self->inventory->push : NULL);
  return failure == NULL || dfs_error_is (failure, DFS_ERROR_NOT_FOUND)
         || dfs_propagate (error, &failure);
}

static gboolean
plan_files (Push *self, GError **error)
{
  self->inventory = dfs_survey (self->sandbox, self->cancellable, error);
  if (self->inventory == NULL || !load_last (self, error))
    return FALSE;
  self->next = dfs_manifest_copy (self->source->manifest);
  if (!dfs_survey_find (self->inventory, self->sandbox, self->next->files, self->cancellable, error)
      || (self->last != NULL
          && !dfs_survey_find (self->inventory, self->sandbox, self->last->files, self->cancellable,
                               error)))
    return FALSE;
  self->plan =
      dfs_push_plan_new (self->next, self->last, self->inventory, self->pulls, self->force);
  if (self->plan->conflicts->len == 0)
    return TRUE;
  g_autofree char *paths = dfs_paths_summarize (self->plan->conflicts);
  return dfs_fail (error, DFS_ERROR_INVALID_STATE,
                   self->last != NULL ? PULL_FIRST
                                      : "Move that away, or use 'differently push --force'",
                   "Nothing was pushed, since it would overwrite what differs in %s and was not "
                   "pulled: %s",
                   self->label, paths);
}

static gboolean
must_move_head (const Push *self)
{
  const DfsManifest *last = self->last;
  const char *head = NULL;
  dfs_inventory_resolve (self->inventory, "HEAD", &head, NULL);
  return self->force || last == NULL || !dfs_seed_is_intact (last, self->inventory)
         || !g_str_equal (last->base, self->next->base)
         || !g_str_equal (last->branch, self->next->branch)
         || !g_str_equal (last->shallow, self->next->shallow)
         || (g_strcmp0 (head, last->base) != 0 && dfs_pulls_has_head (self->pulls, head));
}

/* Fails if @ref has a commit that only the sandbox has. */
static gboolean
check_ref (Push *self, const char *ref, GError **error)
{
  const char *id;
  if (!dfs_inventory_resolve (self->inventory, ref, &id, error))
    return FALSE;
  if (id == NULL || (self->last != NULL && g_str_equal (id, self->last->base)))
    return TRUE;
  DfsGitCall call = dfs_scratch_call (self->source->scratch, "look for the sandbox's commit");
  call.may_say_none = TRUE;
  g_autofree char *typed = g_strconcat (id, "^{commit}", NULL);
  g_autofree char *known = dfs_git_take_text (dfs_git_run (
      &call, DFS_GIT_ARGV ("rev-parse", "-q", "--verify", typed), self->cancellable, error));
  return known != NULL
         && (*known != '\0'
             || dfs_fail (error, DFS_ERROR_INVALID_STATE,
                          self->last != NULL ? PULL_FIRST
                                             : "Fetch them, or use 'differently push --force'",
                          "Nothing was pushed, since %s in %s has commits that were not pulled",
                          ref, self->label));
}

static gboolean
check_repository (Push *self, GError **error)
{
  if (self->inventory->odd_dot_git)
    return dfs_fail (
        error, DFS_ERROR_INVALID_STATE, "Move it away, or use 'differently push --force'",
        "Nothing was pushed, since .git in %s is not a plain folder of refs", self->label);
  if (self->inventory->is_unfinished)
    return dfs_fail (error, DFS_ERROR_INVALID_STATE,
                     "Finish or abort it there, or use 'differently push --force'",
                     "Nothing was pushed, since %s has an unfinished merge or rebase", self->label);
  return check_ref (self, "HEAD", error)
         && (*self->next->branch == '\0' || check_ref (self, self->next->branch, error));
}

static gboolean
plan_repository (Push *self, GError **error)
{
  const DfsRepository *repository = self->source->repository;
  DFS_LOCK (&self->source->lock);
  if (self->last != NULL && dfs_seed_is_intact (self->last, self->inventory))
    {
      dfs_manifest_set (&self->next->pack, self->last->pack);
      dfs_manifest_set (&self->next->anchor, self->last->anchor);
    }
  if (!repository->is_private && must_move_head (self))
    {
      if (self->force || check_repository (self, error))
        self->seed = dfs_seed_new (self->source, self->next, self->last, self->inventory,
                                   self->cancellable, error);
      if (self->seed == NULL)
        return FALSE;
    }
  self->id = dfs_manifest_save (self->next, repository, self->cancellable, error);
  return self->id != NULL
         && dfs_repository_register (repository,
                                     dfs_sandbox_get_provider (self->sandbox)->state_dir, error);
}

/* Appends the patterns of @rules as seen from the root. @folder: "", or with a final '/' */
static void
append_guesses (GString *marker, const char *folder, const char *rules)
{
  g_auto (GStrv) lines = g_strsplit (rules, "\n", -1);
  for (char **line = lines; *line != NULL; line++)
    {
      const char *rule = g_strchomp (*line);
      const char *slash = strchr (rule, '/');
      if (*rule == '\0' || *rule == '#' || *rule == '!')
        continue;
      if (slash != NULL && slash[1] != '\0')
        g_string_append_printf (marker, "%s%s\n", folder, rule + (*folder != '\0' && *rule == '/'));
      else if (g_str_equal (rule, "*"))
        g_string_append_printf (marker, "%s%s\n", *folder != '\0' ? "/" : "", folder);
      else
        g_string_append_printf (marker, "%s\n", rule);
    }
}

/* Its first line names the push. The others tell survey.sh what is probably ignored. */
static GString *
make_marker (const Push *self)
{
  GString *marker = g_string_new (NULL);
  g_string_printf (marker, "1 %s %s\n", self->source->repository->key, self->id);
  append_guesses (marker, "", self->next->excludes);
  g_autoptr (GPtrArray) paths = dfs_path_table_sort (self->next->gitignores);
  for (guint i = 0; i < paths->len; i++)
    {
      const char *path = paths->pdata[i];
      g_autofree char *folder = g_strndup (path, strlen (path) - strlen (".gitignore"));
      append_guesses (marker, folder, g_hash_table_lookup (self->next->gitignores, path));
    }
  return marker;
}

static gboolean
pack_text (DfsPacker *packer, const char *name, const GString *text, GError **error)
{
  return dfs_packer_add_bytes (packer, name, 0600, text->str, text->len, error);
}

static gboolean
pack_lists (const Push *self, DfsPacker *packer, GError **error)
{
  g_autoptr (GString) removals = g_string_new (NULL);
  g_autoptr (GString) folders = g_string_new (NULL);
  for (guint i = 0; i < self->plan->removals->len; i++)
    {
      const char *path = self->plan->removals->pdata[i];
      g_string_append_c (g_string_append (removals, path), '\0');
      if (strchr (path, '/') != NULL)
        g_string_append_c (g_string_append_len (folders, path, strrchr (path, '/') - path), '\0');
    }
  for (guint i = 0; self->seed != NULL && i < self->seed->removals->len; i++)
    g_string_append_c (g_string_append (removals, self->seed->removals->pdata[i]), '\0');
  g_autoptr (GString) marker = make_marker (self);
  return pack_text (packer, ".differently~remove", removals, error)
         && pack_text (packer, ".differently~prune", folders, error)
         && pack_text (packer, ".differently~push", marker, error)
         && (self->seed == NULL || !self->seed->needs_index
             || pack_text (packer, ".differently~unwatched", self->source->unwatched, error));
}

static gboolean
pack_files (DfsPacker *packer, const char *work_tree, GPtrArray *paths, GError **error)
{
  for (guint i = 0; i < paths->len; i++)
    {
      g_autofree char *place = g_build_filename (work_tree, paths->pdata[i], NULL);
      if (!dfs_packer_add_from_disk (packer, paths->pdata[i], place, error))
        return FALSE;
    }
  return TRUE;
}

static gboolean
pack (DfsPacker *packer, gpointer data, GError **error)
{
  const Push *self = data;
  const char *work_tree = self->source->repository->work_tree;
  if (self->seed != NULL
      && !(pack_files (packer, work_tree, self->source->submodules, error)
           && dfs_seed_pack (self->seed, packer, error)))
    return FALSE;
  gboolean checks_out = self->last == NULL && self->seed != NULL && self->inventory->has_git
                        && dfs_sandbox_get_provider (self->sandbox)->distant;
  g_autoptr (GPtrArray) files = checks_out ? dfs_checkout_pack (self->source, self->plan->writes,
                                                                packer, self->cancellable, error)
                                           : g_ptr_array_ref (self->plan->writes);
  return files != NULL && pack_files (packer, work_tree, files, error)
         && pack_lists (self, packer, error);
}

static gboolean
is_needless (const Push *self)
{
  return self->seed == NULL && self->plan->writes->len == 0 && self->plan->removals->len == 0
         && g_strcmp0 (self->inventory->push, self->id) == 0;
}

static gboolean
transfer (Push *self, GError **error)
{
  if (is_needless (self))
    return TRUE;
  const char *const argv[] = { "dfs_push", self->last == NULL ? "first" : "again", NULL };
  g_auto (DfsTransfer) transfer = { .script = push_sh, .argv = argv, .send = pack, .data = self };
  gboolean done = dfs_transfer_run (&transfer, self->sandbox, self->cancellable, error);
  dfs_mount_link_refresh (dfs_sandbox_get_pool (self->sandbox), self->sandbox,
                          DFS_VERB_CHANGES_FILES);
  /* What was pulled has been replaced, so the same work would be new again, and its branch may be
   * its only copy. */
  return done && dfs_pulls_forget (self->pulls, error);
}

static void
audit (const Push *self, const GError *failure)
{
  json_object *members = json_object_new_object ();
  dfs_json_set_string (members, "path", self->source->repository->work_tree);
  dfs_json_set_string (members, "commit", self->source->manifest->base);
  if (failure == NULL && self->plan != NULL)
    {
      dfs_json_set_int (members, "files", self->plan->writes->len);
      dfs_json_set_int (members, "removed", self->plan->removals->len);
    }
  dfs_audit (dfs_sandbox_get_provider (self->sandbox), dfs_sandbox_get_name (self->sandbox),
             DFS_AUDIT_ACTIONS, "push", members, failure);
}

char *
dfs_push (DfsSource *source, DfsSandbox *sandbox, gboolean force, GCancellable *cancellable,
          GError **error)
{
  g_auto (Push)
      self = { source, sandbox, force, cancellable, .label = dfs_label_sandbox (sandbox) };
  g_autoptr (GError) failure = NULL;
  gboolean done = plan_files (&self, &failure) && plan_repository (&self, &failure)
                  && transfer (&self, &failure);
  audit (&self, failure);
  if (!done)
    {
      dfs_propagate (error, &failure);
      return NULL;
    }
  const DfsPushPlan *plan = self.plan;
  g_autofree char *kept = dfs_paths_summarize (plan->kept);
  if (plan->kept->len > 0)
    dfs_say ("%s keeps its own changes to %s, which were not pulled; --force discards them.",
             self.label, kept);
  if (is_needless (&self))
    return g_strdup_printf ("%s: up to date", self.label);
  return g_strdup_printf ("%s: %u file%s sent, %u removed", self.label, plan->writes->len,
                          plan->writes->len != 1 ? "s" : "", plan->removals->len);
}
