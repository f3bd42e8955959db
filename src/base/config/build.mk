libdifferently_a_SOURCES += \
	src/base/config/change.c src/base/config/change.h \
	src/base/config/config.c src/base/config/config.h \
	src/base/config/edit.c src/base/config/edit.h \
	src/base/config/files.c src/base/config/files.h \
	src/base/config/gateways.c src/base/config/gateways.h \
	src/base/config/installation.c src/base/config/installation.h \
	src/base/config/keys.c src/base/config/keys.h \
	src/base/config/names.c \
	src/base/config/places.c \
	src/base/config/syntax.c src/base/config/syntax.h \
	src/base/config/variables.c src/base/config/variables.h \
	src/base/config/yaml-edit.c src/base/config/yaml-edit.h \
	src/base/config/yaml-mistakes.c src/base/config/yaml-mistakes.h \
	src/base/config/yaml-syntax.c src/base/config/yaml-syntax.h

check_PROGRAMS += tests/unit/test-config
tests_unit_test_config_SOURCES = tests/unit/test-config.c tests/unit/isolated-dirs.h
