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
