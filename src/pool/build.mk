libdifferently_a_SOURCES += src/pool/pool.h src/pool/pools.h src/pool/sandbox.h
