#include "provider/lib/hosted/label.h"

/* Stored at the providers, so this spelling can never change. */
static void
test_format (void)
{
  g_autofree char *label = dfs_label_new ("me-pc", "My_box.2", "17", NULL);
  g_assert_cmpstr (label, ==, "dly1-me_0pc-_my_2box_12-17");
  g_auto (GStrv) fields = dfs_label_parse (label, "me-pc", 2);
  g_assert_cmpstrv (fields, ((const char *[]){ "My_box.2", "17", NULL }));
}

static void
test_foreign (void)
{
  static const char *const labels[] = {
    NULL,          "",           "dly1-me",     "dly1-me_0pc-a", "dly2-me-a",
    "dly1-me-a-b", "dly1-me-a_", "dly1-me-a_3", "dly1-me-A",     "dly1-me-../a",
  };
  for (gsize i = 0; i < G_N_ELEMENTS (labels); i++)
    {
      g_auto (GStrv) fields = dfs_label_parse (labels[i], "me", 1);
      g_assert_null (fields);
    }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/label/format", test_format);
  g_test_add_func ("/label/foreign", test_foreign);
  return g_test_run ();
}
