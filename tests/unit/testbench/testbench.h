/* Pools with no mount, on the scripted adapter and the frozen clock. See doc/testing.md. */
#pragma once

#include "pool/pool.h"

#include "scheduler.h"
#include "scripted-adapter.h"

/* The name of the sandbox that the operations are about. */
#define BOX "box"

typedef struct
{
  gboolean has_restore; /* the adapter has the optional member */
  gboolean real_guests;
  guint idle_pause; /* the pool's key, in seconds; 0 leaves it unset */
} TestbenchOptions;

/* One provider and one state directory. Only one exists at a time. */
typedef struct
{
  Backend *backend;
  DfsPoolConfig *config;
  char *directory;
  char *state_dir;
  GPtrArray *pools; /* those that are open */
} Testbench;

/* In place of g_test_init(). */
void testbench_init (int *argc, char ***argv);

Testbench *testbench_new (const TestbenchOptions *options);
/* Closes the pools that are still open. */
void testbench_free (Testbench *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (Testbench, testbench_free)

typedef enum
{
  AS_MOUNT,   /* with a cache and the timers */
  AS_COMMAND, /* as `differently` has it */
} PoolKind;

/* Each pool stands for a process. Returns: (transfer none) */
DfsPool *testbench_open_pool (Testbench *self, PoolKind kind);
void testbench_close_pool (Testbench *self, DfsPool *pool);

/* Returns: (transfer full): what the errors file has about BOX */
char *testbench_dup_errors (Testbench *self);

/* The argument of the operations below, which are #TaskFunc. Each looks BOX up first. */
typedef struct
{
  DfsPool *pool;
  const char *word; /* nullable */
  guint seconds;
  DfsJobKind kind;
  char output[128]; /* filled in by some */
} Call;

/* With the TTL @seconds. It returns once the provider has accepted, as mkdir does. */
gboolean call_create (gpointer call, GCancellable *cancellable, GError **error);
gboolean call_pause (gpointer call, GCancellable *cancellable, GError **error);
gboolean call_resume (gpointer call, GCancellable *cancellable, GError **error);
gboolean call_set_ttl (gpointer call, GCancellable *cancellable, GError **error);
/* These three take a name in @word. */
gboolean call_snapshot (gpointer call, GCancellable *cancellable, GError **error);
gboolean call_fork (gpointer call, GCancellable *cancellable, GError **error);
gboolean call_restore (gpointer call, GCancellable *cancellable, GError **error);
gboolean call_delete (gpointer call, GCancellable *cancellable, GError **error);
/* Asks the provider for a new list, and outputs the names. */
gboolean call_list (gpointer call, GCancellable *cancellable, GError **error);
/* Runs the command @word as a job of that @kind, by default an exec. */
gboolean call_exec (gpointer call, GCancellable *cancellable, GError **error);
/* Makes the requests of a first read in files/, and outputs the simulated guest's disk. */
gboolean call_read (gpointer call, GCancellable *cancellable, GError **error);

/* Runs one of them to its end, and what it leaves to the background. Returns: as task_finish() */
#define RUN(func, ...) testbench_run (func, &(Call){ __VA_ARGS__ })
int testbench_run (TaskFunc func, Call *call);
