add_library(test_shards STATIC shard_writer.c)
target_link_libraries(test_shards PUBLIC rondo_internal)
