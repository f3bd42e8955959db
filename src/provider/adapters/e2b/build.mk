libdifferently_a_SOURCES += \
	src/provider/adapters/e2b/e2b.c src/provider/adapters/e2b/e2b.h \
	src/provider/adapters/e2b/envd.c src/provider/adapters/e2b/envd.h \
	src/provider/adapters/e2b/foreign.c src/provider/adapters/e2b/foreign.h \
	src/provider/adapters/e2b/lifetime.c src/provider/adapters/e2b/lifetime.h \
	src/provider/adapters/e2b/sandboxes.c src/provider/adapters/e2b/sandboxes.h \
	src/provider/adapters/e2b/start.c src/provider/adapters/e2b/start.h

check_PROGRAMS += tests/unit/test-envd
tests_unit_test_envd_SOURCES = tests/unit/test-envd.c
