#include "base/duration.h"

#include <math.h>
#include <string.h>

gboolean
dfs_duration_parse (const char *text, double *out_seconds)
{
  static const char units[] = "smhd";
  static const double seconds[] = { 1, 60, 3600, 24 * 3600 };
  char *end;
  double number = g_ascii_strtod (text, &end);
  const char *unit = *end != '\0' ? strchr (units, *end) : units;
  /* strtod() also reads hexadecimal, where d is a digit. */
  if (end == text || unit == NULL || (*end != '\0' && end[1] != '\0')
      || strpbrk (text, "xX") != NULL)
    return FALSE;
  *out_seconds = number * seconds[unit - units];
  return isfinite (*out_seconds) && *out_seconds >= 0;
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
