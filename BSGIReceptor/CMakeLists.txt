# Written by tools/cmake_lists.py.
slicerMacroBuildScriptedModule(
  NAME BSGIReceptor
  SCRIPTS
    BSGIReceptor.py
    BSGIReceptorLib/__init__.py
    BSGIReceptorLib/clinical_inputs.py
    BSGIReceptorLib/cohort_prediction.py
    BSGIReceptorLib/cohort_table.py
    BSGIReceptorLib/driver_plot.py
    BSGIReceptorLib/label_section.py
    BSGIReceptorLib/lesion_section.py
    BSGIReceptorLib/logic.py
    BSGIReceptorLib/prediction_section.py
    BSGIReceptorLib/radiomics_extension.py
    BSGIReceptorLib/result_nodes.py
    BSGIReceptorLib/self_test.py
    BSGIReceptorLib/statistics_section.py
    BSGIReceptorLib/table_fields.py
    BSGIReceptorLib/target_figures.py
    BSGIReceptorLib/training_section.py
    BSGIReceptorLib/ultrasound_logic.py
    BSGIReceptorLib/ultrasound_section.py
    BSGIReceptorLib/ultrasound_work.py
    BSGIReceptorLib/validation_section.py
    BSGIReceptorLib/work.py
  RESOURCES
    Resources/Icons/BSGIReceptor.svg
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT BSGIReceptor.py)
endif()
