libdifferently_a_SOURCES += \
	src/provider/adapters.c \
	src/provider/attempt.c src/provider/attempt.h \
	src/provider/gate.c src/provider/gate.h \
	src/provider/history.c src/provider/history.h \
	src/provider/waker.c src/provider/waker.h \
	src/provider/lifecycle.c src/provider/lifecycle.h \
	src/provider/limiter.c src/provider/limiter.h \
	src/provider/notes.c src/provider/notes.h \
	src/provider/provider.c src/provider/provider.h \
	src/provider/retry.c src/provider/retry.h \
	src/provider/slots.c src/provider/slots.h \
	src/provider/tombstones.c src/provider/tombstones.h \
	src/provider/transition.c src/provider/transition.h

check_PROGRAMS += tests/unit/test-limiter
tests_unit_test_limiter_SOURCES = tests/unit/test-limiter.c

check_PROGRAMS += tests/unit/test-lifecycle
tests_unit_test_lifecycle_SOURCES = tests/unit/test-lifecycle.c
