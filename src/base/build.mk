libdifferently_a_SOURCES += \
	src/base/backoff.c src/base/backoff.h \
	src/base/clock.c src/base/clock.h \
	src/base/duration.c src/base/duration.h \
	src/base/error.c src/base/error.h \
	src/base/footprint.c src/base/footprint.h \
	src/base/json.c src/base/json.h \
	src/base/linked-cancellable.c src/base/linked-cancellable.h \
	src/base/loopback.c src/base/loopback.h \
	src/base/output.c src/base/output.h \
	src/base/remedy.c src/base/remedy.h \
	src/base/remove-tree.c src/base/remove-tree.h \
	src/base/report.c src/base/report.h \
	src/base/single-flight.c src/base/single-flight.h \
	src/base/sort.c src/base/sort.h \
	src/base/spelling.c src/base/spelling.h \
	src/base/stats.h \
	src/base/task-group.c src/base/task-group.h \
	src/base/thread.c src/base/thread.h \
	src/base/wait.c src/base/wait.h \
	src/base/watchdog.c src/base/watchdog.h

check_PROGRAMS += tests/unit/test-backoff
tests_unit_test_backoff_SOURCES = tests/unit/test-backoff.c

check_PROGRAMS += tests/unit/test-single-flight
tests_unit_test_single_flight_SOURCES = tests/unit/test-single-flight.c
