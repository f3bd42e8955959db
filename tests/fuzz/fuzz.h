/* What the libFuzzer targets share. Each NAME.c has its seeds in NAME.seeds; see ./run. */
#pragma once

#include "base/error.h"

int LLVMFuzzerTestOneInput (const guint8 *data, gsize size);

/* As dfs_remote_call() gives a reply: with a NUL after its end. */
static inline GBytes *
fuzz_reply (const guint8 *data, gsize size)
{
  GString *text = g_string_new_len ((const char *) data, (gssize) size);
  return g_bytes_new_take (g_realloc (g_string_free (text, FALSE), size + 1), size);
}

/* A parser gives either a result, or an error that can be shown. */
static inline void
fuzz_check_outcome (gboolean ok, const GError *error)
{
  g_assert_true (ok == (error == NULL));
  if (error != NULL)
    g_free (dfs_error_describe (error));
}

/* Reads every byte, so that AddressSanitizer sees a range that is wrong. */
static inline void
fuzz_touch (const void *data, gsize size)
{
  g_free (g_memdup2 (data, size));
}
