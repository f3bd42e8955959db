libdifferently_a_SOURCES += \
	src/provider/lib/process/child.c src/provider/lib/process/child.h \
	src/provider/lib/process/driver.c src/provider/lib/process/driver.h \
	src/provider/lib/process/pipes.c src/provider/lib/process/pipes.h \
	src/provider/lib/process/script.c src/provider/lib/process/script.h \
	src/provider/lib/process/spawn.c src/provider/lib/process/spawn.h

check_PROGRAMS += tests/unit/test-child
tests_unit_test_child_SOURCES = tests/unit/test-child.c
