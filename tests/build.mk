EXTRA_DIST += .ci/run .clang-format .clang-tidy .flake8 mypy.ini

# These folders go in whole, but for what building and testing leave in them.
whole_folders = bench doc scripts tests
litter = node_modules __pycache__ .deps .dirstamp '*.o' '*.log' '*.trs' $(check_PROGRAMS)

dist-hook:
	chmod -R u+w $(distdir)
	tar -C $(srcdir) -cf - $(addprefix --exclude=,$(litter)) $(whole_folders) | tar -C $(distdir) -xf -

# For scripts/lint, which compiles nothing but needs the generated headers.
built-sources: $(BUILT_SOURCES)
.PHONY: built-sources

# A build with ThreadSanitizer needs to be told about GLib's locks.
tsan_glib = $(if $(findstring thread,$(SANITIZE_CFLAGS)),tsan-glib.o)
AM_LDFLAGS = $(tsan_glib)
BUILT_SOURCES += $(tsan_glib)

tsan-glib.o: $(srcdir)/tests/support/harness/tsan-glib.c
	$(AM_V_CC)$(CC) $(DEPS_CFLAGS) $(WARN_CFLAGS) $(CFLAGS) -c -o $@ $<
