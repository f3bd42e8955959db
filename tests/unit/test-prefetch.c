/* Replays recorded reads against read-ahead and prefetch, over a modelled link. */
#include "cache/fetch/fill.h"
#include "cache/fetch/read-ahead.h"
#include "cache/fetch/walks.h"
#include "cache/tree/chunks.h"
#include "recorded-tree.h"
#include "shell/read/read.h"

#define MIB ((gsize) 1024 * 1024)
#define SHRINKAGE 0.33

enum
{
  LATENCY = 80000,     /* microseconds: the round trip, and the sandbox's processes */
  TIME_PER_FILE = 150, /* that the program spends on each */
  BYTES_PER_MICROSECOND = 12,
  KERNEL_READ_BYTES = 128 * 1024,
};

typedef struct
{
  DfsDownload *download;
  DfsGuessFunc ended; /* nullable */
  gpointer data;
  gint64 arrives_at;
} Reply;

typedef struct
{
  guint requests;
  guint misses;     /* requests that the program had to make itself */
  guint waited_ms;  /* for those and for the others */
  guint wasted_mib; /* fetched beyond what it read, rounded up */
} Cost;

/* The link sends one reply after another. */
static struct
{
  gboolean is_stream;
  GQueue replies;
  gint64 busy_until;
  gint64 waited;
  guint64 fetched;
  Cost cost;
} model;

static gsize
reply_room (const DfsSource *source G_GNUC_UNUSED)
{
  return model.is_stream ? 64 * MIB : 3 * MIB / 2;
}

static gsize
path_room (const DfsSource *source G_GNUC_UNUSED)
{
  return 64 * (gsize) 1024;
}

static gboolean
is_stream (const DfsSource *source G_GNUC_UNUSED)
{
  return model.is_stream;
}

static gboolean
quota_is_short (const DfsSource *source G_GNUC_UNUSED)
{
  return FALSE;
}

static gboolean
start (DfsDownload *download, DfsGuessFunc ended, gpointer data)
{
  model.busy_until = MAX (model.busy_until, dfs_monotonic_time () + LATENCY)
                     + (gint64) ((double) download->size * SHRINKAGE / BYTES_PER_MICROSECOND);
  g_queue_push_tail (&model.replies, g_memdup2 (&(Reply){ download, ended, data, model.busy_until },
                                                sizeof (Reply)));
  model.cost.requests++;
  return TRUE;
}

static const DfsDownloadLink modelled_link = { reply_room, path_room, is_stream, quota_is_short,
                                               start };

static gboolean
list_if_asked (DfsNode *dir G_GNUC_UNUSED, gpointer data)
{
  return data != NULL;
}

static void
store (DfsNode *node, guint64 first, guint64 count)
{
  static const char zeros[DFS_CHUNK_BYTES];
  node->was_fetched = TRUE;
  for (guint64 i = first; i < MIN (first + count, dfs_chunks_in (node->size)); i++)
    {
      gsize size = MIN (DFS_CHUNK_BYTES, node->size - i * DFS_CHUNK_BYTES);
      dfs_chunks_put (node->content, i, g_bytes_new_static (zeros, size));
      model.fetched += size;
    }
}

/* Returns how long it took to come. */
static gint64
receive_reply (void)
{
  g_autofree Reply *reply = g_queue_pop_head (&model.replies);
  gint64 wait = MAX (reply->arrives_at - dfs_monotonic_time (), 0);
  dfs_clock_advance (wait);
  DfsDownload *download = reply->download;
  DfsNode *node = download->node;
  for (guint i = 0; i < download->neighbours->len; i++)
    {
      store (download->neighbours->pdata[i], 0, G_MAXUINT);
      download->all->shrinkage = SHRINKAGE;
    }
  store (node, download->first_chunk, download->chunks);
  dfs_download_free (download);
  if (reply->ended != NULL)
    reply->ended (node, TRUE, reply->data);
  return wait;
}

static void
work (gint64 duration)
{
  dfs_clock_advance (duration);
  while (model.replies.head != NULL
         && ((Reply *) model.replies.head->data)->arrives_at <= dfs_monotonic_time ())
    receive_reply ();
}

/* As downloader.c does. */
static void
read_piece (DfsReadAhead *ahead, DfsNode *node, DfsReadPattern *pattern, guint64 offset, gsize size)
{
  dfs_prefetch_note_read (ahead->prefetch, node);
  guint64 last = (offset + size - 1) / DFS_CHUNK_BYTES;
  for (guint64 chunk = offset / DFS_CHUNK_BYTES; chunk <= last; chunk++)
    while (!dfs_chunks_has (node->content, chunk))
      {
        if (!dfs_downloads_have (ahead->downloads, node, chunk))
          {
            model.cost.misses++;
            start (dfs_read_ahead_plan_miss (ahead, node, pattern, chunk, last), NULL, NULL);
          }
        model.waited += receive_reply ();
      }
  for (guint64 chunk = offset / DFS_CHUNK_BYTES; chunk <= last; chunk++)
    g_bytes_unref (dfs_chunks_get (node->content, chunk));
  dfs_read_ahead_note_read (ahead, node, pattern, offset, size);
}

/* Returns how many bytes were read. */
static guint64
replay (DfsReadAhead *ahead, GArray *reads)
{
  guint64 total = 0;
  DfsNode *open = NULL;
  DfsReadPattern pattern = { 0 };
  for (guint i = 0; i < reads->len; i++)
    {
      RecordedRead read = g_array_index (reads, RecordedRead, i);
      if (i == 0 || read.node != open)
        {
          open = read.node;
          pattern = (DfsReadPattern){ 0 };
          work (TIME_PER_FILE);
          dfs_fill_forget_if_evicted (open);
        }
      open->opens++;
      for (guint64 done = 0; done < read.size; done += KERNEL_READ_BYTES)
        read_piece (ahead, open, &pattern, read.offset + done,
                    MIN (read.size - done, KERNEL_READ_BYTES));
      open->opens--;
      total += read.size;
    }
  return total;
}

typedef struct
{
  const char *tree;
  const char *program;
  guint cache_mib;
  enum
  {
    ONCE,
    AGAIN, /* counts a second run, after all files have changed */
  } runs;
  Cost most;
} Case;

static void
finish_run (void)
{
  while (model.replies.head != NULL)
    receive_reply ();
  dfs_clock_advance (DFS_SECONDS (10));
}

static Cost
measure (const Case *test, gboolean on_stream)
{
  g_autoptr (RecordedTree) recorded = recorded_tree_load (test->tree);
  g_autoptr (GArray) reads = recorded_tree_get_reads (recorded, test->program);
  g_autoptr (GPtrArray) under_way = g_ptr_array_new ();
  DfsDownloads downloads = { &modelled_link, NULL, under_way, 1 };
  DfsReadAhead ahead = { &downloads, dfs_prefetch_new (&downloads, list_if_asked, NULL), 0 };
  dfs_chunks_set_capacity (test->cache_mib * MIB);
  guint64 read = 0;
  for (guint run = ONCE; run <= test->runs; run++)
    {
      for (guint i = 0; i < recorded->files->len; i++)
        dfs_node_drop_content (recorded->files->pdata[i]);
      memset (&model, 0, sizeof model);
      model.is_stream = on_stream;
      read = replay (&ahead, reads);
      finish_run ();
    }
  dfs_prefetch_stop (ahead.prefetch);
  dfs_prefetch_free (ahead.prefetch);
  model.cost.waited_ms = model.waited / 1000;
  model.cost.wasted_mib = (model.fetched - MIN (read, model.fetched) + MIB - 1) / MIB;
  return model.cost;
}

static void
test_replay (gconstpointer data)
{
  const Case *test = data;
  for (int on_stream = 0; on_stream <= 1; on_stream++)
    {
      Cost cost = measure (test, on_stream);
      g_test_message ("%s: %u requests, %u misses, %u ms waited, %u MiB wasted",
                      on_stream ? "stream" : "polled", cost.requests, cost.misses, cost.waited_ms,
                      cost.wasted_mib);
      Cost most = test->most;
      if (cost.requests > most.requests || cost.misses > most.misses
          || cost.waited_ms > most.waited_ms || cost.wasted_mib > most.wasted_mib)
        g_test_fail ();
    }
}

/* Each detector has a case that fails without it, and is named there. */
static const Case cases[] = {
  { "wide", "cp", 128, ONCE, { 28, 2, 1450, 0 } }, /* a second miss */
  { "wide", "cp", 8, ONCE, { 75, 4, 1750, 1 } },
  { "wide", "rsync", 128, ONCE, { 29, 2, 1450, 0 } },
  { "wide", "rsync", 8, ONCE, { 75, 3, 1750, 0 } }, /* order by name */
  { "wide", "sort", 128, ONCE, { 29, 2, 1450, 0 } },
  { "wide", "some", 128, ONCE, { 50, 12, 2700, 48 } },
  { "wide", "some", 128, AGAIN, { 19, 7, 1350, 1 } }, /* the same files again */
  { "deep", "cp", 128, ONCE, { 14, 3, 600, 0 } },
  { "deep", "cp", 8, ONCE, { 21, 3, 600, 0 } },
  { "deep", "rsync", 128, ONCE, { 13, 3, 720, 0 } },
  { "deep", "git", 128, ONCE, { 11, 3, 650, 1 } },   /* hidden directories */
  { "deep", "git", 8, ONCE, { 95, 85, 7000, 5 } },   /* eviction */
  { "large", "cat", 128, ONCE, { 28, 2, 1150, 0 } }, /* two large files */
  { "large", "head", 128, ONCE, { 24, 24, 2300, 8 } },
  { "large", "tail", 128, ONCE, { 8, 8, 750, 0 } },   /* reading backwards */
  { "large", "md5sum", 128, ONCE, { 7, 1, 400, 0 } }, /* reading in sequence */
};

static void
test_readdirs_make_a_walk (void)
{
  g_autoptr (RecordedTree) recorded = recorded_tree_load ("deep");
  DfsNode **dirs = (DfsNode **) recorded->dirs->pdata;
  DfsWalks *walks = dfs_walks_new ();
  for (guint i = 0; i <= 4; i++)
    g_assert_cmpint (dfs_walks_note_readdir (walks, dirs[i]), ==, i == 4);
  g_assert_cmpuint (dfs_walks_plan (walks, dirs[5]).top, ==, dirs[0]->ino);

  /* It is listed only so far ahead, and a pause ends it. */
  dfs_walks_note_listed (walks, 30000);
  g_assert_false (dfs_walks_note_readdir (walks, dirs[5]));
  g_assert_true (dfs_walks_is_reading (walks, dirs[6]));
  dfs_clock_advance (DFS_SECONDS (3));
  g_assert_false (dfs_walks_is_reading (walks, dirs[6]));
  dfs_walks_free (walks);
}

static void
test_side_steps_make_a_walk (void)
{
  g_autoptr (RecordedTree) recorded = recorded_tree_load ("deep");
  DfsNode **dirs = (DfsNode **) recorded->dirs->pdata;
  DfsWalks *walks = dfs_walks_new ();
  gsize least = dfs_walks_plan (walks, dirs[0]).budget;
  guint i = 1;
  for (; dfs_node_parent (dirs[i]) == dirs[i - 1]; i++)
    g_assert_cmpuint (dfs_walks_plan (walks, dirs[i]).top, ==, 0);
  g_assert_cmpuint (dfs_walks_plan (walks, dirs[i]).top, ==, dfs_node_parent (dirs[i])->ino);

  DfsListingPlan plan = { 0 };
  while (++i < recorded->dirs->len)
    plan = dfs_walks_plan (walks, dirs[i]);
  g_assert_cmpuint (plan.budget, ==, 8 * least);
  dfs_clock_advance (DFS_SECONDS (3));
  plan = dfs_walks_plan (walks, dirs[1]);
  g_assert_true (plan.budget == least && plan.top == 0);
  dfs_walks_free (walks);
}

static void
test_a_walk_that_reads_files_renews_its_listings (void)
{
  g_autoptr (RecordedTree) recorded = recorded_tree_load ("deep");
  DfsNode **dirs = (DfsNode **) recorded->dirs->pdata;
  DfsWalks *walks = dfs_walks_new ();
  gint64 now = dfs_monotonic_time ();
  gint64 timeout = DFS_SECONDS (2);
  for (guint i = 0; i <= 2; i++)
    {
      g_assert_false (dfs_walks_note_prefetch (walks, dirs[5]));
      dfs_walks_note_readdir (walks, dirs[i]);
    }
  g_assert_true (dfs_walks_note_prefetch (walks, dirs[5]));
  g_assert_false (dfs_walks_should_renew (walks, now + timeout / 8, timeout));
  dfs_walks_note_download (walks, recorded->files->pdata[0]);
  g_assert_true (dfs_walks_should_renew (walks, now + timeout / 8, timeout));
  g_assert_false (dfs_walks_should_renew (walks, now + timeout / 2, timeout));
  g_assert_false (dfs_walks_should_renew (walks, now, timeout));
  dfs_walks_free (walks);
}

static void
test_prefetch_waits_for_a_listing (void)
{
  g_autoptr (RecordedTree) recorded = recorded_tree_load ("wide");
  g_autoptr (GArray) reads = recorded_tree_get_reads (recorded, "cp");
  g_autoptr (GPtrArray) under_way = g_ptr_array_new ();
  DfsDownloads downloads = { &modelled_link, NULL, under_way, 1 };
  DfsReadAhead ahead = { &downloads, dfs_prefetch_new (&downloads, list_if_asked, recorded), 0 };
  dfs_chunks_set_capacity (128 * MIB);
  memset (&model, 0, sizeof model);
  g_array_set_size (reads, 10);
  replay (&ahead, reads);
  g_assert_cmpuint (model.cost.requests, ==, model.cost.misses);

  for (guint i = 0; i < recorded->dirs->len; i++)
    ((DfsNode *) recorded->dirs->pdata[i])->dir->listed = TRUE;
  dfs_prefetch_resume (ahead.prefetch);
  g_assert_cmpuint (model.cost.requests, >=, model.cost.misses + 3);
  finish_run ();
  dfs_prefetch_stop (ahead.prefetch);
  dfs_prefetch_free (ahead.prefetch);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  dfs_clock_freeze ();
  dfs_clock_advance (DFS_SECONDS (10));
  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++)
    {
      g_autofree char *name =
          g_strdup_printf ("/prefetch/%s/%s/%u-mib%s", cases[i].tree, cases[i].program,
                           cases[i].cache_mib, cases[i].runs == AGAIN ? "-again" : "");
      g_test_add_data_func (name, &cases[i], test_replay);
    }
  g_test_add_func ("/walks/readdirs", test_readdirs_make_a_walk);
  g_test_add_func ("/walks/side-steps", test_side_steps_make_a_walk);
  g_test_add_func ("/walks/renewal", test_a_walk_that_reads_files_renews_its_listings);
  g_test_add_func ("/prefetch/waits-for-a-listing", test_prefetch_waits_for_a_listing);
  return g_test_run ();
}
