/* Tolerant readers and short writers over json-c. A missing or mistyped member reads as absent. */
#pragma once

#include <glib.h>
#include <json.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC (json_object, json_object_put)

/* Parsed, a value takes up to a kilobyte, however short its text. So count before parsing.
 * Returns about how many values @text has, which need not be valid. */
gsize dfs_json_count_values (const char *text, gsize length);

/* Returns: (transfer full) (nullable): the object or array that @text holds, and nothing else;
 *   %NULL also if its values would take more than about 128 MiB */
json_object *dfs_json_parse (const char *text, gsize length);
json_object *dfs_json_parse_bytes (GBytes *bytes);

/* Returns: (transfer none): one line, valid as long as @value is unchanged */
const char *dfs_json_text (json_object *value);

/* @object may be %NULL or of any type. Results belong to it. */
json_object *dfs_json_get (json_object *object, const char *key, json_type type);
const char *dfs_json_get_string (json_object *object, const char *key);
gboolean dfs_json_get_bool (json_object *object, const char *key);
/* Also reads a number that is spelled as a string. */
gint64 dfs_json_get_int (json_object *object, const char *key, gint64 fallback);
/* Reads RFC 3339 as Unix seconds, or 0. */
gint64 dfs_json_get_time (json_object *object, const char *key);
/* 0 unless @array is one. */
gsize dfs_json_length (json_object *array);

/* %NULL is written as null; bytes that are not UTF-8 are replaced. */
void dfs_json_set_string (json_object *object, const char *key, const char *value);
void dfs_json_set_int (json_object *object, const char *key, gint64 value);
void dfs_json_set_bool (json_object *object, const char *key, gboolean value);
/* Writes Unix seconds as RFC 3339, and 0 as null. */
void dfs_json_set_time (json_object *object, const char *key, gint64 seconds);
/* Returns: (transfer none): the new, empty member */
json_object *dfs_json_add_object (json_object *object, const char *key);
json_object *dfs_json_add_array (json_object *object, const char *key);
