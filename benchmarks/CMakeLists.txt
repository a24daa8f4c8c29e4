# Benchmark programs. They are built on request.
