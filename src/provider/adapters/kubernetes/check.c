#include "provider/adapters/kubernetes/check.h"

#include "base/wait.h"
#include "provider/adapters/kubernetes/kubectl.h"
#include "provider/adapters/kubernetes/manifest.h"

enum
{
  ASK_SECONDS = 10,
  NAME_DIGITS = 12,
};

static const struct
{
  const char *verb;
  const char *subresource;
} permissions[] = {
  { "get", "" }, { "list", "" }, { "create", "" }, { "delete", "" }, { "create", "exec" },
};

static void
add_failure (GPtrArray *requirements, const char *what, const GError *failure)
{
  dfs_requirements_add (requirements, what, FALSE, failure->message, dfs_error_remedy (failure));
}

/* Returns: (transfer full): a question about each permission, which any user may ask */
static json_object *
build_reviews (const char *namespace)
{
  json_object *list = json_object_new_object ();
  dfs_json_set_string (list, "apiVersion", "v1");
  dfs_json_set_string (list, "kind", "List");
  json_object *items = dfs_json_add_array (list, "items");
  for (gsize i = 0; i < G_N_ELEMENTS (permissions); i++)
    {
      json_object *review = json_object_new_object ();
      json_object_array_add (items, review);
      dfs_json_set_string (review, "apiVersion", "authorization.k8s.io/v1");
      dfs_json_set_string (review, "kind", "SelfSubjectAccessReview");
      json_object *about =
          dfs_json_add_object (dfs_json_add_object (review, "spec"), "resourceAttributes");
      dfs_json_set_string (about, "namespace", namespace);
      dfs_json_set_string (about, "verb", permissions[i].verb);
      dfs_json_set_string (about, "resource", "pods");
      dfs_json_set_string (about, "subresource", permissions[i].subresource);
    }
  return list;
}

/* Returns %FALSE if any is known to be missing. */
static gboolean
check_permissions (DfsKube *self, GPtrArray *requirements)
{
  g_autoptr (json_object) reviews = build_reviews (self->namespace);
  DfsDriverCall call = { .words = (const char *[]){ "create", "--filename=-", "--validate=false",
                                                    "--output=jsonpath={.status.allowed},", NULL },
                         .input = dfs_json_text (reviews),
                         .timeout = ASK_SECONDS };
  g_autofree char *reply = dfs_driver_try (&self->driver, &call, NULL, NULL);
  g_auto (GStrv) answers = g_strsplit (reply ?: "", ",", -1);
  if (g_strv_length (answers) <= G_N_ELEMENTS (permissions))
    return TRUE;
  g_autoptr (GString) lacking = g_string_new (NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (permissions); i++)
    if (!g_str_equal (answers[i], "true"))
      g_string_append_printf (lacking, "%s%s pods%s%s", lacking->len > 0 ? ", " : "",
                              permissions[i].verb, *permissions[i].subresource != '\0' ? "/" : "",
                              permissions[i].subresource);
  g_autofree char *detail =
      lacking->len > 0
          ? g_strdup_printf ("you may not %s in the namespace %s", lacking->str, self->namespace)
          : NULL;
  dfs_requirements_add (requirements, "permissions", detail == NULL, detail, DFS_KUBE_GRANT_ROLE);
  return detail == NULL;
}

/* A dry run finds a missing namespace or runtime class, and what a policy would refuse. An outage
 * or a full quota is transient, and does not count as an unmet requirement. */
static void
check_admission (DfsKube *self, json_object *manifest, GPtrArray *requirements)
{
  DfsKubeRequest request = { "create", .query = "fieldValidation=Strict&dryRun=All",
                             .body = manifest, .once = TRUE, .timeout = ASK_SECONDS };
  g_autoptr (GError) failure = NULL;
  g_autofree char *reply = dfs_kube_send (self, &request, NULL, &failure);
  gboolean is_refused = dfs_error_is (failure, DFS_ERROR_DENIED)
                        || dfs_error_is (failure, DFS_ERROR_CONFIG)
                        || dfs_error_is (failure, DFS_ERROR_INVALID_REQUEST);
  gboolean has_answered = reply != NULL || is_refused || dfs_error_is (failure, DFS_ERROR_CAPACITY);
  if (!has_answered || !check_permissions (self, requirements))
    return;
  if (is_refused)
    add_failure (requirements, "acceptance of a pod", failure);
  else if (reply != NULL)
    dfs_requirements_add (requirements, "acceptance of a pod", TRUE, "in a dry run", NULL);
}

void
dfs_kube_check (DfsProvider *provider, GPtrArray *requirements)
{
  DfsKube *self = (DfsKube *) provider;
  gboolean has_program = dfs_driver_check (&self->driver, requirements);
  gboolean has_image = self->image != NULL || self->pod_template != NULL;
  if (!has_image || self->image != NULL)
    dfs_requirements_add (requirements, "key image", has_image, self->image ?: "it is not set",
                          DFS_KUBE_SET_IMAGE);
  if (!has_program || !has_image)
    return;

  g_autoptr (GError) failure = NULL;
  if (!dfs_kube_choose_cluster (self, NULL, &failure))
    {
      add_failure (requirements, "cluster", failure);
      return;
    }
  g_autofree char *place = g_strdup_printf ("namespace %s at %s", self->namespace, self->server);
  dfs_requirements_add (requirements, "cluster", TRUE, place, NULL);

  g_autofree char *name = dfs_random_id (NAME_DIGITS);
  g_autoptr (json_object) manifest =
      dfs_kube_build_manifest (self, &(DfsPodPlan){ .name = name }, NULL, &failure);
  if (manifest == NULL)
    add_failure (requirements, "key podTemplate", failure);
  else
    check_admission (self, manifest, requirements);
}
