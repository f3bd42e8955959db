libdifferently_a_SOURCES +=
