libdifferently_a_SOURCES += \
	src/provider/lib/limiter.c src/provider/lib/limiter.h \
	src/provider/lib/retry.c src/provider/lib/retry.h

check_PROGRAMS += tests/unit/test-limiter
tests_unit_test_limiter_SOURCES = tests/unit/test-limiter.c
