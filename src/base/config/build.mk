libdifferently_a_SOURCES += src/base/config/config.h
