rondo_test_program(test_recipe_parts test_parts.c)
rondo_test(recipes.parts COMMAND test_recipe_parts)

rondo_test_program(test_recipes test_exact.c formulas.c freezing.c trial.c)
target_link_libraries(test_recipes PRIVATE test_shards)
rondo_test(recipes.cpu RANKS 7 COMMAND test_recipes)
if(TARGET rondo_cuda_sim)
    add_dependencies(test_recipes rondo_cuda_sim)
    rondo_test(recipes.cuda RANKS 3 ENVIRONMENT RONDO_TEST_DEVICE=cuda COMMAND test_recipes)
endif()

rondo_test_program(test_recipe_command test_command.c ../cli/shell.c)
target_link_libraries(test_recipe_command PRIVATE test_shards)
add_dependencies(test_recipe_command rondo_cli)
rondo_test(recipes.command COMMAND test_recipe_command
    ENVIRONMENT "RONDO=$<TARGET_FILE:rondo_cli>" "MPIEXEC=${MPIEXEC_EXECUTABLE}"
                "SOURCE=${PROJECT_SOURCE_DIR}")
