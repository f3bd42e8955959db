/* Variables for a sandbox's commands. A value is literal, except in a search path such as PATH or
 * PYTHONPATH: there $NAME, ${NAME} and a folder's leading ~ mean what they do in the sandbox. */
#pragma once

#include <glib.h>

/* Whether only the sandbox's shell can tell the value, so that no provider's API can be given it.
 */
gboolean dfs_variable_is_expanded (const char *name, const char *value);
/* Whether @value seems to refer to another variable, but is literal. */
gboolean dfs_variable_has_literal_reference (const char *name, const char *value);

/* Appends shell text that exports the variables of @env, which is nullable. */
void dfs_append_exports (GString *text, GHashTable *env);
/* @env may be %NULL. */
gboolean dfs_variables_check (GHashTable *env, GError **error);
/* Adds copies of the entries of @source, which may be %NULL, to a table that frees them. */
void dfs_variables_add (GHashTable *env, GHashTable *source);
