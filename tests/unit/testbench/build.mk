testbench_sources = \
	tests/unit/testbench/guest.c tests/unit/testbench/guest.h \
	tests/unit/testbench/scheduler.c tests/unit/testbench/scheduler.h \
	tests/unit/testbench/scripted-adapter.c tests/unit/testbench/scripted-adapter.h \
	tests/unit/testbench/testbench.c tests/unit/testbench/testbench.h

check_PROGRAMS += tests/unit/test-pairs
tests_unit_test_pairs_SOURCES = tests/unit/test-pairs.c $(testbench_sources)

check_PROGRAMS += tests/unit/test-timers
tests_unit_test_timers_SOURCES = tests/unit/test-timers.c $(testbench_sources)
