#include "base/config/config.h"
#include "base/config/edit.h"
#include "base/duration.h"
#include "base/error.h"

#include <glib/gstdio.h>

#include "isolated-dirs.h"

#define CLEAN                                                                                      \
  "[differently]\ninstallation=lab\n[pool one]\nadapter=e2b\ntrust=external\nttl=60\n"             \
  "env.Name=a b#c\ntemplate=base\n"

static DfsConfig *
parse (const char *text, GError **error)
{
  return dfs_config_parse ("/conf/pools.conf", text, strlen (text), error);
}

static void
assert_like_clean (const char *text, gsize length)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsConfig) clean = parse (CLEAN, NULL);
  g_autoptr (DfsConfig) other = dfs_config_parse ("/conf/pools.conf", text, length, &error);
  g_assert_no_error (error);
  g_assert_cmpuint (other->pools->len, ==, 2);
  g_assert_true (dfs_pool_config_equal (clean->pools->pdata[0], other->pools->pdata[0]));
}

static void
test_clean (void)
{
  g_autoptr (DfsConfig) config = parse (CLEAN "credentials.file=keys/k\n", NULL);
  const DfsPoolConfig *pool = config->pools->pdata[0];
  g_assert_cmpstr (pool->installation, ==, "lab");
  g_assert_cmpint (pool->trust, ==, DFS_TRUST_EXTERNAL);
  g_assert_cmpuint (pool->ttl, ==, 60);
  g_assert_cmpstr (g_hash_table_lookup (pool->env, "Name"), ==, "a b#c");
  g_assert_cmpstr (dfs_pool_config_get (pool, "TEMPLATE"), ==, "base");
  g_assert_cmpstr (pool->credentials_file, ==, "/conf/keys/k");
  const DfsPoolConfig *local = config->pools->pdata[1];
  g_assert_cmpstr (local->name, ==, "local");
  g_assert_cmpint (local->trust, ==, DFS_TRUST_PRIVATE);
  g_assert_false (dfs_pool_config_equal (pool, local));
}

static void
test_forms (void)
{
  static const char *const changes[][2] = {
    { "\n", "\r\n" },
    { "\n", "\r" },
    { "\n", "  # why\n\n; caf\xe9\n\t" },
    { "=", " = " },
    { "=", "\u00a0=\t" },
    { "[differently]", "\xef\xbb\xbf[ Differently ]\nversion=1" },
    { "pool one", "POOL  \"one\"" },
    { "a b#c", "\"a b#c\" # why" },
    { "a b#c", "'a b#c'" },
    { "base\n", "“base”" },
    { "env.Name", "ENV.Name" },
    { "ttl=60", "TTL=\"60\"" },
    { "adapter=e2b\ntrust=external", "Trust=External\nADAPTER=E2B" },
  };
  for (gsize i = 0; i < G_N_ELEMENTS (changes); i++)
    {
      g_autoptr (GString) text = g_string_new (CLEAN);
      g_assert_cmpuint (g_string_replace (text, changes[i][0], changes[i][1], 0), >, 0);
      assert_like_clean (text->str, text->len);
    }
  gsize length;
  g_autofree char *wide = g_convert (CLEAN, -1, "UTF-16", "UTF-8", NULL, &length, NULL);
  assert_like_clean (wide, length);
}

static void
test_refusals (void)
{
  static const char *const cases[][2] = {
    { CLEAN "[pool one]\n", "*duplicate pool one*lines 3 and 9*[pool NAME]*" },
    { CLEAN "TTL=5\n", "*pool one, key TTL*twice*" },
    { "pools:\n  - name: one\n", "*line 1*YAML*[pool NAME]*" },
    { "{\"pools\": []}", "*JSON*" },
    { "```ini\n" CLEAN, "*line 1*fence*" },
    { CLEAN "environment=A=1\n", "*line 9*env.NAME=VALUE*" },
    { "adapter=local\n", "*before any section*" },
    { "[gcp]\n", "*unknown section [gcp]*" },
    { "[pool a/b]\n", "*not a valid name*" },
    { "[pool a]\n", "*key adapter*missing*" },
    { "[pool a]\nadapter=e2b\n", "*key trust*missing*trust=external*" },
    { "[pool a]\ntrust=yes\n", "*key trust*" },
    { "[pool a]\nttl=1y\n", "*key ttl*'1y'*seconds*" },
    { "[pool a]\nmaxConcurrency=-1\n", "*key maxConcurrency*" },
    { "[pool a]\nenv.1A=x\n", "*variable's name*" },
    { "[pool a]\nroot=\"/a\n", "*line 2*quote*" },
    { "[pool a]\nroot=/caf\xe9\n", "*line 2*UTF-8*" },
    { "[pool a]\ncredentials.secret=../k\n", "*name of a secret*" },
    { "[pool a]\ncredentials.secret=k\ncredentials.file=k\n", "*both*" },
    { "[pool a]\nnew=1\n[differently]\nversion=2\n", "*version '2'*Upgrade*" },
    { "[differently]\ninstallation=a234567890123456789\n", "*18*" },
  };
  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++)
    {
      g_autoptr (GError) error = NULL;
      g_assert_null (parse (cases[i][0], &error));
      g_assert_error (error, DFS_ERROR, DFS_ERROR_CONFIG);
      g_autofree char *message = dfs_error_describe (error);
      g_assert_true (g_str_has_prefix (message, "/conf/pools.conf"));
      if (!g_pattern_match_simple (cases[i][1], message))
        g_test_fail_printf ("'%s' is not like '%s'", message, cases[i][1]);
    }
}

static void
test_unknown_key (void)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsConfig) config = parse (CLEAN "maxConcurency=5\n", NULL);
  const char *known[] = { "template", NULL };
  g_assert_false (dfs_pool_config_check_keys (config->pools->pdata[0], known, &error));
  g_assert_nonnull (strstr (dfs_error_remedy (error), "Write 'maxConcurrency'"));
}

static void
test_no_file (void)
{
  g_setenv ("E2B_API_KEY", "key", TRUE);
  g_setenv ("DAYTONA_API_KEY", "", TRUE);
  g_autoptr (DfsConfig) config = dfs_config_load (NULL, NULL);
  g_assert_true (dfs_name_is_valid (config->installation));
  g_assert_cmpuint (strlen (config->installation), <=, 18);
  g_assert_cmpuint (config->pools->len, ==, 2);
  const DfsPoolConfig *pool = config->pools->pdata[1];
  g_assert_cmpstr (pool->name, ==, "e2b");
  g_assert_cmpint (pool->trust, ==, DFS_TRUST_EXTERNAL);
  g_assert_null (dfs_config_load ("/nonexistent/pools.conf", NULL));
}

static void
test_values_read_back (void)
{
  static const char *const values[] = { "",      " a ", "#a",          "a #b",
                                        "\"",    "'a'", "\"a\" 'b' #", "C:\\new",
                                        "a=b;c", "“a”", "a\u00a0" };
  for (gsize i = 0; i < G_N_ELEMENTS (values); i++)
    {
      g_autofree char *setting = g_strconcat ("env.A=", values[i], NULL);
      g_autofree char *text =
          dfs_config_format_pool ("a", (const char *[]){ "adapter=local", setting, NULL }, NULL);
      g_autoptr (DfsConfig) config = parse (text, NULL);
      const DfsPoolConfig *pool = config->pools->pdata[0];
      g_assert_cmpstr (g_hash_table_lookup (pool->env, "A"), ==, values[i]);
    }
  g_assert_null (dfs_config_format_pool ("a", (const char *[]){ "a=b\n[pool c]", NULL }, NULL));
}

static void
test_add_pool (void)
{
  g_autofree char *file = dfs_config_default_file ();
  const char *settings[] = { "adapter=local", NULL };
  g_assert_true (dfs_config_add_pool (file, "first", settings, NULL));
  g_assert_true (g_file_set_contents (file, "# mine\r\n[pool a]\r\nadapter=local # too", -1, NULL));
  g_assert_true (dfs_config_add_pool (file, "local", settings, NULL));

  g_autoptr (GError) error = NULL;
  g_assert_false (dfs_config_add_pool (file, "a", settings, &error));
  g_assert_error (error, DFS_ERROR, DFS_ERROR_EXISTS);
  g_assert_false (dfs_config_add_pool (file, "b", (const char *[]){ "adapter=e2b", NULL }, NULL));

  g_autofree char *text = NULL;
  g_assert_true (g_file_get_contents (file, &text, NULL, NULL));
  g_assert_cmpstr (text, ==,
                   "# mine\r\n[pool a]\r\nadapter=local # too\r\n\r\n"
                   "[pool local]\r\nadapter=local\r\n");
}

static void
test_secret (void)
{
  g_autoptr (GBytes) key = g_bytes_new_static ("key", 3);
  g_autofree char *file = dfs_config_secret_file ("k");
  g_assert_true (dfs_config_put_secret ("k", key, NULL));
  g_assert_cmpint (g_chmod (file, 0644), ==, 0);
  g_assert_true (dfs_config_put_secret ("k", key, NULL));
  GStatBuf status;
  g_assert_cmpint (g_stat (file, &status), ==, 0);
  g_assert_cmpint (status.st_mode & 0777, ==, 0600);
  g_assert_cmpint (status.st_size, ==, 3);
  g_assert_false (dfs_config_put_secret ("../k", key, NULL));
}

static void
test_durations (void)
{
  static const char *const same[] = { "5400",
                                      "5400s",
                                      "90m",
                                      "1.5h",
                                      "1h30m",
                                      "1h 30m",
                                      "1H30m",
                                      "90 min",
                                      " 90 minutes ",
                                      "1 hour 29 mins 60 secs",
                                      "0w0d1h1799s1000ms",
                                      "5.4e3" };
  static const char *const wrong[] = { "",     " ",    "h",   "1h30",   "30m1h",  "1h1h",
                                       "1:30", "1,5h", "-1",  "2h-30m", "1M",     "1y",
                                       "0x1d", "inf",  "nan", "1e999d", "1h30m!", "1 2" };
  double seconds;
  for (gsize i = 0; i < G_N_ELEMENTS (same); i++)
    if (!dfs_duration_parse (same[i], &seconds) || seconds != 5400)
      g_test_fail_printf ("'%s' is not 90 minutes", same[i]);
  for (gsize i = 0; i < G_N_ELEMENTS (wrong); i++)
    if (dfs_duration_parse (wrong[i], &seconds))
      g_test_fail_printf ("'%s' was taken", wrong[i]);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, NULL);
  g_test_add_func ("/config/clean", test_clean);
  g_test_add_func ("/config/forms", test_forms);
  g_test_add_func ("/config/refusals", test_refusals);
  g_test_add_func ("/config/unknown-key", test_unknown_key);
  g_test_add_func ("/config/no-file", test_no_file);
  g_test_add_func ("/config/values-read-back", test_values_read_back);
  g_test_add_func ("/config/add-pool", test_add_pool);
  g_test_add_func ("/config/secret", test_secret);
  g_test_add_func ("/config/durations", test_durations);
  return g_test_run ();
}
