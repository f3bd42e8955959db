libdifferently_a_SOURCES += \
	src/provider/adapters.c \
	src/provider/gate.c src/provider/gate-send.c src/provider/gate.h src/provider/gate-private.h \
	src/provider/limiter.c src/provider/limiter.h \
	src/provider/notes.c src/provider/notes.h \
	src/provider/provider.c src/provider/provider.h

check_PROGRAMS += tests/unit/test-limiter
tests_unit_test_limiter_SOURCES = tests/unit/test-limiter.c
