libdifferently_a_SOURCES += src/cache/cache.h
