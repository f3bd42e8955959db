/* Packs our names into the one name that a provider keeps for a thing: "dly1-INSTALLATION-FIELD…".
 * The result uses only [a-z0-9_-], so it survives a provider that folds case or forbids dots. */
#pragma once

#include <glib.h>

/* Returns: (transfer full): the label of a %NULL-ended list of fields. With "" as the last, it is
 *   the prefix of every label that starts with the fields before it. */
char *dfs_label_new (const char *installation, ...) G_GNUC_NULL_TERMINATED;

/* Returns: (transfer full) (nullable): the fields, if @label has @n_fields of them and belongs to
 *   @installation */
GStrv dfs_label_parse (const char *label, const char *installation, guint n_fields);
