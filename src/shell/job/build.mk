libdifferently_a_SOURCES += src/shell/job/job.h
