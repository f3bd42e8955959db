/* differently push. */
#include "cli/project/push.h"
#include "base/linked-cancellable.h"
#include "base/thread.h"
#include "cli/interrupt.h"
#include "cli/project/project.h"
#include "cli/target.h"

#include <stdio.h>

typedef struct
{
  DfsTarget target;
  DfsSource *source;
  gboolean force;
  GCancellable *cancellable;
  char *summary;
  GError *error;
} Push;

static void
push_free (gpointer data)
{
  g_autofree Push *self = data;
  dfs_target_clear (&self->target);
  g_free (self->summary);
  g_clear_error (&self->error);
}

static gpointer
run_push (gpointer data)
{
  Push *self = data;
  g_autoptr (DfsSandbox) sandbox =
      dfs_target_open_sandbox (&self->target, self->cancellable, &self->error);
  if (sandbox != NULL)
    self->summary = dfs_push (self->source, sandbox, self->force, self->cancellable, &self->error);
  return NULL;
}

typedef struct
{
  const char *folder;
  char **includes;
  GCancellable *cancellable;
  DfsSource *source;
  GError *error;
} Reading;

static gpointer
read_source (gpointer data)
{
  Reading *self = data;
  self->source = dfs_project_read (self->folder, self->includes, self->cancellable, &self->error);
  return NULL;
}

/* The work tree is read while the pools are opened, which may take a login. */
static DfsSource *
open_and_read (GPtrArray *all, const char *folder, char **includes, GCancellable *cancellable,
               GError **error)
{
  g_autoptr (DfsLinkedCancellable) stop =
      dfs_linked_cancellable_new (cancellable, NULL, DFS_FOREVER);
  Reading reading = { folder, includes, .cancellable = dfs_linked_cancellable_get (stop) };
  GThread *reader = dfs_thread_new ("read", read_source, &reading, error);
  if (reader == NULL)
    return NULL;
  gboolean opened = dfs_targets_open (all, error);
  if (!opened)
    g_cancellable_cancel (reading.cancellable);
  g_thread_join (reader);
  g_autoptr (DfsSource) source = reading.source;
  g_autoptr (GError) failure = reading.error;
  if (opened && source == NULL)
    dfs_propagate (error, &failure);
  return opened ? g_steal_pointer (&source) : NULL;
}

static int
push_all (GPtrArray *all, const char *folder, char **includes, gboolean force)
{
  g_autoptr (GError) error = NULL;
  GCancellable *cancellable = dfs_interrupt_catch (&error);
  g_autoptr (DfsSource) source =
      cancellable != NULL ? open_and_read (all, folder, includes, cancellable, &error) : NULL;
  if (source == NULL)
    return dfs_complain (error);
  for (guint i = 0; i < all->len; i++)
    {
      Push *push = all->pdata[i];
      push->source = source;
      push->force = force;
      push->cancellable = cancellable;
    }
  dfs_for_each_at_once (all, run_push);
  int status = EXIT_SUCCESS;
  for (guint i = 0; i < all->len; i++)
    {
      const Push *push = all->pdata[i];
      if (push->error != NULL)
        status = dfs_complain (push->error);
      else
        puts (push->summary);
    }
  return status;
}

static int
push_main (const DfsCommand *self, char **args)
{
  g_auto (GStrv) includes = NULL;
  gboolean force = FALSE;
  const GOptionEntry entries[] = {
    { "include", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &includes,
      "Also send the ignored files that match, as in .gitignore; may be repeated", "GLOB" },
    { "force", 'f', 0, G_OPTION_ARG_NONE, &force,
      "Overwrite files and commits that were not pulled", NULL },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 1, G_MAXUINT);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  gboolean has_folder = words[1] != NULL && !dfs_word_names_a_pool (words[0]);
  g_autoptr (GPtrArray) all = g_ptr_array_new_with_free_func (push_free);
  if (!dfs_targets_parse (all, sizeof (Push), self, words + has_folder))
    return DFS_EXIT_USAGE;
  return push_all (all, has_folder ? words[0] : ".", includes, force);
}

const DfsCommand dfs_command_push = {
  .name = "push",
  .synopsis = "[DIR] POOL/NAME... [--include GLOB]... [--force]",
  .summary = "Put a work tree and its history into sandboxes, without ignored files",
  .examples = "  differently push gcp/base\n"
              "  differently push ~/src/app docker/a docker/b --include .env.test\n",
  .main = push_main,
};
