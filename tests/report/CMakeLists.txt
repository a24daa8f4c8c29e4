rondo_test_program(test_report_charts test_charts.c)
rondo_test(report.charts COMMAND test_report_charts)

# These run the real command, as those in tests/cli do.
set(scale_runs ALONE)
foreach(name pages events scale)
    rondo_test_program(test_report_${name} test_${name}.c ../cli/shell.c)
    target_link_libraries(test_report_${name} PRIVATE test_shards)
    add_dependencies(test_report_${name} rondo_cli)
    rondo_test(report.${name} ${${name}_runs} COMMAND test_report_${name}
        ENVIRONMENT "RONDO=$<TARGET_FILE:rondo_cli>" "MPIEXEC=${MPIEXEC_EXECUTABLE}"
                    "SOURCE=${PROJECT_SOURCE_DIR}")
endforeach()
