libdifferently_a_SOURCES += src/provider/gcp/setup.h
