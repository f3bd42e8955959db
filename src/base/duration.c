#include "base/duration.h"

#include <math.h>
#include <string.h>

#define LETTERS G_CSET_a_2_z G_CSET_A_2_Z

static const struct
{
  const char *names; /* each between spaces */
  double seconds;
} units[] = {
  { " w week weeks ", 7 * 24 * 3600 },  { " d day days ", 24 * 3600 },
  { " h hr hrs hour hours ", 3600 },    { " m min mins minute minutes ", 60 },
  { " s sec secs second seconds ", 1 }, { " ms msec millisecond milliseconds ", 1e-3 },
};

/* Returns 0 for an unknown unit, and for M, which often means months. */
static double
seconds_in (const char *unit, gsize length)
{
  g_autofree char *lower = g_ascii_strdown (unit, (gssize) length);
  g_autofree char *word = g_strconcat (" ", lower, " ", NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (units); i++)
    if (strstr (units[i].names, word) != NULL && !(length == 1 && *unit == 'M'))
      return units[i].seconds;
  return 0;
}

gboolean
dfs_duration_parse (const char *text, double *out_seconds)
{
  /* strtod() also reads hexadecimal, where d is a digit. */
  if (strpbrk (text, "xX") != NULL)
    return FALSE;
  double total = 0;
  double previous = INFINITY;
  do
    {
      char *end;
      double number = g_ascii_strtod (text, &end);
      const char *unit = end + strspn (end, " ");
      gsize length = strspn (unit, LETTERS);
      gboolean is_bare = *unit == '\0' && isinf (previous);
      double seconds = is_bare ? 1 : seconds_in (unit, length);
      if (end == text || !(number >= 0) || seconds == 0 || seconds >= previous)
        return FALSE;
      total += number * seconds;
      previous = seconds;
      text = unit + length + strspn (unit + length, " ");
    }
  while (*text != '\0');
  *out_seconds = total;
  return isfinite (total);
}

gboolean
dfs_duration_parse_whole (const char *text, guint most, guint *out_seconds)
{
  double seconds;
  if (!dfs_duration_parse (text, &seconds) || seconds > most
      || fabs (seconds - round (seconds)) > 1e-6)
    return FALSE;
  *out_seconds = (guint) round (seconds);
  return TRUE;
}
