#include "fs/removal.h"

#include "base/wait.h"
#include "fs/proc.h"

#define REMOVAL_TIMEOUT DFS_SECONDS (2)

struct DfsRemovals
{
  GMutex lock; /* also for each visit */
  GPtrArray *visits;
};

struct DfsVisit
{
  DfsRemovals *owner;
  pid_t process;   /* 0 for all callers in other process namespaces */
  guint64 sandbox; /* its serial number */
  guint open_folders;
  gint64 removal_deadline; /* monotonic; 0 until it unlinks a control file */
};

DfsRemovals *
dfs_removals_new (void)
{
  DfsRemovals *self = g_new (DfsRemovals, 1);
  g_mutex_init (&self->lock);
  self->visits = g_ptr_array_new_with_free_func (g_free);
  return self;
}

void
dfs_removals_free (DfsRemovals *self)
{
  g_ptr_array_unref (self->visits);
  g_mutex_clear (&self->lock);
  g_free (self);
}

static pid_t
process_of (pid_t thread)
{
  g_autofree char *status = dfs_proc_read (thread, "status");
  return (pid_t) dfs_proc_number (status, "\nTgid:", 10) ?: thread;
}

/* Drops the visits that are over on its way. */
static DfsVisit *
find_visit (DfsRemovals *self, pid_t process, guint64 sandbox)
{
  gint64 now = dfs_monotonic_time ();
  for (guint i = self->visits->len; i-- > 0;)
    {
      DfsVisit *visit = self->visits->pdata[i];
      if (visit->open_folders == 0 && visit->removal_deadline <= now)
        g_ptr_array_remove_index_fast (self->visits, i);
      else if (visit->process == process && visit->sandbox == sandbox)
        return visit;
    }
  return NULL;
}

static DfsVisit *
ensure_visit (DfsRemovals *self, pid_t process, const DfsTreeEntry *folder)
{
  guint64 sandbox = dfs_sandbox_get_serial (folder->sandbox);
  DfsVisit *visit = find_visit (self, process, sandbox);
  if (visit != NULL)
    return visit;
  visit = g_new (DfsVisit, 1);
  *visit = (DfsVisit){ .owner = self, .process = process, .sandbox = sandbox };
  g_ptr_array_add (self->visits, visit);
  return visit;
}

DfsVisit *
dfs_removals_open_folder (DfsRemovals *self, pid_t thread, const DfsTreeEntry *folder)
{
  pid_t process = process_of (thread);
  DFS_LOCK (&self->lock);
  DfsVisit *visit = ensure_visit (self, process, folder);
  visit->open_folders++;
  return visit;
}

void
dfs_removals_close_folder (DfsVisit *visit)
{
  DFS_LOCK (&visit->owner->lock);
  visit->open_folders--;
}

void
dfs_removals_begin (DfsRemovals *self, pid_t thread, const DfsTreeEntry *folder)
{
  pid_t process = process_of (thread);
  DFS_LOCK (&self->lock);
  ensure_visit (self, process, folder)->removal_deadline = dfs_monotonic_time () + REMOVAL_TIMEOUT;
}

static gboolean
anyone_removes (DfsRemovals *self, guint64 sandbox)
{
  DFS_LOCK (&self->lock);
  for (guint i = 0; i < self->visits->len; i++)
    {
      const DfsVisit *visit = self->visits->pdata[i];
      if (visit->sandbox == sandbox && visit->removal_deadline != 0)
        return TRUE;
    }
  return FALSE;
}

gboolean
dfs_removals_hide (DfsRemovals *self, pid_t thread, const DfsTreeEntry *entry)
{
  if (entry == NULL || !entry->kind->hidden_from_removal)
    return FALSE;
  guint64 sandbox = dfs_sandbox_get_serial (entry->sandbox);
  /* This spares nearly every call a read of /proc. */
  if (!anyone_removes (self, sandbox))
    return FALSE;
  pid_t process = process_of (thread);
  DFS_LOCK (&self->lock);
  const DfsVisit *visit = find_visit (self, process, sandbox);
  return visit != NULL && visit->removal_deadline != 0;
}
