/* Linked into the ThreadSanitizer build. GLib synchronises with futexes and with atomics of its
 * own, which the sanitizer cannot see, so these wrappers tell it what each call guarantees. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <dlfcn.h>
#include <gio/gio.h>
#include <sanitizer/tsan_interface.h>

#define REAL(name)                                                                                 \
  ({                                                                                               \
    static void *found;                                                                            \
    if (__atomic_load_n (&found, __ATOMIC_RELAXED) == NULL)                                        \
      __atomic_store_n (&found, dlsym (RTLD_NEXT, #name), __ATOMIC_RELAXED);                       \
    (__typeof__ (&(name))) __atomic_load_n (&found, __ATOMIC_RELAXED);                             \
  })

static void
note_locked (GMutex *mutex, unsigned flags)
{
  __tsan_mutex_pre_lock (mutex, flags);
  __tsan_mutex_post_lock (mutex, flags, 0);
}

static void
note_unlocking (GMutex *mutex)
{
  __tsan_mutex_pre_unlock (mutex, 0);
  __tsan_mutex_post_unlock (mutex, 0);
}

void
g_mutex_lock (GMutex *mutex)
{
  REAL (g_mutex_lock) (mutex);
  note_locked (mutex, 0);
}

gboolean
g_mutex_trylock (GMutex *mutex)
{
  if (!REAL (g_mutex_trylock) (mutex))
    return FALSE;
  note_locked (mutex, __tsan_mutex_try_lock);
  return TRUE;
}

void
g_mutex_unlock (GMutex *mutex)
{
  note_unlocking (mutex);
  REAL (g_mutex_unlock) (mutex);
}

void
g_mutex_clear (GMutex *mutex)
{
  __tsan_mutex_destroy (mutex, 0);
  REAL (g_mutex_clear) (mutex);
}

void
g_cond_wait (GCond *cond, GMutex *mutex)
{
  note_unlocking (mutex);
  REAL (g_cond_wait) (cond, mutex);
  note_locked (mutex, 0);
}

gboolean
g_cond_wait_until (GCond *cond, GMutex *mutex, gint64 end_time)
{
  note_unlocking (mutex);
  gboolean woken = REAL (g_cond_wait_until) (cond, mutex, end_time);
  note_locked (mutex, 0);
  return woken;
}

#undef g_once_init_enter
#undef g_once_init_leave

gboolean
g_once_init_enter (volatile void *location)
{
  gboolean first = REAL (g_once_init_enter) (location);
  __tsan_acquire ((void *) location);
  return first;
}

void
g_once_init_leave (volatile void *location, gsize result)
{
  __tsan_release ((void *) location);
  REAL (g_once_init_leave) (location, result);
}

static _Thread_local GDestroyNotify clear_box;

static void
acquire_and_clear (gpointer box)
{
  __tsan_acquire (box);
  clear_box (box);
}

void
g_atomic_rc_box_release_full (gpointer box, GDestroyNotify clear)
{
  __tsan_release (box);
  clear_box = clear;
  REAL (g_atomic_rc_box_release_full) (box, clear != NULL ? acquire_and_clear : NULL);
}

gboolean
g_atomic_ref_count_dec (gatomicrefcount *count)
{
  __tsan_release (count);
  if (!REAL (g_atomic_ref_count_dec) (count))
    return FALSE;
  __tsan_acquire (count);
  return TRUE;
}

/* A callback that GLib will run on another thread. */
typedef struct
{
  GCallback func;
  gpointer data;
  GDestroyNotify destroy;
} Closure;

static Closure *
closure_new (GCallback func, gpointer data, GDestroyNotify destroy)
{
  Closure *self = g_new (Closure, 1);
  *self = (Closure){ func, data, destroy };
  __tsan_release (self);
  return self;
}

static void
closure_free (gpointer data)
{
  Closure *self = data;
  __tsan_acquire (self);
  if (self->destroy != NULL)
    self->destroy (self->data);
  g_free (self);
}

static void
run_handler (GCancellable *cancellable, gpointer data)
{
  Closure *self = data;
  __tsan_acquire (self);
  __tsan_acquire (cancellable);
  ((void (*) (GCancellable *, gpointer)) self->func) (cancellable, self->data);
  __tsan_release (self);
  __tsan_release (cancellable);
}

gulong
g_cancellable_connect (GCancellable *cancellable, GCallback func, gpointer data,
                       GDestroyNotify destroy)
{
  return REAL (g_cancellable_connect) (cancellable, G_CALLBACK (run_handler),
                                       closure_new (func, data, destroy), closure_free);
}

void
g_cancellable_disconnect (GCancellable *cancellable, gulong id)
{
  REAL (g_cancellable_disconnect) (cancellable, id);
  if (cancellable != NULL)
    __tsan_acquire (cancellable);
}

void
g_cancellable_cancel (GCancellable *cancellable)
{
  if (cancellable != NULL)
    __tsan_release (cancellable);
  REAL (g_cancellable_cancel) (cancellable);
}

gboolean
g_cancellable_is_cancelled (GCancellable *cancellable)
{
  if (!REAL (g_cancellable_is_cancelled) (cancellable))
    return FALSE;
  __tsan_acquire (cancellable);
  return TRUE;
}
