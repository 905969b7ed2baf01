# Written by tools/cmake_lists.py.
slicerMacroBuildScriptedModule(
  NAME BSGIDetect
  SCRIPTS
    BSGIDetect.py
    BSGIDetectLib/__init__.py
    BSGIDetectLib/cohort_self_test.py
    BSGIDetectLib/logic.py
    BSGIDetectLib/loss_plot.py
    BSGIDetectLib/mri_jobs.py
    BSGIDetectLib/mri_lesion_section.py
    BSGIDetectLib/mri_lesions.py
    BSGIDetectLib/mri_logic.py
    BSGIDetectLib/mri_results.py
    BSGIDetectLib/mri_section.py
    BSGIDetectLib/mri_segments.py
    BSGIDetectLib/mri_self_test.py
    BSGIDetectLib/mri_training.py
    BSGIDetectLib/results.py
    BSGIDetectLib/results_section.py
    BSGIDetectLib/run_section.py
    BSGIDetectLib/score_rows.py
    BSGIDetectLib/self_test.py
    BSGIDetectLib/study_section.py
    BSGIDetectLib/training_section.py
    BSGIDetectLib/training_table.py
    BSGIDetectLib/view_table.py
  RESOURCES
    Resources/Icons/BSGIDetect.svg
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT BSGIDetect.py)
endif()
