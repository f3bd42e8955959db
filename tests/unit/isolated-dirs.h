/* For tests with G_TEST_OPTION_ISOLATE_DIRS. GLib leaks the old paths on purpose each time that it
 * sets new ones, and only the slow unwinder sees far enough into GLib to tell those leaks apart. */
#pragma once

const char *__asan_default_options (void);
const char *__lsan_default_suppressions (void);

const char *
__asan_default_options (void)
{
  return "fast_unwind_on_malloc=0";
}

const char *
__lsan_default_suppressions (void)
{
  return "leak:g_set_user_dirs\n";
}
