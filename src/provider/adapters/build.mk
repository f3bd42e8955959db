libdifferently_a_SOURCES += \
	src/provider/adapters/adapters.c
