#include "base/backoff.h"

static void
test_doubles_up_to_the_longest (void)
{
  static const gint64 waits[] = { 0, 100, 200, 400, 500, 500 };
  for (guint failures = 0; failures < G_N_ELEMENTS (waits); failures++)
    g_assert_cmpint (dfs_backoff (failures, 100, 500), ==, waits[failures]);
  g_assert_cmpint (dfs_backoff (G_MAXUINT, 100, 500), ==, 500);
}

static void
test_jitter_spreads_both_ways (void)
{
  gint64 least = G_MAXINT64;
  gint64 most = 0;
  for (int i = 0; i < 1000; i++)
    {
      gint64 wait = dfs_jitter (1000);
      least = MIN (least, wait);
      most = MAX (most, wait);
    }
  g_assert_true (least >= 750 && least < 900);
  g_assert_true (most <= 1250 && most > 1100);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/backoff/doubles-up-to-the-longest", test_doubles_up_to_the_longest);
  g_test_add_func ("/backoff/jitter-spreads-both-ways", test_jitter_spreads_both_ways);
  return g_test_run ();
}
