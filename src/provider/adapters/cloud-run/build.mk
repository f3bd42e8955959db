libdifferently_a_SOURCES += \
	src/provider/adapters/cloud-run/cloud-run.c src/provider/adapters/cloud-run/cloud-run.h
