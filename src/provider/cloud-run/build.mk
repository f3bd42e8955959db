libdifferently_a_SOURCES += src/provider/cloud-run/cloud-run.c src/provider/cloud-run/cloud-run.h
