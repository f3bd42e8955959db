libdifferently_a_SOURCES += \
	src/provider/adapters/local/bubblewrap.c src/provider/adapters/local/bubblewrap.h \
	src/provider/adapters/local/local.c src/provider/adapters/local/local.h \
	src/provider/adapters/local/process-mark.c src/provider/adapters/local/process-mark.h \
	src/provider/adapters/local/view.c src/provider/adapters/local/view.h

embedded_scripts += \
	src/provider/adapters/local/copy.sh \
	src/provider/adapters/local/keep-variables.sh \
	src/provider/adapters/local/command-server.sh

check_PROGRAMS += tests/unit/test-local
tests_unit_test_local_SOURCES = tests/unit/test-local.c tests/unit/isolated-dirs.h

check_PROGRAMS += tests/unit/test-local-restore
tests_unit_test_local_restore_SOURCES = tests/unit/test-local-restore.c tests/unit/isolated-dirs.h
