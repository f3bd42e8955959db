/* Every pair of operations on one sandbox, with the first held at each point of its adapter calls.
 * A pair must end as one of its two serial orders does in a single pool, or with EBUSY.
 *
 *   test-pairs -p /pairs/restore/ttl         plays one pair
 *   G_MESSAGES_DEBUG=all test-pairs -p ...   also shows each adapter call and each error
 */
#include "testbench/testbench.h"

#define LIST_LIFETIME DFS_SECONDS (5)
#define POLL_TIME DFS_MILLISECONDS (20)

enum
{
  HOUR = 3600,
  IDLE_PAUSE = 20,
  FIRST_TTL = HOUR, /* each TTL that an operation sets is longer */
  MOST_POINTS = 100,
};

typedef enum
{
  CREATE,
  PAUSE,
  IDLE,
  RESUME,
  TTL,
  SNAPSHOT,
  FORK,
  RESTORE,
  DELETE,
  LIST,
  LAGGING_LIST,
  COMMAND,
  READ,
  N_OPERATIONS,
} Operation;

/* The two of a pair have different arguments where that shows which came last. */
static const struct
{
  const char *name;
  TaskFunc func; /* %NULL for the idle pause, which a timer starts */
  const char *words[2];
  guint seconds[2];
} operations[] = {
  [CREATE] = { "create", call_create, .seconds = { 3 * HOUR, 4 * HOUR } },
  [PAUSE] = { "pause", call_pause },
  [IDLE] = { "idle-pause" },
  [RESUME] = { "resume", call_resume },
  [TTL] = { "ttl", call_set_ttl, .seconds = { 5 * HOUR, 6 * HOUR } },
  [SNAPSHOT] = { "snapshot", call_snapshot, { "made", "made" } },
  [FORK] = { "fork", call_fork, { "copy", "copy" } },
  [RESTORE] = { "restore", call_restore, { "one", "two" } },
  [DELETE] = { "delete", call_delete },
  [LIST] = { "list", call_list },
  [LAGGING_LIST] = { "lagging-list", call_list },
  [COMMAND] = { "command", call_exec, { "append first", "append second" } },
  [READ] = { "read", call_read },
};

typedef enum
{
  RUNNING,
  PAUSED,
  IDLE_PAUSED,
  ABSENT,
  N_STARTS,
} Start;

static const char *const start_names[] = { "running", "paused", "idle", "absent" };

typedef enum
{
  ONE_POOL,
  MOUNT_FIRST, /* the first operation is a mount's, and the second the command's */
  COMMAND_FIRST,
  N_LAYOUTS,
} Layout;

static const char *const layout_names[] = { "one pool", "mount, then command",
                                            "command, then mount" };

typedef struct
{
  Operation pair[2];
  Start start;
  gboolean has_restore;
  Layout layout;
} Scenario;

/* One run of a scenario. */
typedef struct
{
  const Scenario *scenario;
  Testbench *bench;
  Call calls[2];
  Task *tasks[2];
  int results[2];
} Play;

typedef struct
{
  char *results[2]; /* %NULL for an operation that was left out */
  gboolean may_be_left_out[2];
  char *state;
  gboolean views_agree; /* with the provider */
} Outcome;

static void
outcome_free (Outcome *self)
{
  g_free (self->results[0]);
  g_free (self->results[1]);
  g_free (self->state);
  g_free (self);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC (Outcome, outcome_free)

static gboolean
involves (const Scenario *scenario, Operation operation)
{
  return scenario->pair[0] == operation || scenario->pair[1] == operation;
}

/* Setting up. */

static void
run_or_abort (TaskFunc func, Call call)
{
  int result = testbench_run (func, &call);
  if (result != 0)
    g_error ("Cannot set up: %s", g_strerror (result));
}

/* An earlier process makes the sandbox, so that the play's pools have not probed it. */
static void
make_sandbox (Testbench *bench, Start start)
{
  DfsPool *pool = testbench_open_pool (bench, start == IDLE_PAUSED ? AS_MOUNT : AS_COMMAND);
  run_or_abort (call_create, (Call){ pool, .seconds = FIRST_TTL });
  if (start == PAUSED)
    run_or_abort (call_pause, (Call){ .pool = pool });
  if (start == IDLE_PAUSED)
    scheduler_jump (DFS_SECONDS (IDLE_PAUSE + 1));
  testbench_close_pool (bench, pool);
  if (backend_get_state (bench->backend, BOX)
      != (start == RUNNING ? DFS_STATE_RUNNING : DFS_STATE_PAUSED))
    g_error ("Cannot set up a sandbox that is %s", start_names[start]);
}

static Play
set_up (const Scenario *scenario)
{
  gboolean pauses_idle = involves (scenario, IDLE) || scenario->start == IDLE_PAUSED;
  Testbench *bench = testbench_new (&(TestbenchOptions){
      .has_restore = scenario->has_restore, .idle_pause = pauses_idle ? IDLE_PAUSE : 0 });
  backend_add_snapshot (bench->backend, "one", "one");
  backend_add_snapshot (bench->backend, "two", "two");
  if (scenario->start != ABSENT)
    make_sandbox (bench, scenario->start);

  DfsPool *mount = testbench_open_pool (bench, AS_MOUNT);
  DfsPool *command = scenario->layout == ONE_POOL ? mount : testbench_open_pool (bench, AS_COMMAND);
  Play play = { .scenario = scenario, .bench = bench };
  for (int side = 0; side < 2; side++)
    {
      Operation operation = scenario->pair[side];
      play.calls[side] = (Call){
        .pool = (side == 0) == (scenario->layout == COMMAND_FIRST) ? command : mount,
        .word = operations[operation].words[side],
        .seconds = operations[operation].seconds[side],
      };
    }
  for (guint i = 0; i < bench->pools->len; i++)
    run_or_abort (call_list, (Call){ .pool = bench->pools->pdata[i] });
  return play;
}

/* Observing how it ended. */

static const char *
result_name (int result)
{
  return result == 0 ? "ok" : result == EDEADLK ? "DEADLOCK" : strerrorname_np (result);
}

static void
append_info (GString *text, const DfsSandboxInfo *info, gboolean with_id)
{
  gint64 left = info->expires - dfs_real_time () / G_USEC_PER_SEC;
  g_string_append_printf (text, " %s %s %dh", info->name, dfs_state_name (info->state),
                          (int) ((left + HOUR / 2) / HOUR));
  if (with_id)
    g_string_append_printf (text, " %s", info->id);
}

static char *
describe_provider (Backend *backend, gboolean with_ids)
{
  GString *text = g_string_new (NULL);
  g_autoptr (GPtrArray) infos = backend_list (backend);
  for (guint i = 0; i < infos->len; i++)
    append_info (text, infos->pdata[i], with_ids);
  return g_string_free (text, FALSE);
}

typedef struct
{
  DfsPool *pool;
  GString *text;
} View;

static gboolean
describe_view (gpointer data, GCancellable *cancellable, GError **error)
{
  View *view = data;
  g_autoptr (GPtrArray) sandboxes = dfs_pool_list (view->pool, cancellable, error);
  for (guint i = 0; sandboxes != NULL && i < sandboxes->len; i++)
    {
      g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (sandboxes->pdata[i]);
      append_info (view->text, info, TRUE);
    }
  return sandboxes != NULL;
}

/* Appends each pool's view that differs from the provider's. Returns whether none does. */
static gboolean
compare_views (Testbench *bench, GString *state)
{
  gboolean agree = TRUE;
  for (guint i = 0; i < bench->pools->len; i++)
    {
      g_autoptr (GString) text = g_string_new (NULL);
      int result = task_run (describe_view, &(View){ bench->pools->pdata[i], text });
      g_autofree char *truth = describe_provider (bench->backend, TRUE);
      if (result == 0 && g_str_equal (text->str, truth))
        continue;
      agree = FALSE;
      g_string_append_printf (state, "; the %s lists (%s)%s instead of%s",
                              i == 0 ? "mount" : "command", result_name (result), text->str, truth);
    }
  return agree;
}

/* This shows an idle pause, which a command undoes, and a deadlock in the background. */
static void
append_later_commands (Testbench *bench, GString *state)
{
  int results[2];
  for (guint i = 0; i < G_N_ELEMENTS (results); i++)
    results[i] = task_run (call_exec, &(Call){ .pool = bench->pools->pdata[i % bench->pools->len],
                                               .word = "append later" });
  g_autofree char *disks = backend_describe_disks (bench->backend);
  g_string_append_printf (state, "; later commands %s %s; %s", result_name (results[0]),
                          result_name (results[1]), disks);
}

/* This shows which TTL the mount enforces. */
static void
append_lifetime (Testbench *bench, GString *state)
{
  scheduler_jump (DFS_SECONDS (2 * FIRST_TTL));
  gboolean outlives_first = backend_get_state (bench->backend, BOX) != DFS_STATE_GONE;
  if (outlives_first)
    scheduler_jump (DFS_SECONDS (24 * HOUR));
  g_string_append (state, !outlives_first ? "; gone in 2h"
                          : backend_get_state (bench->backend, BOX) == DFS_STATE_GONE
                              ? "; gone in a day"
                              : "; never gone");
}

static char *
describe_result (const Play *play, int side)
{
  int result = play->results[side];
  /* Deleting what is gone succeeds, but its name may not be found first. */
  if (play->scenario->pair[side] == DELETE && result == ENOENT)
    result = 0;
  const char *output = play->calls[side].output;
  return *output != '\0' ? g_strdup_printf ("%s (%s)", result_name (result), output)
                         : g_strdup (result_name (result));
}

/* Ends @play. @played says which of its operations were started. */
static Outcome *
observe (Play *play, const gboolean played[2])
{
  g_autoptr (Testbench) bench = play->bench;
  Outcome *outcome = g_new0 (Outcome, 1);
  for (int side = 0; side < 2; side++)
    {
      outcome->results[side] = played[side] ? describe_result (play, side) : NULL;
      /* The idle timer tells nobody that it found the sandbox busy. */
      outcome->may_be_left_out[side] =
          play->results[side] == EBUSY || play->scenario->pair[side] == IDLE;
    }

  /* A pool knows of its own changes at once, and its list of others' may be this old. */
  scheduler_run_for (bench->pools->len > 1 ? LIST_LIFETIME : POLL_TIME);
  g_autofree char *provider = describe_provider (bench->backend, FALSE);
  GString *state = g_string_new ("provider:");
  g_string_append (state, provider);
  outcome->views_agree = compare_views (bench, state);
  append_later_commands (bench, state);
  append_lifetime (bench, state);
  outcome->state = g_string_free (state, FALSE);
  return outcome;
}

/* Playing. */

static void
start_operation (Play *play, int side)
{
  Operation operation = play->scenario->pair[side];
  g_debug ("-- %s", operations[operation].name);
  dfs_clock_advance (1);
  if (operation == LAGGING_LIST)
    backend_omit_from_next_list (play->bench->backend, BOX);
  if (operation == IDLE)
    dfs_clock_advance (DFS_SECONDS (IDLE_PAUSE + 1));
  else
    play->tasks[side] = task_start (operations[operation].func, &play->calls[side]);
  scheduler_run_for (POLL_TIME);
}

static void
finish_operation (Play *play, int side)
{
  if (play->tasks[side] != NULL)
    play->results[side] = task_finish (g_steal_pointer (&play->tasks[side]));
}

/* @order: the sides to play, such as "10" */
static Outcome *
play_serially (const Scenario *scenario, const char *order)
{
  g_debug ("== %s, %s, order %s", start_names[scenario->start], layout_names[scenario->layout],
           order);
  Play play = set_up (scenario);
  gboolean played[2] = { FALSE, FALSE };
  for (; *order != '\0'; order++)
    {
      int side = *order == '1';
      start_operation (&play, side);
      finish_operation (&play, side);
      played[side] = TRUE;
    }
  return observe (&play, played);
}

/* Returns: (nullable): %NULL if the first operation has fewer than @nth points */
static Outcome *
play_held (const Scenario *scenario, guint nth, char **out_point)
{
  g_debug ("== %s, %s, point %u", start_names[scenario->start], layout_names[scenario->layout],
           nth);
  Play play = set_up (scenario);
  Backend *backend = play.bench->backend;
  backend_hold_nth (backend, nth);
  start_operation (&play, 0);
  *out_point = g_strdup (backend_get_held (backend));
  if (*out_point != NULL)
    start_operation (&play, 1);
  g_debug ("-- release");
  backend_release (backend);
  finish_operation (&play, 0);
  finish_operation (&play, 1);
  if (*out_point == NULL)
    {
      testbench_free (play.bench);
      return NULL;
    }

  Outcome *outcome = observe (&play, (gboolean[]){ TRUE, TRUE });
  /* A restore or a delete ends a command that is running, with an error. */
  if (scenario->pair[0] == COMMAND && g_str_has_prefix (*out_point, "job ")
      && (scenario->pair[1] == RESTORE || scenario->pair[1] == DELETE))
    outcome->may_be_left_out[0] |= play.results[0] != 0 && play.results[0] != EDEADLK;
  return outcome;
}

/* The oracle. */

static const char *const orders[] = { "01", "10", "0", "1" };

/* The outcomes of those orders in one pool. Each is played when it is first needed. */
typedef struct
{
  Scenario scenario;
  Outcome *outcomes[G_N_ELEMENTS (orders)];
} Oracle;

static void
oracle_clear (Oracle *self)
{
  for (gsize i = 0; i < G_N_ELEMENTS (orders); i++)
    g_clear_pointer (&self->outcomes[i], outcome_free);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Oracle, oracle_clear)

static const Outcome *
oracle_get (Oracle *self, gsize order)
{
  if (self->outcomes[order] == NULL)
    self->outcomes[order] = play_serially (&self->scenario, orders[order]);
  return self->outcomes[order];
}

static gboolean
matches (const Outcome *outcome, const Outcome *expected)
{
  for (int side = 0; side < 2; side++)
    if (expected->results[side] != NULL
            ? g_strcmp0 (outcome->results[side], expected->results[side]) != 0
            : !outcome->may_be_left_out[side])
      return FALSE;
  return g_str_equal (outcome->state, expected->state);
}

static char *
describe_outcome (const Outcome *outcome)
{
  return g_strdup_printf ("%s, %s; %s", outcome->results[0] ?: "-", outcome->results[1] ?: "-",
                          outcome->state);
}

/* @outcome must match one of the first @n_orders orders. */
static void
check (Oracle *oracle, gsize n_orders, const Scenario *scenario, const char *when,
       const Outcome *outcome)
{
  g_autofree char *got = describe_outcome (outcome);
  if (outcome->views_agree && strstr (got, result_name (EDEADLK)) == NULL)
    for (gsize order = 0; order < n_orders; order++)
      if (matches (outcome, oracle_get (oracle, order)))
        return;

  g_test_message ("WRONG: %s and %s, from %s, %s%s, %s", operations[scenario->pair[0]].name,
                  operations[scenario->pair[1]].name, start_names[scenario->start],
                  layout_names[scenario->layout], scenario->has_restore ? ", adapter restores" : "",
                  when);
  g_test_message ("       got: %s", got);
  for (gsize order = 0; order < MIN (n_orders, 2); order++)
    {
      g_autofree char *expected = describe_outcome (oracle_get (oracle, order));
      g_test_message ("  %s: %s", order == 0 ? "in order" : "reversed", expected);
    }
  g_test_fail ();
}

/* The tests. */

static void
play_scenario (Oracle *oracle, const Scenario *scenario)
{
  if (scenario->layout == ONE_POOL)
    check (oracle, 1, scenario, "one after the other", oracle_get (oracle, 0));
  else
    {
      g_autoptr (Outcome) serial = play_serially (scenario, orders[0]);
      check (oracle, 1, scenario, "one after the other", serial);
    }

  for (guint nth = 1; nth < MOST_POINTS; nth++)
    {
      g_autofree char *point = NULL;
      g_autoptr (Outcome) outcome = play_held (scenario, nth, &point);
      if (outcome == NULL)
        return;
      g_autofree char *when = g_strdup_printf ("held at point %u (%s)", nth, point);
      check (oracle, G_N_ELEMENTS (orders), scenario, when, outcome);
    }
  g_test_fail_printf ("The first operation never stops calling the adapter");
}

static gboolean
is_worth_playing (const Scenario *scenario)
{
#ifdef __SANITIZE_ADDRESS__
  /* As with the other tests, the sanitized run takes one case of each. */
  if (scenario->layout != (scenario->pair[0] + scenario->pair[1]) % N_LAYOUTS)
    return FALSE;
#endif
  /* The idle timer is the mount's. */
  if (scenario->layout != ONE_POOL && scenario->pair[scenario->layout == MOUNT_FIRST] == IDLE)
    return FALSE;
  if (scenario->has_restore && !involves (scenario, RESTORE))
    return FALSE;
  if (scenario->start == ABSENT)
    return involves (scenario, CREATE) && !involves (scenario, LAGGING_LIST);
  if (scenario->start == RUNNING || g_strcmp0 (g_getenv ("DFS_THOROUGH"), "1") == 0)
    return TRUE;
  /* From the other states, only the operations that resume the sandbox do something new. */
  return scenario->start == PAUSED ? involves (scenario, RESUME) : scenario->pair[0] == READ;
}

static void
test_pair (gconstpointer data)
{
  guint number = GPOINTER_TO_UINT (data);
  for (Start start = 0; start < N_STARTS; start++)
    for (gboolean has_restore = FALSE; has_restore <= TRUE; has_restore++)
      {
        Scenario scenario = {
          { number / N_OPERATIONS, number % N_OPERATIONS }, start, has_restore, ONE_POOL
        };
        g_auto (Oracle) oracle = { .scenario = scenario };
        for (; scenario.layout < N_LAYOUTS; scenario.layout++)
          if (is_worth_playing (&scenario))
            play_scenario (&oracle, &scenario);
      }
}

/* The oracle trusts the serial orders, so this pins down what each operation does by itself. */
static void
test_alone (void)
{
#define LATER "later commands ok ok; "
#define REFUSED "later commands EHOSTDOWN EHOSTDOWN; box=new @one=one @two=two; gone in 2h"
#define SNAPSHOTS " @one=one @two=two"
#define UNCHANGED "provider: box running 1h; " LATER "box=new+later+later" SNAPSHOTS "; gone in 2h"
  static const struct
  {
    Operation operation;
    Start start;
    const char *expected;
  } cases[] = {
    { CREATE, ABSENT,
      "ok, -; provider: box running 3h; " LATER "box=new+later+later" SNAPSHOTS "; gone in a day" },
    { CREATE, RUNNING, "EEXIST, -; " UNCHANGED },
    { PAUSE, RUNNING, "ok, -; provider: box paused 1h; " REFUSED },
    { PAUSE, IDLE_PAUSED, "ok, -; provider: box paused 1h; " REFUSED },
    { IDLE, RUNNING,
      "ok, -; provider: box paused 1h; " LATER "box=new+later+later" SNAPSHOTS "; gone in 2h" },
    { RESUME, PAUSED, "ok, -; " UNCHANGED },
    { TTL, RUNNING,
      "ok, -; provider: box running 5h; " LATER "box=new+later+later" SNAPSHOTS "; gone in a day" },
    { SNAPSHOT, RUNNING,
      "ok, -; provider: box running 1h; " LATER "box=new+later+later" SNAPSHOTS
      " @made=new; gone in 2h" },
    { FORK, RUNNING,
      "ok, -; provider: box running 1h copy running 720h; " LATER
      "box=new+later+later copy=new" SNAPSHOTS "; gone in 2h" },
    { RESTORE, RUNNING,
      "ok, -; provider: box running 1h; " LATER "box=one+later+later" SNAPSHOTS "; gone in 2h" },
    { DELETE, RUNNING, "ok, -; provider:; later commands ENOENT ENOENT;" SNAPSHOTS "; gone in 2h" },
    { LIST, RUNNING, "ok (box), -; " UNCHANGED },
    { LAGGING_LIST, RUNNING, "ok (box), -; " UNCHANGED },
    { COMMAND, RUNNING,
      "ok, -; provider: box running 1h; " LATER "box=new+first+later+later" SNAPSHOTS
      "; gone in 2h" },
    { COMMAND, PAUSED, "EHOSTDOWN, -; provider: box paused 1h; " REFUSED },
    { READ, RUNNING, "ok (new), -; " UNCHANGED },
    { READ, IDLE_PAUSED, "ok (new), -; " UNCHANGED },
  };
  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++)
    for (gboolean has_restore = FALSE; has_restore <= TRUE; has_restore++)
      {
        Scenario scenario = { { cases[i].operation, LIST }, cases[i].start, has_restore, ONE_POOL };
        g_autoptr (Outcome) outcome = play_serially (&scenario, "0");
        g_autofree char *got = describe_outcome (outcome);
        g_assert_cmpstr (got, ==, cases[i].expected);
      }
}

/* No record tells of a delete on another machine, and the list may be a few seconds old. */
static void
test_restore_after_a_delete_elsewhere (void)
{
  g_autoptr (Testbench) bench = testbench_new (&(TestbenchOptions){ 0 });
  backend_add_snapshot (bench->backend, "one", "one");
  DfsPool *mount = testbench_open_pool (bench, AS_MOUNT);
  g_assert_cmpint (RUN (call_create, .pool = mount), ==, 0);
  backend_delete_sandbox (bench->backend, BOX);
  g_assert_cmpint (RUN (call_restore, mount, .word = "one"), ==, ENOENT);
  g_autoptr (GPtrArray) infos = backend_list (bench->backend);
  g_assert_cmpuint (infos->len, ==, 0);
}

int
main (int argc, char **argv)
{
  testbench_init (&argc, &argv);
  g_test_add_func ("/pairs/alone", test_alone);
  g_test_add_func ("/pairs/restore-after-delete-elsewhere", test_restore_after_a_delete_elsewhere);
  for (Operation first = 0; first < N_OPERATIONS; first++)
    for (Operation second = 0; second < N_OPERATIONS; second++)
      {
        g_autofree char *path =
            g_strdup_printf ("/pairs/%s/%s", operations[first].name, operations[second].name);
        /* As the second, it could make a list of the first operation lag instead of its own. */
        if (second != LAGGING_LIST)
          g_test_add_data_func (path, GUINT_TO_POINTER (first * N_OPERATIONS + second), test_pair);
      }
  return g_test_run ();
}
