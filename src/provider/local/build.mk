libdifferently_a_SOURCES += \
	src/provider/local/bubblewrap.c src/provider/local/bubblewrap.h \
	src/provider/local/process-mark.c src/provider/local/process-mark.h \
	src/provider/local/local.c src/provider/local/local.h \
	src/provider/local/store.c src/provider/local/store.h \
	src/provider/local/store-provider.c src/provider/local/store-provider.h \
	src/provider/local/view.c src/provider/local/view.h

embedded_scripts += \
	src/provider/local/copy.sh \
	src/provider/local/keeper.sh \
	src/provider/local/remove.sh

check_PROGRAMS += tests/unit/test-local
tests_unit_test_local_SOURCES = tests/unit/test-local.c tests/unit/isolated-dirs.h
