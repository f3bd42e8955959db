libdifferently_a_SOURCES += \
	src/gate/attempt.c src/gate/attempt.h \
	src/gate/gate.c src/gate/gate.h \
	src/gate/lifecycle.c src/gate/lifecycle.h \
	src/gate/locks.c src/gate/locks.h \
	src/gate/record.c src/gate/record.h \
	src/gate/shared-quota.c src/gate/shared-quota.h \
	src/gate/slots.c src/gate/slots.h \
	src/gate/transition.c src/gate/transition.h \
	src/gate/waker.c src/gate/waker.h

check_PROGRAMS += tests/unit/test-lifecycle
tests_unit_test_lifecycle_SOURCES = tests/unit/test-lifecycle.c

check_PROGRAMS += tests/unit/test-retry
tests_unit_test_retry_SOURCES = tests/unit/test-retry.c
